#!lua flags=allow-oom
-- Takes hits back from every window of one id, never below zero.
--
-- KEYS   the limiter, as snapshot.lua describes; then the keys for open_reservations.lua
--        (in a moving slot, KEYS[1] twice if there is none); with `idempotency`, its marker
-- ARGV   one MessagePack map:
--        policy, cost, idempotency
--        buckets       to undo a charge of check.lua: for each window, the bucket that it went to.
--                      The marker is then that charge's own, and goes with it
--        may_continue  whether to work on an earlier refund that is unfinished
-- Reply  {"state", ...}, as `limiter.describe` describes | a refusal of `limiter.open`
--        | {"busy"}  nothing is refunded, since an earlier refund is still unfinished
--        | a reply of once.lua

local open_reservations = require("limits/open_reservations")
local limiter = require("limits/limiter")
local snapshot = require("limits/snapshot")(KEYS)

local call = cmsgpack.unpack(ARGV[1])
local policy = call.policy
local marker_key = KEYS[#KEYS]

-- Returns the reply, and whether the refund is made.
local function refund(cost)
  local state, refusal = limiter.open(policy, snapshot, 1)
  if refusal then
    return refusal
  end
  local has_reservation_keys = KEYS[policy.key_count + 2] ~= KEYS[1]
  local open = has_reservation_keys and open_reservations.load(snapshot, policy.key_count + 1)
  local has_reservations = open and open.count > 0
  if has_reservations and not open_reservations.finish_refund(open, call.may_continue) then
    return { "busy" }
  end

  local taken = {}
  for index, window in ipairs(state.windows) do
    if call.buckets then
      taken[index] = window.kind.refund(window, cost, call.buckets[index])
    else
      local take = policy.fixed_charges and window.kind.refund_fixed or window.kind.refund
      taken[index] = take(window, cost)
    end
  end
  if has_reservations then
    open_reservations.begin_refund(open, state.windows, taken)
  end
  return limiter.describe(state), true
end

if not (call.buckets and call.idempotency) then
  return require("limits/once")(marker_key, call.idempotency, function()
    return refund(call.cost)
  end)
end

-- Another copy of the request may have undone the charge already.
local recalled = require("lib/marker").recall(marker_key, call.idempotency)
local is_charged = recalled and recalled[1] == "replayed"
local reply, is_done = refund(is_charged and call.cost or 0)
if is_charged and is_done then
  redis.call("UNLINK", marker_key)
end
return reply
