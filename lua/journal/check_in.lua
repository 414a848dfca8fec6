#!lua flags=allow-oom
-- Says how far a layout's journals are drained. If a primary has been replaced, or the state is
-- missing, it first begins a new epoch: any write of the old one may have been lost.
--
-- KEYS   the layout's drain state
-- ARGV   a name for the epoch, if a new one is needed
--        the field that lists the primaries, and then the name of each, without spaces
-- Reply  {the epoch, the time, when the last sweep began or nil, 1 if the rankings have been
--        rebuilt or else nil}. Times are Unix milliseconds

local clock = require("lib/clock")
local decimal = require("lib/decimal")

local FIRST_PRIMARY = 3
-- For this long after a primary has been added, a caller may not have heard of it.
local NEWS_MS = 5000

local key = KEYS[1]
local new_epoch = ARGV[1]
local primaries_field = ARGV[2]
local primaries = table.concat(ARGV, " ", FIRST_PRIMARY)
local now = clock.now_ms()

local function get(field)
  return redis.call("HGET", key, field)
end

-- Returns how many of the known primaries are missing, and how many of the caller's are new.
local function compare(known_primaries)
  local is_primary = {}
  for position = FIRST_PRIMARY, #ARGV do
    is_primary[ARGV[position]] = true
  end
  local missing, new = 0, #ARGV - FIRST_PRIMARY + 1
  for name in known_primaries:gmatch("[^ ]+") do
    -- In time a server forgets its promotion, which is what follows the slash.
    if is_primary[name] or is_primary[name:match("^[^/]*")] then
      new = new - 1
    else
      missing = missing + 1
    end
  end
  return missing, new
end

-- Returns false if the epoch is over.
local function go_on(known_primaries)
  local missing, new = compare(known_primaries)
  if missing > 0 then
    return new == 0 and math.abs(now - (get("changed_at") or 0)) < NEWS_MS
  elseif known_primaries ~= primaries then
    redis.call("HSET", key, primaries_field, primaries, "changed_at", decimal(now))
  end
  return true
end

local epoch = redis.pcall("HGET", key, "epoch")
if type(epoch) ~= "string" or not go_on(get(primaries_field) or "") then
  epoch = new_epoch
  redis.call("UNLINK", key)
  redis.call("HSET", key, "epoch", epoch, primaries_field, primaries)
end
return { epoch, decimal(now), get("swept_at"), get("rebuilt") }
