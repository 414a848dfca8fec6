-- 64-bit integers as two numbers, since Lua rounds above 2^53.
-- A value is high * 2^32 + low, where high has the sign and 0 <= low < 2^32.
local wide = {}
do
  local HALF = 2 ^ 32

  function wide.carry(high, low)
    local kept = low % HALF
    return high + (low - kept) / HALF, kept
  end

  -- The bound of `range` that a value lies beyond, if any, and that bound's value.
  function wide.beyond(range, high, low)
    if high > range.max_high or (high == range.max_high and low > range.max_low) then
      return "max", range.max_high, range.max_low
    elseif high < range.min_high or (high == range.min_high and low < range.min_low) then
      return "min", range.min_high, range.min_low
    end
  end

  -- The value that `width` bits keep of a larger one.
  function wide.wrap(width, signed, high, low)
    if width > 32 then
      local span = 2 ^ (width - 32)
      high = high % span
      return (signed and high * 2 >= span) and high - span or high, low
    end
    local span = 2 ^ width
    low = low % span
    if signed and low * 2 >= span then
      return -1, low - span + HALF
    end
    return 0, low
  end
end
