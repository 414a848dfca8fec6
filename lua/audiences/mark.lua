#!lua
-- Marks actors of one partition, and gives an offset to each who has none.
--
-- KEYS   offsets, actors, events, days; then the first `chunk_count` chunks of everyone's bitmap,
--        and as many of each target's bitmap
-- ARGV   one MessagePack map, written by src/audiences/store/protocol.rs:
--        chunk_count, chunk_actors, and today for lib/clock
--        targets  for each event-day, a map of event, day, bounds, expires_at, forget_before and
--                 the actors to mark
-- Reply  {"marked", offsets given so far}
--        | {"outgrown", offsets given so far}  too few chunks are named; nothing is written
--        | {"wrong_day", the time in Unix milliseconds}  nothing is written

local clock = require("lib/clock")

local decimal = require("lib/decimal")

local offsets_key = KEYS[1]
local actors_key = KEYS[2]
local events_key = KEYS[3]
local days_key = KEYS[4]
local FIRST_CHUNK_KEY = 5

local call = cmsgpack.unpack(ARGV[1])
local chunk_count = call.chunk_count
local chunk_actors = call.chunk_actors
local targets = call.targets

-- Bitmaps are numbered in the order of KEYS: everyone's, and then each target's from 1.
local EVERYONE = 0

-- Returns the key of the chunk that holds the bit.
local function set_bit(bitmap, offset)
  local chunk = math.floor(offset / chunk_actors)
  local key = KEYS[FIRST_CHUNK_KEY + bitmap * chunk_count + chunk]
  redis.call("SETBIT", key, offset % chunk_actors, 1)
  return key
end

local function find_or_give_offset(actor)
  local offset = tonumber(redis.call("HGET", offsets_key, actor))
  if not offset then
    offset = redis.call("RPUSH", actors_key, actor) - 1
    redis.call("HSET", offsets_key, actor, decimal(offset))
    set_bit(EVERYONE, offset)
  end
  return offset
end

local function record_event_day(target)
  redis.call("SADD", events_key, target.event)
  local is_new_day = redis.call("ZADD", days_key, target.day, target.bounds) == 1
  if is_new_day then
    redis.call("ZREMRANGEBYSCORE", days_key, "-inf", "(" .. target.forget_before)
  end
end

local refusal = clock.refuse_other_day(call.today.from, call.today.to)
if refusal then
  return refusal
end

local offsets_given = redis.call("LLEN", actors_key)
local mark_count = 0
for _, target in ipairs(targets) do
  mark_count = mark_count + #target.actors
end
if offsets_given + mark_count > chunk_count * chunk_actors then
  return { "outgrown", offsets_given }
end

for _, target in ipairs(targets) do
  record_event_day(target)
end

local has_expiry = {}
for bitmap, target in ipairs(targets) do
  for _, actor in ipairs(target.actors) do
    local offset = find_or_give_offset(actor)
    if offset >= offsets_given then
      offsets_given = offset + 1
    end
    local key = set_bit(bitmap, offset)
    if not has_expiry[key] then
      redis.call("EXPIREAT", key, decimal(target.expires_at), "NX")
      -- A time that has just passed deletes the key. The next mark would bring it back, and must
      -- then set the expiry again.
      has_expiry[key] = redis.call("EXISTS", key) == 1
    end
  end
end
return { "marked", offsets_given }
