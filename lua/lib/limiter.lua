-- One id under one policy: its windows, its override and its block.
--
-- A `policy` is {seconds, limits, block_ms, shadow}. Its keys are a ring for each window, the
-- override, and the block if it has `block_ms`.
local limiter = {}

-- Reads the limiter whose keys follow KEYS[taken]. Returns its windows, or nil if a key is not
-- ours, and the position of its last key.
function limiter.open(policy, taken, now)
  local count = #policy.seconds
  local last = taken + count + (policy.block_ms and 2 or 1)
  local override = redis.pcall("GET", KEYS[taken + count + 1])
  if override and not (type(override) == "string" and override:find("^[%d:,]+$")) then
    return nil, last
  end
  local windows = { false }
  for index = 1, count do
    local seconds = policy.seconds[index]
    local limit = override and tonumber(override:match("," .. seconds .. ":(%d+)")) or policy.limits[index]
    windows[index] = ring.open(KEYS[taken + index], seconds, limit, now)
    if not windows[index] then
      return nil, last
    end
  end
  if policy.block_ms then
    windows.block_key = KEYS[last]
    windows.blocked_until = tonumber(redis.pcall("GET", KEYS[last]) or 0)
    if not windows.blocked_until then
      return nil, last
    end
  end
  return windows, last
end

-- How many hits of `cost` there is room for now, up to `times`.
function limiter.fitting(windows, cost, times, now)
  if windows.block_key and windows.blocked_until > now then
    return 0
  end
  for index = 1, #windows do
    local room = windows[index].limit - windows[index].used
    if room < cost * times then
      times = math.max(math.floor(room / cost), 0)
    end
  end
  return times
end

function limiter.charge(windows, cost)
  for index = 1, #windows do
    ring.charge(windows[index], cost)
  end
end

-- Refuses a hit that does not fit, and starts a block if `may_block`. Returns the verdict, and the
-- milliseconds until the same cost fits.
function limiter.refuse(windows, policy, cost, may_block, now)
  local wait = 0
  for _, window in ipairs(windows) do
    if cost > window.limit then
      return "never", 0
    elseif window.used + cost > window.limit then
      wait = math.max(wait, ring.wait(window, window.used + cost - window.limit, now))
    end
  end
  if windows.block_key and windows.blocked_until <= now and may_block then
    windows.blocked_until = now + policy.block_ms
    local time = string.format("%d", windows.blocked_until)
    redis.call("SET", windows.block_key, time, "PXAT", time)
  end
  if windows.block_key and windows.blocked_until > now then
    return "blocked", math.max(wait, windows.blocked_until - now)
  end
  return "deferred", wait
end

-- The verdict, the hits charged and the wait, then for each window its limit, its total and the
-- milliseconds until it has more room.
function limiter.report(windows, verdict, charged, wait, now)
  local report = verdict .. struct.pack(">c1I4I6", " ", charged, wait)
  for index = 1, #windows do
    local window = windows[index]
    local excess = window.used - window.limit
    local frees_in = ring.wait(window, excess > 0 and excess + 1 or 1, now)
    report = report .. struct.pack(">I4I4I6", window.limit, window.used, frees_in)
  end
  return report
end

-- For each window: its limit, its total, and its 61 buckets, oldest first.
function limiter.describe(windows)
  local described = {}
  for index, window in ipairs(windows) do
    local counts, buckets = ring.counts(window), {}
    for position = 1, 61 do
      buckets[position] = counts[window.bucket - 61 + position - window.oldest + 1] or 0
    end
    described[index] = { window.limit, window.used, buckets }
  end
  return described
end
