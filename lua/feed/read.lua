#!lua flags=no-writes
-- Reads the records that come after a position in a layout's feed.
--
-- KEYS   the feed's records, and their days
-- ARGV   the position, and how many records to read at most
-- Reply  {the position of the last record to be dropped, the feed's last position,
--        {{id, position, days or nil}...}}

local DROPPED = ""

local records_key, days_key = KEYS[1], KEYS[2]
local after, limit = "(" .. ARGV[1], ARGV[2]

local last = redis.pcall("ZRANGE", records_key, -1, -1, "WITHSCORES")
if last.err then
  return last
end
local scored =
  redis.call("ZRANGE", records_key, after, "+inf", "BYSCORE", "LIMIT", 0, limit, "WITHSCORES")
local records = {}
for index = 1, #scored, 2 do
  local id = scored[index]
  records[#records + 1] = { id, tonumber(scored[index + 1]), redis.call("HGET", days_key, id) }
end
return { tonumber(redis.call("HGET", days_key, DROPPED) or 0), tonumber(last[2] or 0), records }
