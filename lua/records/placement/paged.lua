-- Totals that share a key: a fingerprint, a bit for each record that exists, then the records.
--
-- records/placement/keyed describes the functions. A record's place is its index, from 0.

local bit_draft = require("lib/bit_draft")
local bits = require("lib/bits")
local keyed = require("records/placement/keyed")

local paged = {
  blank_image = keyed.blank_image,
  clear = keyed.clear,
  delete_slices = keyed.delete_slices,
  get = keyed.get,
  image = keyed.image,
  new_image = keyed.new_image,
  set = keyed.set,
  slice_image = keyed.slice_image,
}

local FINGERPRINT_BYTES = 4

local function presence_bit(index)
  return FINGERPRINT_BYTES * 8 + index
end

local function first_byte(shape, index)
  return shape.header_bytes + index * shape.bytes
end

-- `page` may be the header alone.
function paged.holds(page, index)
  return bits.unsigned(page, presence_bit(index), 1) == 1
end

function paged.load(key, shape, index)
  local part = { key = key, shape = shape, place = index, exists = false }
  local length = redis.pcall("STRLEN", key)
  if length == 0 and redis.call("EXISTS", key) == 0 then
    return bit_draft.start(part, keyed.blank_image(shape))
  elseif length ~= shape.key_bytes then
    return nil
  end
  local header = redis.call("GETRANGE", key, "0", shape.header_bytes - 1)
  if struct.unpack(">I4", header) ~= shape.fingerprint then
    return nil
  end
  local first = first_byte(shape, index)
  local body = redis.call("GETRANGE", key, first, first + shape.bytes - 1)
  part.exists = paged.holds(header, index)
  return bit_draft.start(part, header:sub(1, FINGERPRINT_BYTES) .. body)
end

local function create(part)
  local shape = part.shape
  if redis.call("EXISTS", part.key) == 0 then
    local zeros = string.rep("\0", shape.key_bytes - FINGERPRINT_BYTES)
    redis.call("SET", part.key, struct.pack(">I4", shape.fingerprint) .. zeros)
  end
  redis.call("SETBIT", part.key, presence_bit(part.place), 1)
end

local function overwrite(part, body)
  redis.call("SETRANGE", part.key, first_byte(part.shape, part.place), body)
end

local function zero(part)
  overwrite(part, string.rep("\0", part.shape.bytes))
end

function paged.save(part)
  if not part.exists then
    create(part)
  elseif part.is_cleared then
    zero(part)
  end
  local offset, bytes = bit_draft.finish(part)
  if offset then
    -- The record lies this many bytes further into its key than into its image.
    local shift = first_byte(part.shape, part.place) - FINGERPRINT_BYTES
    redis.call("SETRANGE", part.key, shift + offset, bytes)
  end
end

function paged.save_body(part, body)
  if not part.exists then
    create(part)
  end
  overwrite(part, body)
end

-- The page goes with its last record.
function paged.delete(part)
  zero(part)
  redis.call("SETBIT", part.key, presence_bit(part.place), 0)
  if redis.call("BITCOUNT", part.key, FINGERPRINT_BYTES, part.shape.header_bytes - 1) == 0 then
    redis.call("UNLINK", part.key)
  end
end

-- Nobody can tell where the record lies, and the key holds its neighbours too.
function paged.delete_unreadable()
  return false
end

return paged
