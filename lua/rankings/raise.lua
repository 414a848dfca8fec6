#!lua flags=allow-oom
-- Raises upper bounds in rankings' lists, and cuts each back to its capacity. It is safe to repeat.
-- It runs on a full Redis, since the writes that it stands for have been accepted.
--
-- A score is an upper bound with a minus sign, so the highest comes first and ties go by id.
--
-- KEYS   the lists
-- ARGV   the capacity
--        the member that stands for all others
--        then for each list:
--        when it expires, in Unix seconds, or nothing
--        the members to remove, as MessagePack values
--        the number of candidates, and then a score and a member for each
-- Reply  for each list, its last member and that one's score if it is full, or else an empty list;
--        or nil, if its key is of another type

local NONE = ""
local FIRST_LIST = 3
local ITEMS_BEFORE_CANDIDATES = 3

local capacity = ARGV[1]
local last_rank = tostring(capacity - 1)
local others = ARGV[2]

-- Returns what the reply has for the list.
local function trim(key)
  local last = redis.call("ZRANGE", key, last_rank, capacity, "WITHSCORES")
  local first_dropped = last[4]
  if not first_dropped then
    return last
  end
  redis.call("ZREMRANGEBYRANK", key, capacity, -1)
  redis.call("ZADD", key, "LT", first_dropped, others)
  return redis.call("ZRANGE", key, last_rank, last_rank, "WITHSCORES")
end

local replies = {}
local start = FIRST_LIST
for number, key in ipairs(KEYS) do
  local expires_at, removed, count = unpack(ARGV, start, start + ITEMS_BEFORE_CANDIDATES - 1)
  local first = start + ITEMS_BEFORE_CANDIDATES
  start = first + 2 * count

  local added = start > first and redis.pcall("ZADD", key, "LT", unpack(ARGV, first, start - 1))
  if type(added) ~= "table" then
    if removed ~= NONE then
      redis.call("ZREM", key, cmsgpack.unpack(removed))
    end
    replies[number] = trim(key)
    -- An instance that has yet to learn of a longer `keep_days` must not shorten the list's life.
    if expires_at ~= NONE and redis.call("PEXPIRETIME", key) < expires_at * 1000 then
      redis.call("EXPIREAT", key, expires_at)
    end
  elseif added.err:find("^WRONGTYPE") then
    replies[number] = false
  else
    return added
  end
end
return replies
