#!lua flags=allow-oom
-- Gives members of one ranking's list other names, under which their upper bounds still count. A
-- later write then adds a new member, which stays when the renamed one is removed.
--
-- KEYS   the list
-- ARGV   a member and its new name, for each
-- Reply  nil

local key = KEYS[1]

for position = 1, #ARGV, 2 do
  local member = ARGV[position]
  local new_name = ARGV[position + 1]
  local score = redis.call("ZSCORE", key, member)
  if score and member ~= new_name then
    redis.call("ZADD", key, "LT", score, new_name)
    redis.call("ZREM", key, member)
  end
end
