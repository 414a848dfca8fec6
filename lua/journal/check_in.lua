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

local key = KEYS[1]
local new_epoch = ARGV[1]
local primaries_field = ARGV[2]
local primaries = table.concat(ARGV, " ", FIRST_PRIMARY)

local function get(field)
  return redis.call("HGET", key, field)
end

local function all_remain(known_primaries)
  local is_primary = {}
  for position = FIRST_PRIMARY, #ARGV do
    is_primary[ARGV[position]] = true
  end
  for name in known_primaries:gmatch("[^ ]+") do
    if not is_primary[name] then
      return false
    end
  end
  return true
end

local epoch = redis.pcall("HGET", key, "epoch")
local known_primaries = type(epoch) == "string" and (get(primaries_field) or "")
if not known_primaries or not all_remain(known_primaries) then
  epoch = new_epoch
  redis.call("UNLINK", key)
  redis.call("HSET", key, "epoch", epoch, primaries_field, primaries)
elseif known_primaries ~= primaries then
  redis.call("HSET", key, primaries_field, primaries)
end
return { epoch, decimal(clock.now_ms()), get("swept_at"), get("rebuilt") }
