-- Reads packed integers, laid out as BITFIELD does: most significant bit first, and offsets from 0.
--
-- Values come as the two halves of lib/wide.

local bits = {}

local LOW_SPAN = 2 ^ 32
-- At any offset, this many bits lie within six bytes, and so within a double.
local READ_WIDTH_MAX = 41
local FORMAT_BY_BYTES = { ">I1", ">I2", ">I3", ">I4", ">I5", ">I6" }

-- Reads at most READ_WIDTH_MAX bits as one unsigned number.
function bits.unsigned(bytes, offset, width)
  local bits_before = offset % 8
  local bits_after = -(bits_before + width) % 8
  local format = FORMAT_BY_BYTES[(bits_before + width + bits_after) / 8]
  local around = struct.unpack(format, bytes, (offset - bits_before) / 8 + 1)
  local unit = 2 ^ bits_after
  return (around - around % unit) / unit % 2 ^ width
end

local function number(bytes, offset, width, signed)
  local value = bits.unsigned(bytes, offset, width)
  if signed and value * 2 >= 2 ^ width then
    return value - 2 ^ width
  end
  return value
end

function bits.get(bytes, offset, width, signed)
  if width <= READ_WIDTH_MAX then
    local value = number(bytes, offset, width, signed)
    local low = value % LOW_SPAN
    return (value - low) / LOW_SPAN, low
  end
  local high_width = width - 32
  return number(bytes, offset, high_width, signed), bits.unsigned(bytes, offset + high_width, 32)
end

return bits
