#!lua flags=allow-oom
-- Raises upper bounds in one ranking's list, and cuts the list back to its capacity. It is safe
-- to repeat. It runs on a full Redis, since the writes that it stands for have been accepted.
--
-- A score is an upper bound with a minus sign, so the highest comes first and ties go by id.
--
-- KEYS   the list
-- ARGV   the capacity
--        the member that stands for all others
--        when the list expires, in Unix seconds, or nothing
--        the members to remove, as MessagePack values
--        then for each candidate, a score and a member
-- Reply  the last member and its score if the list is full, or else an empty list

local NONE = ""
local FIRST_CANDIDATE = 5

local key = KEYS[1]
local capacity = ARGV[1]
local others = ARGV[2]
local expires_at = ARGV[3]
local removed = { cmsgpack.unpack(ARGV[4]) }

local function member_and_score_at(rank)
  return redis.call("ZRANGE", key, rank, rank, "WITHSCORES")
end

if ARGV[FIRST_CANDIDATE] then
  local added = redis.pcall("ZADD", key, "LT", unpack(ARGV, FIRST_CANDIDATE))
  if type(added) == "table" then
    return added
  end
end
if #removed > 0 then
  redis.call("ZREM", key, unpack(removed))
end

local first_dropped = member_and_score_at(capacity)[2]
if first_dropped then
  redis.call("ZREMRANGEBYRANK", key, capacity, -1)
  redis.call("ZADD", key, "LT", first_dropped, others)
end

-- An instance that has yet to learn of a longer `keep_days` must not shorten the list's life.
if expires_at ~= NONE and redis.call("EXPIREAT", key, expires_at, "NX") == 0 then
  redis.call("EXPIREAT", key, expires_at, "GT")
end
return member_and_score_at(capacity - 1)
