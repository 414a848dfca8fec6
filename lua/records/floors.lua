-- Tells which increments the rankings need not hear of: those that stay below a list's bound for
-- the others, which holds for any record.
--
-- The bound is read in the script that writes, so a rebuild that lowers it cannot miss the write.
-- That needs the lists in the same call as the records, which only a server without shards allows.

local OTHERS = ""

-- The lowest member counts too, so that a list whose leaders have gone can fill again.
local function floor_of(key)
  local others = redis.pcall("ZSCORE", key, OTHERS)
  if type(others) ~= "string" then
    return 0
  end
  local lowest = redis.call("ZRANGE", key, "-1", "-1", "WITHSCORES")[2]
  return -math.max(tonumber(others), tonumber(lowest))
end

-- `lists` has two items for each plan: the positions in KEYS of its value's list and its slice's,
-- or nil. Returns the function that says whether a plan's new values are below their floors.
return function(lists)
  -- They are read before any write, since an error here would leave that write without its entry.
  local floors = {}
  for item, position in pairs(lists) do
    floors[item] = floor_of(KEYS[position])
  end
  return function(plan_number, value, slice_value)
    local floor, slice_floor = floors[2 * plan_number - 1], floors[2 * plan_number]
    return floor and value < floor and (not slice_value or slice_value < slice_floor)
  end
end
