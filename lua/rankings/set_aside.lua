#!lua flags=allow-oom
-- Gives members of one ranking's list other names, under which their upper bounds still count. A
-- later write then adds a new member, which stays when the renamed one is removed.
--
-- KEYS   the list
-- ARGV   for each member: its name, its new name, and a score. It is renamed only if its own score
--        is lower, which means a higher bound
-- Reply  the former names of those that were renamed

local key = KEYS[1]

local renamed = {}
for position = 1, #ARGV, 3 do
  local member = ARGV[position]
  local new_name = ARGV[position + 1]
  local score = redis.pcall("ZSCORE", key, member)
  if type(score) == "table" then
    return score
  elseif score and tonumber(score) < tonumber(ARGV[position + 2]) and member ~= new_name then
    redis.call("ZADD", key, "LT", score, new_name)
    redis.call("ZREM", key, member)
    renamed[#renamed + 1] = member
  end
end
return renamed
