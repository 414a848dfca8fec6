#!lua
-- Decides several hits on different limiters, and charges all of them or none. A shadow policy that
-- would refuse its hit does not stop the others, and neither does an alternative, unless no
-- alternative fits.
--
-- KEYS   each check's limiter, as snapshot.lua describes. With a reservation, each is followed by
--        the keys for open_reservations.lua, and then by its record, for reservation.lua
-- ARGV   one MessagePack map:
--        checks       a map of policy, name and cost for each; a cost of 0 asks about 1
--        charge       false for a first pass, which only finds refusals
--        is_whole     whether these are all the checks of their request
--        reservation  {name, ttl_ms, open_max}, to open one if the hits are charged
-- Reply  {"checked", {{`limiter.report`, the bucket now filling in each window} for each check}}
--        | {"unreadable"}  a key holds something that tallybit did not write; nothing is written
--        | {"wrong_day", Unix milliseconds}  nothing is written

local RESERVATION_KEYS = 3

local limiter = require("limits/limiter")
local snapshot = require("limits/snapshot")(KEYS)

local call = cmsgpack.unpack(ARGV[1])
local checks = call.checks
local may_charge = call.charge
local wanted = call.reservation
local open_reservations = wanted and require("limits/open_reservations")

local has_alternative, alternative_fits

local next_key = 1
for _, check in ipairs(checks) do
  local refusal
  check.state, refusal = limiter.open(check.policy, snapshot, next_key)
  if refusal then
    return refusal
  end
  next_key = next_key + check.policy.key_count
  if wanted then
    check.open = open_reservations.load(snapshot, next_key)
    if not check.open then
      return { "unreadable" }
    end
    next_key = next_key + RESERVATION_KEYS
    check.record_key = KEYS[next_key - 1]
    -- This call was given up on, and the reservation has been settled without it.
    if snapshot.values[next_key - 1] then
      may_charge = false
    end
  end
  check.fits = limiter.room_for(check.state, math.max(check.cost, 1), 1) == 1
  if check.fits and wanted then
    check.crowded_ms = open_reservations.wait_for_room(check.open, wanted.open_max)
    check.fits = not check.crowded_ms
  end
  local passes = check.fits or check.policy.shadow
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
local results = {}
for index, check in ipairs(checks) do
  results[index] = { report(check), filling_buckets(check.state) }
end
return { "checked", results }
