-- Packed integers, laid out as BITFIELD does: most significant bit first, offsets from 0.
local bits = {}
do
  local HALF, unpack, format = 2 ^ 32, struct.unpack, string.format
  local BYTES = { ">I1", ">I2", ">I3", ">I4", ">I5", ">I6" }

  -- At most 41 bits, which at any offset lie within six bytes and so within a double.
  local function unsigned(bytes, offset, width)
    local skipped = offset % 8
    local spare = -(skipped + width) % 8
    local window = unpack(BYTES[(skipped + width + spare) / 8], bytes, (offset - skipped) / 8 + 1)
    local unit = 2 ^ spare
    return (window - window % unit) / unit % 2 ^ width
  end

  -- Returns the two halves of wide.lua.
  function bits.get(bytes, offset, width, signed)
    local narrow = width <= 41
    local top_width = narrow and width or width - 32
    local top = unsigned(bytes, offset, top_width)
    if signed and top * 2 >= 2 ^ top_width then
      top = top - 2 ^ top_width
    end
    if narrow then
      local low = top % HALF
      return (top - low) / HALF, low
    end
    return top, unsigned(bytes, offset + top_width, 32)
  end

  -- Numbers go as "%d" text, because Redis would write a negated zero as "-0" and then refuse it.
  function bits.set(key, offset, cell, high, low)
    local at = offset == cell.offset and cell.offset_text or format("%d", offset)
    if cell.width <= 53 then
      redis.call("BITFIELD", key, "SET", cell.type, at, format("%d", high * HALF + low))
    else
      local top_width = cell.width - 32
      redis.call("BITFIELD", key, "SET", "u" .. top_width, at, format("%d", high % 2 ^ top_width),
        "SET", "u32", offset + top_width, format("%d", low))
    end
  end
end
