-- The fast path for the most common hit, which is charged without decoding its ring.
--
-- It applies when the hit fits, and the ring is absent or has one-byte cells that all still count.
-- It must store exactly what ring.lua would.
--
-- On a Cluster, this module is set up for nearly every hit. So it is one function without upvalues,
-- and it repeats a little of ring_format.lua, whose set-up would cost a tenth of the call.

-- Charges `cost` to the ring that `key` holds as `value`. Where the fast path does not apply, it
-- writes nothing and returns nil.
--
-- The reply is one integer, which costs Redis much less than a list. Its decoder is
-- `decode_fast_hit` in src/limits/store/replies.rs.
return function(key, value, cost, now, window_ms, limit)
  local VERSION, WIDTH, BUCKETS, CELL_MAX = 1, 1, 61, 255
  local HEADER, HEADER_BYTES = ">BBI6I4", 12
  local RING = ">BBI6I4c0I1"

  local bucket = math.floor(now * 60 / window_ms)
  local oldest, newest = bucket, nil
  local used, hits = cost, cost
  local older_cells = ""

  if value then
    if #value <= HEADER_BYTES then
      return nil
    end
    local version, width, used_before
    version, width, newest, used_before = struct.unpack(HEADER, value)
    if version ~= VERSION or width ~= WIDTH or used_before == 0 then
      return nil
    end
    oldest = newest - (#value - HEADER_BYTES) + 1
    if oldest <= bucket - BUCKETS or newest > bucket then
      return nil
    end
    used = used + used_before
    if newest == bucket then
      hits = hits + value:byte(-1)
      older_cells = value:sub(HEADER_BYTES + 1, -2)
    else
      older_cells = value:sub(HEADER_BYTES + 1) .. string.rep("\0", bucket - newest - 1)
    end
  end
  if used > limit or hits > CELL_MAX then
    return nil
  end

  local ring = struct.pack(RING, VERSION, WIDTH, bucket, used, older_cells, hits)
  if newest == bucket then
    redis.call("SET", key, ring, "KEEPTTL")
  else
    local expiry = string.format("%d", math.ceil((bucket + BUCKETS) * window_ms / 60))
    -- To MGET, a key of another type looks absent. NX leaves such a key alone.
    local condition = value and "XX" or "NX"
    if not redis.call("SET", key, ring, condition, "PXAT", expiry) then
      return nil
    end
  end
  local frees_in_ms = math.ceil((oldest + BUCKETS) * window_ms / 60) - now
  return used * 2 ^ 32 + frees_in_ms
end
