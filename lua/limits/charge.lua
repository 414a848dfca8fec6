#!lua flags=allow-oom
-- Charges work that is done to every window of one id, whether or not it fits. It runs on a full
-- Redis, as a settle does, since a refusal would lose that work.
--
-- KEYS   the limiter, as snapshot.lua describes; with `idempotency`, its marker
-- ARGV   one MessagePack map of policy, cost and idempotency
-- Reply  {"state", ...}, as `limiter.describe` describes | a refusal of `limiter.open`
--        | a reply of once.lua

local limiter = require("limits/limiter")
local once = require("limits/once")
local snapshot = require("limits/snapshot")(KEYS)

local call = cmsgpack.unpack(ARGV[1])

return once(KEYS[#KEYS], call.idempotency, function()
  local state, refusal = limiter.open(call.policy, snapshot, 1)
  if refusal then
    return refusal
  end
  if call.cost > 0 then
    for _, window in ipairs(state.windows) do
      local charge = call.policy.fixed_charges and window.kind.charge_fixed or window.kind.charge
      charge(window, call.cost)
    end
  end
  return limiter.describe(state), true
end)
