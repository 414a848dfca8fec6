-- Totals or slices that share a bucket: a Hash from id to entry, with a fingerprint as its header.
--
-- records/placement/keyed describes the functions. A record's place is its id, and its body is its
-- entry. A part also has `values`, which is the entry decoded. A value's position is its column.
-- A flag's is 32 times its column, plus its bit there.

local entry = require("records/entry")

local packed = {}

-- The field that holds the fingerprint. No id is empty.
local HEADER = ""
local FLAGS_PER_COLUMN = 32

local function header_of(shape)
  shape.header = shape.header or struct.pack(">I4", shape.fingerprint)
  return shape.header
end

function packed.load(key, shape, id)
  local found = redis.pcall("HMGET", key, HEADER, id)
  local header, bytes = found[1], found[2]
  local is_new_bucket = header == false and redis.call("EXISTS", key) == 0
  if header ~= header_of(shape) and not is_new_bucket then
    return nil
  end
  local values = {}
  if bytes then
    values = entry.decode(bytes, shape.columns)
  end
  if not values then
    return nil, true
  end
  return {
    key = key,
    shape = shape,
    place = id,
    exists = bytes ~= false,
    values = values,
    is_new_bucket = is_new_bucket,
  }
end

-- It is packed anew, so that an answer never has a spelling that its reader would refuse.
function packed.image(part)
  return header_of(part.shape) .. cmsgpack.pack(part.values)
end

-- It comes after the last change, so `save` need not encode the entry again.
function packed.new_image(part)
  part.body = entry.encode(part.values)
  return header_of(part.shape) .. part.body
end

function packed.slice_image(key, id)
  local found = redis.pcall("HMGET", key, HEADER, id)
  return found[1] and found[2] and found[1] .. found[2]
end

function packed.blank_image(shape)
  return header_of(shape) .. entry.encode({})
end

-- Returns a flag's column, what its bit is worth, the column's value, and the flag's own.
local function find_flag(part, position)
  local column = math.floor(position / FLAGS_PER_COLUMN)
  local worth = 2 ^ (position % FLAGS_PER_COLUMN)
  local _, flags = entry.get(part.values, column)
  return column, worth, flags, math.floor(flags / worth) % 2
end

function packed.get(part, _, position)
  if part.shape.is_mask then
    return 0, select(4, find_flag(part, position))
  end
  return entry.get(part.values, position)
end

function packed.clear(part)
  part.values = {}
end

function packed.set(part, _, position, high, low)
  if part.shape.is_mask then
    local column, worth, flags, flag = find_flag(part, position)
    position, low = column, flags + (low - flag) * worth
  end
  entry.set(part.values, position, high, low)
end

function packed.save_body(part, body)
  if part.is_new_bucket then
    redis.call("HSET", part.key, HEADER, header_of(part.shape), part.place, body)
  else
    redis.call("HSET", part.key, part.place, body)
  end
end

function packed.save(part)
  packed.save_body(part, part.body or entry.encode(part.values))
end

-- The bucket goes with its last record. A key of another type stays as it is. Returns whether the
-- record was there.
local function remove(key, id)
  local removed = redis.pcall("HDEL", key, id)
  if removed == 1 and redis.call("HLEN", key) == 1 then
    redis.call("HDEL", key, HEADER)
  end
  return removed == 1
end

function packed.delete(part)
  remove(part.key, part.place)
end

-- In a bucket that is itself damaged, the record would stay unreadable.
function packed.delete_unreadable(key, id, is_damaged_alone)
  if is_damaged_alone then
    remove(key, id)
  end
  return is_damaged_alone
end

function packed.delete_slices(keys, id)
  local count = 0
  for _, key in ipairs(keys) do
    if remove(key, id) then
      count = count + 1
    end
  end
  return count
end

return packed
