#!lua flags=allow-oom
-- Charges work that is done to every window of one id, whether or not it fits. It runs on a full
-- Redis, as a settle does, since a refusal would lose that work.
--
-- KEYS   the limiter, as snapshot.lua describes
-- ARGV   one MessagePack map of policy and cost
-- Reply  {"state", ...}, as `limiter.describe` describes | a refusal of `limiter.open`

local limiter = require("limits/limiter")
local snapshot = require("limits/snapshot")(KEYS)

local call = cmsgpack.unpack(ARGV[1])

local state, refusal = limiter.open(call.policy, snapshot, 1)
if refusal then
  return refusal
end
if call.cost > 0 then
  limiter.charge(state, call.cost)
end
return limiter.describe(state)
