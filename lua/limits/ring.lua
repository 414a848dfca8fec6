-- Reads and writes one sliding window. ring_format.lua describes what is stored.

local ring_format = require("limits/ring_format")

local VERSION = ring_format.VERSION
local BUCKETS = ring_format.BUCKETS
local HEADER_BYTES = ring_format.HEADER_BYTES
-- The format of one cell, by its width.
local CELL = { [1] = ">I1", [2] = ">I2", [4] = ">I4", [8] = ">I8" }
local WIDEST = 8
local HEADER_TOTAL_MAX = 2 ^ 32 - 1
local USED_MAX = 2 ^ 53 - 1

-- Lua reaches a local faster than a member of a global table.
local call = redis.call
local pack = struct.pack
local unpack = struct.unpack
local leaves_at = ring_format.leaves_at

local ring = {}

-- Makes a window for `ring.load` to fill. One serves every id of a call in turn, because making
-- tables is much of a script's cost.
function ring.new(seconds, now)
  local window_ms = seconds * 1000
  local clock_bucket = ring_format.bucket_at(window_ms, now)
  return {
    kind = ring,
    name = seconds,
    seconds = seconds,
    limit = 0,
    window_ms = window_ms,
    now = now,
    clock_bucket = clock_bucket,

    key = false,
    value = "",
    width = 1,
    first_cell = 1, -- Where in `value` the cells that still count begin.
    oldest = clock_bucket, -- The bucket of the first such cell.
    newest = false, -- The newest bucket that is stored, which the key's expiry follows.
    bucket = clock_bucket, -- The bucket that is now filling.
    used = 0,
  }
end

local function clear_cells(window)
  window.value = ""
  window.width = 1
  window.first_cell = 1
  window.oldest = window.bucket
  window.used = 0
end

-- Skips the cells that have left the window and any empty ones after them, so that the oldest cell
-- always holds a hit.
local function skip_old_cells(window, oldest_counted)
  local value = window.value
  local width = window.width
  local position = window.first_cell
  local oldest = window.oldest
  local used = window.used
  while position <= #value do
    local hits = unpack(CELL[width], value, position)
    if hits > 0 and oldest >= oldest_counted then
      break
    end
    position = position + width
    oldest = oldest + 1
    used = used - hits
  end
  window.first_cell = position
  window.oldest = oldest
  window.used = used
end

