#!lua flags=allow-oom
-- Moves records to the end of a layout's feed, and drops the oldest beyond its length. It is safe
-- to repeat. It runs on a full Redis, since the writes that it stands for have been accepted.
--
-- KEYS   the feed's records, their days, and with `ttl_seconds` when they expire.
--        docs/reference/storage.md describes them
-- ARGV   how many records the feed keeps
--        the number of the oldest day that is kept
--        then for each change: an id; a day's number, or nothing; and with the third key, the
--        milliseconds that the record has left, which are negative if it is gone or stays
-- Reply  the feed's last position

local decimal = require("lib/decimal")

local NONE = ""
local FIRST_CHANGE = 3
-- The field of the days that holds the position of the last record to be dropped. No id is empty.
local DROPPED = ""
-- After `keep` has been lowered, the surplus goes over several calls.
local DROPS_MAX = 1000
local EXPIRIES_MAX = 250

local records_key, days_key, expiries_key = unpack(KEYS)
local keep = tonumber(ARGV[1])
local oldest_day = tonumber(ARGV[2])
local items_per_change = expiries_key and 3 or 2

local last = redis.pcall("ZRANGE", records_key, -1, -1, "WITHSCORES")
if last.err then
  return last
end
local position = tonumber(last[2] or 0)
-- A reader compares this only with the ends of calls, so one position serves for all of the days.
local days_position = decimal(position + 1)

-- The latest change comes last, so days that are no longer kept gather at the front.
local function with_day(days, day)
  local label = "," .. day .. ":"
  local start = days:find(label, 1, true)
  if start then
    local following = days:find(",", start + 1, true)
    days = days:sub(1, start - 1) .. (following and days:sub(following) or NONE)
  else
    local _, first_end, first_day = days:find("^,(%d+):%d+")
    while first_end and tonumber(first_day) < oldest_day do
      days = days:sub(first_end + 1)
      _, first_end, first_day = days:find("^,(%d+):%d+")
    end
  end
  return days .. label .. days_position
end

local scored = {}
local function move_to_end(id)
  position = position + 1
  local length = #scored
  scored[length + 1], scored[length + 2] = position, id
end

-- The records that have a day, and for each id, its place among them.
local dated, place_of = {}, {}
for index = FIRST_CHANGE, #ARGV, items_per_change do
  local id = ARGV[index]
  move_to_end(id)
  if ARGV[index + 1] ~= NONE and not place_of[id] then
    dated[#dated + 1] = id
    place_of[id] = #dated
  end
end

local day_fields = {}
local stored_days = dated[1] and redis.call("HMGET", days_key, unpack(dated))
for index = FIRST_CHANGE, #ARGV, items_per_change do
  local id, day = ARGV[index], ARGV[index + 1]
  if day ~= NONE then
    local place = place_of[id]
    local days = day_fields[2 * place] or stored_days[place] or NONE
    day_fields[2 * place - 1], day_fields[2 * place] = id, with_day(days, day)
  end
end
if expiries_key then
  -- Redis expires a record unseen, so each is listed again once its time is over.
  local now = require("lib/clock").now_ms()
  for index = FIRST_CHANGE, #ARGV, items_per_change do
    local time_left = tonumber(ARGV[index + 2])
    if time_left >= 0 then
      redis.call("ZADD", expiries_key, decimal(now + time_left + 1), ARGV[index])
    end
  end
  local due =
    redis.call("ZRANGE", expiries_key, 0, decimal(now), "BYSCORE", "LIMIT", 0, EXPIRIES_MAX)
  for _, id in ipairs(due) do
    redis.call("ZREM", expiries_key, id)
    move_to_end(id)
  end
end
if #scored == 0 then
  return position
elseif #day_fields > 0 then
  redis.call("HSET", days_key, unpack(day_fields))
end
redis.call("ZADD", records_key, unpack(scored))

local surplus = math.min(redis.call("ZCARD", records_key) - keep, DROPS_MAX)
if surplus > 0 then
  local dropped = redis.call("ZRANGE", records_key, 0, surplus - 1)
  redis.call("HSET", days_key, DROPPED, redis.call("ZSCORE", records_key, dropped[surplus]))
  redis.call("ZREMRANGEBYRANK", records_key, 0, surplus - 1)
  redis.call("HDEL", days_key, unpack(dropped))
end
return position
