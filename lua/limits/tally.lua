#!lua flags=allow-oom
-- Follows a policy's reservations, for the metrics. Instances report in any order, and may repeat.
--
-- KEYS   a Sorted Set of names, scored by the Unix milliseconds when each expires. One that has
--        been settled stays for a moment at SETTLED and above, so that a late report cannot open it
-- ARGV   for each report: "opened", "renewed" or "settled"; the name; and when it expires
-- Reply  {how many are open, how many this call has found expired, how many names are left}

local clock = require("lib/clock")
local decimal = require("lib/decimal")

local SETTLED = 2 ^ 52
-- Another instance's report can take this long to arrive.
local LAG_MS = 1000
-- A day for the longest reservation, and an hour for an instance to count it as expired.
local KEY_SECONDS = 25 * 3600
-- Removing this many names takes about a millisecond. The rest wait for the next call.
local REMOVED_MAX = 2000

local key = KEYS[1]
local now = clock.now_ms()

for position = 1, #ARGV, 3 do
  local event = ARGV[position]
  local name = ARGV[position + 1]
  local expires = ARGV[position + 2]
  if event == "settled" then
    redis.call("ZADD", key, decimal(SETTLED + now), name)
  elseif event == "opened" then
    redis.call("ZADD", key, "NX", expires, name)
  elseif tonumber(redis.call("ZSCORE", key, name) or 0) < SETTLED then
    redis.call("ZADD", key, expires, name)
  end
end
if #ARGV > 0 then
  redis.call("EXPIRE", key, KEY_SECONDS)
end

-- Removes some of the names whose scores are from `min` to `max`, and returns how many.
local function remove(min, max)
  local count = math.min(redis.call("ZCOUNT", key, min, max), REMOVED_MAX)
  if count > 0 then
    local first = redis.call("ZCOUNT", key, "-inf", "(" .. min)
    redis.call("ZREMRANGEBYRANK", key, decimal(first), decimal(first + count - 1))
  end
  return count
end

remove(decimal(SETTLED), decimal(SETTLED + now - LAG_MS))
local expired = remove("0", decimal(now - LAG_MS))
local open = redis.call("ZCOUNT", key, "(" .. decimal(now), "(" .. decimal(SETTLED))
return { open, expired, redis.call("ZCARD", key) }
