#!lua flags=allow-oom
-- Settles, cancels or renews the part of one reservation that is in one slot. It frees slots and
-- records work that is done, so it runs on a full Redis.
--
-- KEYS   for each check: its limiter, as snapshot.lua describes, then the keys for
--        open_reservations.lua, and its record, for reservation.lua. Then any markers: that of
--        `idempotency`, or to cancel, those of the reservation itself
-- ARGV   one MessagePack map:
--        name         the reservation's
--        action       "settle" | "renew" | "cancel", which leaves no trace of it
--        ttl_ms       to renew
--        adopt_until  for reservation.lua, if it was given without Redis's answer
--        idempotency  to settle
--        checks       a map of policy, name and final cost for each
-- Reply  {"done", when it expires} | {"settled"}  it was settled before; nothing changes
--        | {"unknown"} | a refusal of `limiter.open`  nothing is written | a reply of once.lua

local open_reservations = require("limits/open_reservations")
local limiter = require("limits/limiter")
local once = require("limits/once")
local reservation = require("limits/reservation")
local snapshot = require("limits/snapshot")(KEYS)

local OPEN_RESERVATIONS_KEYS = 2

local call = cmsgpack.unpack(ARGV[1])
local checks = call.checks

-- One script writes all the records of a slot, so they are all open or all settled.
local records = {}
local next_key = 1

-- Returns the reply that ends the call, unless the reservation is open.
local function find_open()
  for _, check in ipairs(checks) do
    local open_position = next_key + check.policy.key_count
    local record_position = open_position + OPEN_RESERVATIONS_KEYS
    local record_key = KEYS[record_position]
    check.record = records[record_key]
      or reservation.load(snapshot, record_position, call.adopt_until)
    if not check.record then
      return { "unknown" }
    elseif not check.record.charged then
      return { "settled" }
    end
    records[record_key] = check.record

    local refusal
    check.state, refusal = limiter.open(check.policy, snapshot, next_key)
    check.open = open_reservations.load(snapshot, open_position)
    if refusal or not check.open then
      return refusal or { "unreadable" }
    end
    next_key = record_position + 1
  end
end

local function close(check)
  local charged = reservation.charge_of(check.record, check.name)
  if not charged then
    return
  end
  local cost = call.action == "cancel" and 0 or check.cost
  local expires = check.record.expires
  open_reservations.close(check.open, call.name, expires, check.state.windows, charged, cost)
end

local function apply()
  local renewed_until = call.action == "renew" and snapshot.now + call.ttl_ms
  for _, check in ipairs(checks) do
    if renewed_until then
      open_reservations.renew(check.open, call.name, check.record.expires, renewed_until)
    else
      close(check)
    end
  end

  for key, record in pairs(records) do
    if call.action == "cancel" then
      redis.call("UNLINK", key, unpack(KEYS, next_key))
    elseif renewed_until then
      record.expires = renewed_until
      reservation.save(key, record, call.adopt_until)
    else
      reservation.save(key, { expires = record.expires }, call.adopt_until)
    end
  end
  return { "done", checks[1].record.expires }
end

return once(KEYS[#KEYS], call.idempotency, function()
  local reply = find_open() or apply()
  return reply, reply[1] == "done" or reply[1] == "settled"
end)
