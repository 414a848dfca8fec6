#!lua flags=no-writes
-- Says whether one hit would fit. It charges nothing and starts no block, so it runs on a Redis
-- that refuses writes.
--
-- KEYS   the limiter, as snapshot.lua describes; with `idempotency`, its marker
-- ARGV   one MessagePack map of policy, cost and idempotency; a cost of 0 asks about 1
-- Reply  as `limiter.report` describes | a refusal of `limiter.open`

local limiter = require("limits/limiter")
local snapshot = require("limits/snapshot")(KEYS)

local call = cmsgpack.unpack(ARGV[1])

local state, refusal = limiter.open(call.policy, snapshot, 1)
if refusal then
  return refusal
end
-- A repeat is not to be refused for the room that its first copy took.
local is_repeat = call.idempotency and snapshot.values[#KEYS]
if is_repeat or limiter.room_for(state, math.max(call.cost, 1), 1) == 1 then
  return limiter.report(state, "admitted", 0, 0)
end
state.block_key = false
local verdict, wait_ms, slowest = limiter.refuse(state, call.cost)
return limiter.report(state, verdict, 0, wait_ms, slowest)
