-- The commonest write: one increment to a narrow field of a record that exists, which meets no
-- bound. It rewrites the few whole bytes around the field with SETRANGE, which costs Redis less
-- than BITFIELD. Any other case is left to records/apply.
--
-- src/records/store/protocol/fast_increment.rs writes the cells, and says which plans qualify.

-- Adds to one cell of a key's string. Returns the offset of the cell's bytes and those bytes anew,
-- or nil if the string is not of this version or the sum is out of range. If a ranked value
-- rises, it returns the sum too.
--
-- The cell lies in the bytes that `format` reads at `offset`. Its lowest bit is worth `unit` there,
-- and it can hold `span` different values, of which those from `first_negative` are below zero.
local function add(
  image, times,
  amount, fingerprint, key_bytes, offset, position, format, unit, span, first_negative, min, max,
  raises_rank
)
  if not image or #image ~= key_bytes or struct.unpack(">I4", image) ~= fingerprint then
    return nil
  end
  local around = struct.unpack(format, image, position)
  local cell_bits = (around - around % unit) / unit % span
  local value = cell_bits
  if cell_bits >= first_negative then
    value = cell_bits - span
  end
  local sum = value + amount * times
  if value >= min and value <= max and sum >= min and sum <= max then
    local bytes = struct.pack(format, around + (sum % span - cell_bits) * unit)
    return offset, bytes, raises_rank and sum
  end
end

-- Applies one step, and returns its reply, or nil if it wrote nothing. If a ranked value rises, its
-- new value and the slice's follow.
-- `prefetched` has the string of each key, if they have been read together.
return function(cell, slice_cell, times, keys, first_key, _, prefetched)
  local key = keys[first_key]
  local image = prefetched and prefetched[first_key] or redis.pcall("GET", key)
  local offset, bytes, value = add(image, times, cmsgpack.unpack(cell))
  if not offset then
    return nil
  end
  local slice_value
  if slice_cell then
    local slice_key = keys[first_key + 1]
    local slice_image = prefetched and prefetched[first_key + 1] or redis.pcall("GET", slice_key)
    local slice_offset, slice_bytes, sum = add(slice_image, times, cmsgpack.unpack(slice_cell))
    if not slice_offset then
      return nil
    end
    redis.call("SETRANGE", slice_key, slice_offset, slice_bytes)
    slice_value = sum
  end
  redis.call("SETRANGE", key, offset, bytes)
  return image, value, slice_value
end
