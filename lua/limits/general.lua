-- The general path of limits/hit, which decides any run of hits.

local limiter = require("limits/limiter")

local function decide(state, cost, hit_count)
  local charged = 0
  local all_fit
  if cost == 0 then
    all_fit = limiter.room_for(state, 1, 1) == 1
  else
    charged = limiter.room_for(state, cost, hit_count)
    all_fit = charged == hit_count
  end
  if charged > 0 then
    limiter.charge(state, cost * charged)
  end
  if all_fit then
    return limiter.report(state, "admitted", charged, 0)
  end
  local verdict, wait_ms, slowest = limiter.refuse(state, cost)
  return limiter.report(state, verdict, charged, wait_ms, slowest)
end

-- Returns the function that decides one run. A limiter is loaded once, for all of its runs.
return function(packed_policy, snapshot)
  local state = limiter.new(cmsgpack.unpack(packed_policy), snapshot)
  local loaded_key, refusal

  return function(first_key, cost, hit_count)
    if first_key ~= loaded_key then
      loaded_key = first_key
      refusal = limiter.load(state, first_key)
    end
    return refusal or decide(state, cost, hit_count)
  end
end
