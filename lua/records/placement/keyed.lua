-- A total or a slice that has a key to itself: a fingerprint, then the values.
--
-- Every placement has the functions from `load` to `delete_slices`. src/records/store/placement
-- writes a key's `shape`, a record's `place` within its key, and each value's `position`.
--
-- An "image" is a fingerprint and then a "body", which is one record's values. A "part" is one
-- total or slice as it was loaded: {key, shape, place, exists}, and what its placement adds.

local bit_draft = require("lib/bit_draft")

local keyed = {}

local FINGERPRINT_BYTES = 4

local function blank_image(shape)
  return struct.pack(">I4", shape.fingerprint) .. string.rep("\0", shape.bytes)
end

-- Returns the part. Returns nil if the key holds anything but the shape's very version. A placement
-- that can tell returns nil and true if the key is sound and only this record in it is damaged.
function keyed.load(key, shape, place)
  local image = redis.pcall("GET", key)
  if not image then
    local part = { key = key, shape = shape, place = place, exists = false }
    return bit_draft.start(part, blank_image(shape))
  end
  -- For a key of another type, `image` is an error, whose length is 0.
  if #image == shape.key_bytes and struct.unpack(">I4", image) == shape.fingerprint then
    return bit_draft.start({ key = key, shape = shape, place = place, exists = true }, image)
  end
end

-- The part's image. Ask before any value is set.
function keyed.image(part)
  return part.image
end

-- The part's image with the values that have been set.
keyed.new_image = bit_draft.new_image

-- The image of a record's slice, of whatever version, or false if the key has none.
function keyed.slice_image(key)
  local image = redis.pcall("GET", key)
  return type(image) == "string" and image
end

-- The image of a record whose values are all zero.
keyed.blank_image = blank_image

-- `get(part, range, position)` returns one value as the two halves of lib/wide, and
-- `set(part, range, position, high, low)` changes it. Nothing changes in Redis until `save`.
keyed.get = bit_draft.get
keyed.set = bit_draft.set

-- Makes every value zero.
function keyed.clear(part)
  bit_draft.start(part, blank_image(part.shape))
  part.is_cleared = true
end

function keyed.save(part)
  -- A record is created at full size, because Redis over-allocates a string that grows.
  if part.is_cleared or not part.exists then
    redis.call("SET", part.key, part.image, "KEEPTTL")
  end
  local offset, bytes = bit_draft.finish(part)
  if offset then
    redis.call("SETRANGE", part.key, offset, bytes)
  end
end

-- Stores all of a part's values.
function keyed.save_body(part, body)
  redis.call("SET", part.key, part.image:sub(1, FINGERPRINT_BYTES) .. body, "KEEPTTL")
end

function keyed.delete(part)
  redis.call("UNLINK", part.key)
end

-- Deletes a total that cannot be loaded. Its further parameters are the place, and whether `load`
-- found only this record damaged. Returns whether the total could be deleted.
function keyed.delete_unreadable(key)
  redis.call("UNLINK", key)
  return true
end

-- Deletes a record's slices, of whatever version, from a list of keys. Returns how many there were.
function keyed.delete_slices(keys)
  return #keys > 0 and redis.call("UNLINK", unpack(keys)) or 0
end

-- Whether a key's whole string holds a record at `index`. records/upgrade asks this.
function keyed.holds()
  return true
end

return keyed
