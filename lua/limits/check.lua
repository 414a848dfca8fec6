#!lua
-- Decides several hits on different limiters, and charges all of them or none. A shadow policy that
-- would refuse its hit does not stop the others, and neither does an alternative, unless no
-- alternative fits.
--
-- With an idempotency key, each limiter has a marker that holds its result. A check that has one
-- gets that result and is not charged again, so a repeat finishes what a first copy began.
--
-- KEYS   each check's limiter, as snapshot.lua describes. With a reservation, each is followed by
--        the keys for open_reservations.lua, and then by its record, for reservation.lua. With
--        `idempotency`, its marker comes after those
-- ARGV   one MessagePack map:
--        checks       a map of policy, name and cost for each; a cost of 0 asks about 1
--        charge       false for a first pass, which only finds refusals
--        is_whole     whether these are all the checks of their request
--        reservation  {name, seed, ttl_ms, open_max}, to open one if the hits are charged
--        idempotency  for lib/marker
-- Reply  {"checked", a result for each check}. A result is {`limiter.report`, the bucket now
--          filling in each window, "new" or "replayed" if it has a marker, or else ""}
--        Nothing is written before any of these:
--        | {"mismatch"}  the key was used for another request
--        | {"other_seed", seed}  the key has a reservation already, which was made from that seed
--        | a refusal of `limiter.open`

local RESERVATION_KEYS = 3

local limiter = require("limits/limiter")
local snapshot = require("limits/snapshot")(KEYS)

local call = cmsgpack.unpack(ARGV[1])
local may_charge = call.charge
local wanted = call.reservation
local seed = wanted and wanted.seed or ""
local idempotency = call.idempotency
local open_reservations = wanted and require("limits/open_reservations")
local marker = idempotency and require("lib/marker")

-- Gives a repeated check its `result`. Returns the reply that refuses the call, if any.
local function recall(check)
  local recalled = marker.recall(check.marker_key, idempotency)
  if not recalled or recalled[1] == "mismatch" then
    return recalled
  elseif recalled[2] ~= seed then
    return { "other_seed", recalled[2] }
  end
  check.result = cmsgpack.unpack(recalled[3])
  check.result[3] = "replayed"
  -- A shadow policy let it through, and that stands even if the policy is now enforced.
  if not check.policy.shadow then
    check.result[1][1] = "admitted"
  end
end

-- Finds whether a check `fits`. Returns the reply that refuses the call, if any.
local function weigh(check, first_key)
  local refusal
  check.state, refusal = limiter.open(check.policy, snapshot, first_key)
  if refusal then
    return refusal
  end
  check.fits = limiter.room_for(check.state, math.max(check.cost, 1), 1) == 1
  if not wanted then
    return nil
  end
  local open_position = first_key + check.policy.key_count
  local record_position = open_position + RESERVATION_KEYS - 1
  check.open = open_reservations.load(snapshot, open_position)
  if not check.open then
    return { "unreadable" }
  end
  check.record_key = KEYS[record_position]
  -- This call was given up on, and the reservation has been settled without it.
  if snapshot.values[record_position] then
    may_charge = false
  end
  check.crowded_ms = check.fits and open_reservations.wait_for_room(check.open, wanted.open_max)
  check.fits = check.fits and not check.crowded_ms
end

-- Those that are decided in this call.
local checks = {}
local has_alternative, alternative_fits

local next_key = 1
for _, check in ipairs(call.checks) do
  local first_key = next_key
  next_key = next_key + check.policy.key_count + (wanted and RESERVATION_KEYS or 0)
  local refusal
  if idempotency then
    check.marker_key = KEYS[next_key]
    next_key = next_key + 1
    refusal = recall(check)
  end
  refusal = refusal or (not check.result and weigh(check, first_key))
  if refusal then
    return refusal
  end

  if not check.result then
    checks[#checks + 1] = check
  end
  local passes = check.result or check.fits or check.policy.shadow
  if check.policy.is_alternative then
    has_alternative = true
    alternative_fits = alternative_fits or passes
  elseif not passes then
    may_charge = false
  end
end
if call.is_whole and has_alternative and not alternative_fits then
  may_charge = false
end

local function charge_all()
  for _, check in ipairs(checks) do
    if check.fits and check.cost > 0 then
      limiter.charge(check.state, check.cost)
    end
  end
end

local function open_reservation()
  local reservation = require("limits/reservation")
  local expires = snapshot.now + wanted.ttl_ms
  local records = {}
  for _, check in ipairs(checks) do
    local record = records[check.record_key] or reservation.new(expires)
    records[check.record_key] = record
    if check.fits then
      record.charged[check.name] = check.cost
      open_reservations.add(check.open, wanted.name, expires, check.state.windows, check.cost)
    end
  end
  for key, record in pairs(records) do
    reservation.save(key, record)
  end
end

local function report(check)
  if check.crowded_ms then
    return limiter.report(check.state, "too_many_open", 0, check.crowded_ms)
  elseif not check.fits then
    local verdict, wait_ms, slowest = limiter.refuse(check.state, check.cost, wanted)
    return limiter.report(check.state, verdict, 0, wait_ms, slowest)
  end
  local is_charged = may_charge and (check.cost > 0 or wanted)
  return limiter.report(check.state, "admitted", is_charged and 1 or 0, 0)
end

local function filling_buckets(state)
  local buckets = {}
  for index, window in ipairs(state.windows) do
    buckets[index] = window.bucket
  end
  return buckets
end

if may_charge then
  charge_all()
end
if may_charge and wanted then
  open_reservation()
end
for _, check in ipairs(checks) do
  check.result = { report(check), filling_buckets(check.state), "" }
  if may_charge and idempotency then
    marker.remember(check.marker_key, idempotency, { seed, cmsgpack.pack(check.result) })
    check.result[3] = "new"
  end
end

local results = {}
for index, check in ipairs(call.checks) do
  results[index] = check.result
end
return { "checked", results }
