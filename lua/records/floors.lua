-- Tells which increments the rankings need not hear of: those that stay below a list's bound for
-- the others, which holds for any record.
--
-- The bound is read in the script that writes, so a rebuild that lowers it cannot miss the write.
-- That needs the lists in the same call as the records, which only a server without shards allows.

local OTHERS = ""

-- The lowest member counts too, so that a list whose leaders have gone can fill again. An error
-- gives no floor, since it must not end a script that has written.
local function floor_of(key)
  local others = redis.pcall("ZSCORE", key, OTHERS)
  local lowest = type(others) == "string"
    and redis.pcall("ZRANGE", key, "-1", "-1", "WITHSCORES")[2]
  return lowest and -math.max(tonumber(others), tonumber(lowest)) or -math.huge
end

-- `lists` has two items for each plan: the positions in KEYS of its value's list and its slice's,
-- or nil. Returns the function that says whether a plan's new values are below their floors.
return function(lists)
  local floors = {}
  local function is_below(item, value)
    floors[item] = floors[item] or floor_of(KEYS[lists[item]])
    return value < floors[item]
  end
  return function(plan_number, value, slice_value)
    local slice_item = 2 * plan_number
    return is_below(slice_item - 1, value)
      and (not slice_value or is_below(slice_item, slice_value))
  end
end
