#!lua flags=allow-oom
-- Takes hits back from every window of one id, never below zero.
--
-- KEYS   the limiter, as snapshot.lua describes; then the keys for open_reservations.lua
--        (in a moving slot, KEYS[1] twice if there is none)
-- ARGV   one MessagePack map:
--        policy, cost
--        buckets       for each window, the one bucket to take from; or empty, for the newest hits
--        may_continue  whether to work on an earlier refund that is unfinished
-- Reply  {"state", ...}, as `limiter.describe` describes | a refusal of `limiter.open`
--        | {"busy"}  nothing is refunded, since an earlier refund is still unfinished

local open_reservations = require("limits/open_reservations")
local limiter = require("limits/limiter")
local snapshot = require("limits/snapshot")(KEYS)

local call = cmsgpack.unpack(ARGV[1])
local policy = call.policy
local cost = call.cost
local buckets = call.buckets

local state, refusal = limiter.open(policy, snapshot, 1)
if refusal then
  return refusal
end
local has_reservation_keys = KEYS[#KEYS] ~= KEYS[1]
local open = has_reservation_keys and open_reservations.load(snapshot, policy.key_count + 1)
local has_reservations = open and open.count > 0
if has_reservations and not open_reservations.finish_refund(open, call.may_continue) then
  return { "busy" }
end

local taken = {}
for index, window in ipairs(state.windows) do
  taken[index] = window.kind.refund(window, cost, buckets[index])
end
if has_reservations then
  open_reservations.begin_refund(open, state.windows, taken)
end
return limiter.describe(state)
