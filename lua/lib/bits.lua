-- Reads packed integers, laid out as BITFIELD does: most significant bit first, and offsets from 0.

local bits = {}

local FORMAT_BY_BYTES = { ">I1", ">I2", ">I3", ">I4", ">I5", ">I6" }

-- Reads at most 41 bits as one unsigned number. At any offset they lie within six bytes, and so
-- within a double.
function bits.unsigned(bytes, offset, width)
  local bits_before = offset % 8
  local bits_after = -(bits_before + width) % 8
  local format = FORMAT_BY_BYTES[(bits_before + width + bits_after) / 8]
  local around = struct.unpack(format, bytes, (offset - bits_before) / 8 + 1)
  local unit = 2 ^ bits_after
  return (around - around % unit) / unit % 2 ^ width
end

return bits
