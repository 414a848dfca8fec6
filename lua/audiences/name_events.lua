#!lua
-- Takes a place for each of some event names, or for none if there are too few. A name holds its
-- place until its last marks expire, and is then dropped when another needs the room.
--
-- KEYS   a Sorted Set of names, scored by the Unix seconds when their last marks expire
-- ARGV   how many places there are; then for each name, the name and when its marks expire
-- Reply  {"named", the names that were dropped} | {"full", the names that have no place}

local clock = require("lib/clock")
local decimal = require("lib/decimal")

local key = KEYS[1]
local places = tonumber(ARGV[1])

local new_names, is_wanted = {}, {}
for position = 2, #ARGV, 2 do
  local name = ARGV[position]
  is_wanted[name] = true
  if not redis.call("ZSCORE", key, name) then
    new_names[#new_names + 1] = name
  end
end

local dropped = {}
local missing = redis.call("ZCARD", key) + #new_names - places
if #new_names > 0 and missing > 0 then
  local now = decimal(clock.now_ms() / 1000)
  local enough = decimal(missing + #ARGV / 2)
  for _, name in ipairs(redis.call("ZRANGE", key, "-inf", now, "BYSCORE", "LIMIT", 0, enough)) do
    if #dropped < missing and not is_wanted[name] then
      dropped[#dropped + 1] = name
    end
  end
  if #dropped < missing then
    return { "full", new_names }
  end
  redis.call("ZREM", key, unpack(dropped))
end

for position = 2, #ARGV, 2 do
  redis.call("ZADD", key, "GT", ARGV[position + 1], ARGV[position])
end
return { "named", dropped }
