-- One sliding window: a header (format, cell width, newest bucket, total) and a cell for each
-- bucket from the oldest that holds a hit to the newest, 61 at most.
--
-- That is sixty whole buckets and the one now filling. With sixty alone, a span just short of the
-- window could admit twice the limit.
local ring = {}
do
  local FORMAT, HEADER, HEADER_BYTES, BUCKETS = 1, ">BBI6I4", 12, 61
  local CELL = { [1] = ">I1", [2] = ">I2", [4] = ">I4" }
  local pack, unpack, floor, ceil = struct.pack, struct.unpack, math.floor, math.ceil

  local function leaves_at(window, bucket)
    return ceil((bucket + BUCKETS) * window.span / 60)
  end

  -- Reads a window as it stands at `now`, without the buckets that have left. Nil if not ours.
  function ring.open(key, seconds, limit, now)
    local span, value = seconds * 1000, redis.pcall("GET", key)
    local bucket = floor(now * 60 / span)
    local width, newest, used, cells, oldest = 1, false, 0, "", bucket
    if value then
      if #value <= HEADER_BYTES then
        return nil
      end
      local format
      format, width, newest, used = unpack(HEADER, value)
      local count = CELL[width] and (#value - HEADER_BYTES) / width
      if format ~= FORMAT or not count or count % 1 ~= 0 or count > BUCKETS then
        return nil
      end
      -- A clock that steps back frees nothing.
      bucket, oldest = math.max(bucket, newest), newest - count + 1
      local at = HEADER_BYTES + 1
      while oldest <= newest do
        local hits = unpack(CELL[width], value, at)
        if hits > 0 and oldest > bucket - BUCKETS then
          break
        end
        used, oldest, at = used - hits, oldest + 1, at + width
      end
      cells = value:sub(at)
      if used < 0 or (used == 0) ~= (cells == "") then
        return nil
      elseif used == 0 then
        width, oldest = 1, bucket
      end
    end
    return {
      key = key, span = span, limit = limit, bucket = bucket,
      width = width, cells = cells, oldest = oldest, used = used, stored_newest = newest,
    }
  end

  -- The hits in each bucket, oldest first.
  function ring.counts(window)
    local counts = {}
    for at = 1, #window.cells, window.width do
      counts[#counts + 1] = unpack(CELL[window.width], window.cells, at)
    end
    return counts
  end

  local function repack(window, counts, width)
    local cells = {}
    for index, hits in ipairs(counts) do
      cells[index] = pack(CELL[width], hits)
    end
    window.cells, window.width = table.concat(cells), width
  end

  local function save(window)
    local newest = window.oldest + #window.cells / window.width - 1
    local value = pack(HEADER, FORMAT, window.width, newest, window.used) .. window.cells
    if newest == window.stored_newest then
      redis.call("SET", window.key, value, "KEEPTTL")
    else
      redis.call("SET", window.key, value, "PXAT", string.format("%d", leaves_at(window, newest)))
    end
  end

  function ring.charge(window, cost)
    local width, cells = window.width, window.cells
    local before = (window.bucket - window.oldest) * width
    local hits = cost
    if #cells > before then
      hits, cells = cost + unpack(CELL[width], cells, before + 1), cells:sub(1, before)
    elseif #cells < before then
      cells = cells .. string.rep("\0", before - #cells)
    end
    window.cells, window.used = cells, window.used + cost
    if hits >= 256 ^ width then
      repack(window, ring.counts(window), hits < 65536 and 2 or 4)
    end
    window.cells = window.cells .. pack(CELL[window.width], hits)
    save(window)
  end

  -- Takes back up to `cost` hits: from `bucket` if given, or else newest first.
  function ring.refund(window, cost, bucket)
    local counts = ring.counts(window)
    for index = #counts, 1, -1 do
      if not bucket or bucket == window.oldest + index - 1 then
        local taken = math.min(cost, counts[index])
        counts[index], cost, window.used = counts[index] - taken, cost - taken, window.used - taken
      end
    end
    while counts[#counts] == 0 do
      counts[#counts] = nil
    end
    repack(window, counts, window.width)
    if window.used > 0 then
      save(window)
    else
      redis.call("UNLINK", window.key)
    end
  end

  -- Milliseconds until `hits` of the window's hits have left it, or 0 if it holds fewer.
  function ring.wait(window, hits, now)
    local cells, width = window.cells, window.width
    for at = 1, #cells, width do
      hits = hits - unpack(CELL[width], cells, at)
      if hits <= 0 then
        return leaves_at(window, window.oldest + (at - 1) / width) - now
      end
    end
    return 0
  end
end
