-- The commonest write to a packed record: one increment that meets no bound, in buckets that exist.
-- Any other case is left to records/apply.
--
-- src/records/store/protocol/fast_increment.rs writes the cells, and says which plans qualify.

local entry = require("records/entry")

local HEADER = ""
local HEADER_BYTES = 4

-- Adds to one column of a record's entry. Returns the bucket's header and the entry anew, or nil if
-- the bucket is not of this version or the sum is out of range. If a ranked value rises, it returns
-- the sum too.
local function add(key, id, times, amount, fingerprint, columns, column, min, max, raises_rank)
  local found = redis.pcall("HMGET", key, HEADER, id)
  local header, bytes = found[1], found[2]
  if not header or #header ~= HEADER_BYTES or struct.unpack(">I4", header) ~= fingerprint then
    return nil
  end
  local values = bytes and entry.decode(bytes, columns)
  if bytes and not values then
    return nil
  end
  values = values or {}
  local value = values[column] or 0
  if type(value) ~= "number" then
    return nil
  end
  local sum = value + amount * times
  if value < min or value > max or sum < min or sum > max then
    return nil
  end
  values[column] = sum
  -- An entry keeps its form unless a zero comes or goes.
  if value == 0 or sum == 0 then
    return header, entry.encode(values), raises_rank and sum
  end
  return header, cmsgpack.pack(values), raises_rank and sum
end

-- Applies one step, and returns its reply, or nil if it wrote nothing. If a ranked value rises, its
-- new value and the slice's follow.
return function(cell, slice_cell, times, keys, first_key, id)
  local key = keys[first_key]
  local header, bytes, value = add(key, id, times, cmsgpack.unpack(cell))
  if not header then
    return nil
  end
  local slice_value
  if slice_cell then
    local slice_key = keys[first_key + 1]
    local _, slice_bytes, sum = add(slice_key, id, times, cmsgpack.unpack(slice_cell))
    if not slice_bytes then
      return nil
    end
    redis.call("HSET", slice_key, id, slice_bytes)
    slice_value = sum
  end
  redis.call("HSET", key, id, bytes)
  return header .. bytes, value, slice_value
end