-- The hits in each cell of `cells`, from the byte `first_cell` on.
local function decode_cells(cells, first_cell, width)
  local counts = {}
  for position = first_cell, #cells, width do
    counts[#counts + 1] = unpack(CELL[width], cells, position)
  end
  return counts
end

-- Fills the window from a key's value, which is false if the key is absent. Returns false if the
-- value is not a ring.
function ring.load(window, key, value)
  window.key = key
  window.bucket = window.clock_bucket
  if not value then
    window.newest = false
    clear_cells(window)
    return true
  end

  if #value < HEADER_BYTES then
    return false
  end
  local version, width, newest, used = unpack(ring_format.HEADER, value)
  local cell_count = (#value - HEADER_BYTES) / width
  if version ~= VERSION or not CELL[width] or cell_count % 1 ~= 0 or cell_count > BUCKETS then
    return false
  end
  window.value = value
  window.width = width
  window.first_cell = HEADER_BYTES + 1
  window.oldest = newest - cell_count + 1
  window.newest = newest
  window.used = used
  if width == WIDEST then
    for _, hits in ipairs(decode_cells(value, window.first_cell, width)) do
      window.used = window.used + hits
    end
  end

  -- A clock that steps back must not free any room.
  if newest > window.bucket then
    window.bucket = newest
  end
  local oldest_counted = window.bucket - BUCKETS + 1
  if window.oldest < oldest_counted then
    skip_old_cells(window, oldest_counted)
  end

  -- The total must agree with the cells that remain.
  if window.first_cell <= #value then
    return window.used > 0
  elseif window.used ~= 0 then
    return false
  end
  clear_cells(window)
  return true
end

local function save(window, older_cells, newest, newest_hits)
  local width = window.width
  local format = ring_format.RING[width]
  local total = width == WIDEST and 0 or window.used
  local value = pack(format, VERSION, width, newest, total, older_cells, newest_hits)
  if newest == window.newest then
    call("SET", window.key, value, "KEEPTTL")
  else
    call("SET", window.key, value, "PXAT", ring_format.expiry(window.window_ms, newest))
  end
  window.value = value
  window.first_cell = HEADER_BYTES + 1
  window.newest = newest
end

-- Stores `counts` as the cells from `window.oldest` on.
local function save_counts(window, counts)
  local older_cells = {}
  for index = 1, #counts - 1 do
    older_cells[index] = pack(CELL[window.width], counts[index])
  end
  save(window, table.concat(older_cells), window.oldest + #counts - 1, counts[#counts])
end

-- Makes the cells wide enough for one of `hits`, and for the total.
local function widen(window, hits)
  if window.used > HEADER_TOTAL_MAX then
    window.width = WIDEST
  end
  while hits >= 256 ^ window.width do
    window.width = window.width * 2
  end
end

-- Adds `cost` hits to the bucket that is now filling, and widens the cells if it outgrows them.
function ring.charge(window, cost)
  if cost > USED_MAX - window.used then
    cost = USED_MAX - window.used
    if cost == 0 then
      return
    end
  end
  local value = window.value
  local width = window.width
  local filling_cell = window.first_cell + (window.bucket - window.oldest) * width
  local older_cells = string.sub(value, window.first_cell, filling_cell - 1)
  local hits = cost
  if filling_cell <= #value then
    hits = hits + unpack(CELL[width], value, filling_cell)
  elseif filling_cell > #value + 1 then
    older_cells = older_cells .. string.rep("\0", filling_cell - #value - 1)
  end
  window.used = window.used + cost

  local total_fits = window.used <= HEADER_TOTAL_MAX or width == WIDEST
  -- The first comparison spares nearly every hit the cost of a power.
  if total_fits and (hits < 256 or hits < 256 ^ width) then
    save(window, older_cells, window.bucket, hits)
    return
  end
  local counts = decode_cells(older_cells, 1, width)
  counts[#counts + 1] = hits
  widen(window, hits)
  save_counts(window, counts)
end

-- Time is also divided into fixed units as long as the window, from the Unix epoch. The last bucket
-- of one unit counts throughout the next, and leaves the window just as that ends.
local function bucket_that_ends_with_unit(window)
  return window.bucket - window.bucket % 60 - 1
end

-- Adds `cost` hits that count until the present unit ends.
function ring.charge_fixed(window, cost)
  cost = math.min(cost, USED_MAX - window.used)
  if cost == 0 then
    return
  end
  local bucket = bucket_that_ends_with_unit(window)
  local counts = decode_cells(window.value, window.first_cell, window.width)
  if #counts == 0 then
    window.oldest = bucket
  end
  while window.oldest > bucket do
    table.insert(counts, 1, 0)
    window.oldest = window.oldest - 1
  end
  local index = bucket - window.oldest + 1
  for missing = #counts + 1, index do
    counts[missing] = 0
  end
  counts[index] = counts[index] + cost
  window.used = window.used + cost
  widen(window, counts[index])
  save_counts(window, counts)
end

-- Takes back up to `cost` hits: from `only_bucket` if it is given, or else newest first. Returns
-- how many it took, by bucket.
function ring.refund(window, cost, only_bucket)
  local counts = decode_cells(window.value, window.first_cell, window.width)
  local taken_from = {}
  for index = #counts, 1, -1 do
    local bucket = window.oldest + index - 1
    if not only_bucket or only_bucket == bucket then
      local taken = math.min(cost, counts[index])
      taken_from[bucket] = taken
      counts[index] = counts[index] - taken
      window.used = window.used - taken
      cost = cost - taken
    end
  end

  -- A ring starts and ends with a cell that holds a hit.
  while counts[#counts] == 0 do
    table.remove(counts)
  end
  while counts[1] == 0 do
    table.remove(counts, 1)
    window.oldest = window.oldest + 1
  end
  if #counts > 0 then
    save_counts(window, counts)
  else
    window.value = ""
    call("UNLINK", window.key)
  end
  return taken_from
end

-- As `ring.refund`, but it takes first from what `ring.charge_fixed` has added.
function ring.refund_fixed(window, cost)
  local bucket = bucket_that_ends_with_unit(window)
  local taken = ring.refund(window, cost, bucket)[bucket] or 0
  local taken_from = ring.refund(window, cost - taken)
  taken_from[bucket] = (taken_from[bucket] or 0) + taken
  return taken_from
end

function ring.hits_in(window, bucket)
  local position = window.first_cell + (bucket - window.oldest) * window.width
  if bucket < window.oldest or position > #window.value then
    return 0
  end
  return (unpack(CELL[window.width], window.value, position))
end

-- The milliseconds until `hits` of the window's hits have left it, or 0 if it holds fewer.
function ring.wait_ms(window, hits)
  if hits > window.used then
    return 0
  end
  local bucket = window.oldest
  -- The oldest cell is never empty, so for one hit there is nothing to read.
  if hits > 1 then
    for position = window.first_cell, #window.value, window.width do
      hits = hits - unpack(CELL[window.width], window.value, position)
      if hits <= 0 then
        break
      end
      bucket = bucket + 1
    end
  end
  return leaves_at(window.window_ms, bucket) - window.now
end

-- The hits in each of the 61 buckets that count, oldest first.
function ring.buckets(window)
  local counts = decode_cells(window.value, window.first_cell, window.width)
  local buckets = {}
  for index = 1, BUCKETS do
    local bucket = window.bucket - BUCKETS + index
    buckets[index] = counts[bucket - window.oldest + 1] or 0
  end
  return buckets
end

return ring
