-- How one sliding window is stored. Stored data depends on none of this changing.
--
-- A window's time is divided into buckets, each a sixtieth of its length, and numbered from the
-- Unix epoch. Its value, the ring, is a header and then a cell for each bucket, from the oldest
-- that holds a hit to the newest. All numbers are big-endian.
--
--   version  width   newest bucket  total hits  cells
--   1 byte   1 byte  6 bytes        4 bytes     `width` bytes each: 1, 2, 4 or 8
--
-- Only a debt takes the total past 4 bytes. The cells are then 8 bytes wide, the header's total is
-- 0, and the true one is their sum.

-- Sixty whole buckets count, and so does the one now filling. With sixty alone, a span just short
-- of the window could admit twice the limit.
local BUCKETS = 61

local ceil = math.ceil

local function bucket_at(window_ms, time)
  return math.floor(time * 60 / window_ms)
end

-- The time from which a bucket's hits no longer count.
local function leaves_at(window_ms, bucket)
  return ceil((bucket + BUCKETS) * window_ms / 60)
end

-- The PXAT of a ring with this newest bucket. It is text, because some versions of Redis pass a
-- large Lua number to a command with an exponent.
local function expiry(window_ms, newest)
  return string.format("%d", leaves_at(window_ms, newest))
end

return {
  VERSION = 1,
  BUCKETS = BUCKETS,
  HEADER = ">BBI6I4",
  HEADER_BYTES = 12,
  -- The formats of a whole ring, by cell width: the header, the older cells as one string, and the
  -- newest cell.
  RING = { [1] = ">BBI6I4c0I1", [2] = ">BBI6I4c0I2", [4] = ">BBI6I4c0I4", [8] = ">BBI6I4c0I8" },
  bucket_at = bucket_at,
  leaves_at = leaves_at,
  expiry = expiry,
}
