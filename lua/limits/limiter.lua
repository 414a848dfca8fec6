-- One id under one policy: its windows, its terms and its block. snapshot.lua describes a policy
-- and the order of a limiter's keys.
--
-- A window has `name`, `seconds`, `limit`, `used`, the `bucket` that is filling, and a `kind`: the
-- module whose functions work on it. That is limits/ring, limits/period or limits/slots.

local clock = require("lib/clock")

local DATES = 31

local limiter = {}

local function new_window(span, now)
  if type(span) == "number" then
    return require("limits/ring").new(span, now)
  elseif type(span) == "table" then
    return require("limits/period").new(span, now)
  end
  return require("limits/slots").new(span, now)
end

-- Makes a state for `limiter.load` to fill. One can serve every id of a policy in turn.
function limiter.new(policy, snapshot)
  local windows = {}
  for index = 1, #policy.spans do
    windows[index] = new_window(policy.spans[index], snapshot.now)
  end
  return {
    policy = policy,
    snapshot = snapshot,
    windows = windows,
    limits = false, -- Those of the policy or the tier, without any override.
    tier = false, -- The tier in force, if any.
    lost_tier = false, -- The plan's tier, if the policy has none of that name.
    plan_date = false,
    override = false, -- The id's terms, only while they hold an override.
    terms_key = false,
    block_key = false, -- Set only if the policy blocks.
    blocked_until = 0,
    first_dated_key = false,
  }
end

-- Where the keys of format 2's months are, if the call has them.
function limiter.first_dated_key(policy, first_key)
  return policy.every_date and first_key + policy.key_count - DATES
end

-- Puts the plan in force, for whatever the request leaves out.
local function apply_terms(state, own)
  local policy = state.policy
  state.limits, state.tier, state.lost_tier = policy.limits, policy.tier, false
  state.plan_date = own and own.date
  state.override = own and own.limits and own
  if own and own.tier and not policy.tier then
    local limits = policy.tiers and policy.tiers[own.tier]
    if limits then
      state.limits, state.tier = limits, own.tier
    else
      state.lost_tier = own.tier
    end
  end
end

-- Fills the state from the keys that start at `first_key`, and gives each window its `limit`.
-- Returns nil, or the reply that refuses the call:
--
--   {"unreadable"}        a key holds something that tallybit did not write
--   {"needs_every_date"}  the call has to come again, with `every_date` in its policy
function limiter.load(state, first_key)
  local policy = state.policy
  local windows = state.windows
  local keys = state.snapshot.keys
  local values = state.snapshot.values
  local terms_index = first_key + #windows
  local block_index = terms_index + 1

  local own = keys[terms_index] ~= keys[1] and values[terms_index]
  if own then
    own = require("limits/terms").decode(own, state.snapshot.now)
    if not own then
      return { "unreadable" }
    end
    state.terms_key = keys[terms_index]
  end
  apply_terms(state, own)
  state.first_dated_key = limiter.first_dated_key(policy, first_key)

  if policy.block_ms then
    state.block_key = keys[block_index]
    state.blocked_until = tonumber(values[block_index] or 0)
    if not state.blocked_until then
      return { "unreadable" }
    end
  end

  for index = 1, #windows do
    local window = windows[index]
    window.limit = state.limits[index]
    if state.override then
      local limit = state.override.limits:match("," .. window.name .. ":(%d+)")
      window.limit = tonumber(limit) or window.limit
    end

    local key = keys[first_key + index - 1]
    local value = values[first_key + index - 1]
    if not value and not window.takes_one then
      -- To MGET, a key of another type looks absent. GET gives an error, which no window takes.
      value = redis.pcall("GET", key)
    end
    local is_loaded, refusal = window.kind.load(window, key, value, state)
    if not is_loaded then
      return refusal or { "unreadable" }
    end
  end
end

-- Returns the reply that refuses the call, if the policy's periods are those of another day.
function limiter.refuse_other_day(policy, snapshot)
  local today = policy.today
  return today and clock.refuse_other_day(today.from, today.to, snapshot.now)
end

-- Makes a state and fills it. Returns nil and a reply if `limiter.refuse_other_day` or
-- `limiter.load` refuses the call. Nothing has been written then.
function limiter.open(policy, snapshot, first_key)
  local state = limiter.new(policy, snapshot)
  local refusal = limiter.refuse_other_day(policy, snapshot) or limiter.load(state, first_key)
  if refusal then
    return nil, refusal
  end
  return state
end

-- How many hits of `cost` there is room for now, up to `wanted`.
function limiter.room_for(state, cost, wanted)
  if state.blocked_until > state.snapshot.now then
    return 0
  end
  local windows = state.windows
  local fitting = wanted
  for index = 1, #windows do
    local window = windows[index]
    local room = window.limit - window.used
    local share = window.takes_one and 1 or cost
    if room < share then
      return 0
    elseif room < share * fitting then
      fitting = math.floor(room / share)
    end
  end
  return fitting
end

function limiter.charge(state, cost)
  local windows = state.windows
  for index = 1, #windows do
    windows[index].kind.charge(windows[index], cost)
  end
end

-- The milliseconds until `cost` fits every window, or nil if it never will, and then the index of
-- the window that takes longest. `limits`, if given, stand in for the limits in force.
local function wait_until_fits(windows, cost, limits)
  local longest = 0
  local slowest
  for index = 1, #windows do
    local window = windows[index]
    local limit = window.limit
    if limits then
      limit = limits[index]
    end
    local share = window.takes_one and 1 or cost
    if share > limit then
      return nil
    end
    local excess = window.used - (limit - share)
    if excess > 0 then
      local wait_ms = window.kind.wait_ms(window, excess)
      if wait_ms > longest then
        longest = wait_ms
        slowest = index
      end
    end
  end
  return longest, slowest
end

-- If the id's override ends within `wait_ms`, the limits without it decide the wait instead.
-- `only` is the index of one window, if the wait is not for all of them.
local function wait_past_override(state, cost, wait_ms, blocked_ms, only)
  local terms = require("limits/terms")
  local override_ms = terms.override_ms(state.override, state.terms_key, state.snapshot.now)
  if not override_ms or override_ms >= wait_ms then
    return wait_ms
  end
  local windows = only and { state.windows[only] } or state.windows
  local limits = only and { state.limits[only] } or state.limits
  local policy_wait_ms = wait_until_fits(windows, cost, limits)
  return math.max(policy_wait_ms or wait_ms, blocked_ms, override_ms + 1)
end

local function start_block(state)
  state.blocked_until = state.snapshot.now + state.policy.block_ms
  local ends_at = string.format("%d", state.blocked_until)
  redis.call("SET", state.block_key, ends_at, "PXAT", ends_at)
end

-- Refuses a hit that does not fit. Returns the verdict, the milliseconds until the same hit would
-- fit, and the index of the window that takes longest, if any is too full. A cost of 0 asks about a
-- cost of 1, and starts no block unless it is that of a reservation.
function limiter.refuse(state, cost, is_reservation)
  local needed = cost
  if cost == 0 then
    needed = 1
  end
  local wait_ms, slowest = wait_until_fits(state.windows, needed)
  if not wait_ms then
    return "never", 0
  end

  local now = state.snapshot.now
  if (cost > 0 or is_reservation) and state.block_key and state.blocked_until <= now then
    start_block(state)
  end
  local verdict = "deferred"
  local blocked_ms = 0
  if state.blocked_until > now then
    verdict = "blocked"
    blocked_ms = state.blocked_until - now
    wait_ms = math.max(wait_ms, blocked_ms)
  end
  if state.override then
    wait_ms = wait_past_override(state, needed, wait_ms, blocked_ms)
  end
  return verdict, wait_ms, slowest
end

-- The milliseconds until a window has more room than now.
local function frees_in_ms(window)
  if window.used > window.limit then
    return window.kind.wait_ms(window, window.used - window.limit + 1)
  end
  return window.kind.wait_ms(window, 1)
end

-- The reply for a run of equal hits, of which the first `charged` were admitted:
--
--   {verdict, charged, wait_ms, slowest, tier, lost_tier,
--    then name, seconds, limit, used and frees_in_ms for each window}
--
-- The verdict is "admitted", "deferred", "blocked" or "never", or for a reservation
-- "too_many_open". It and the wait are for the rest, as `limiter.refuse` gives them. `slowest` is 0
-- if no window is waited for, and a tier is "" if there is none.
--
-- A reply names its windows, since a marker may give it again after the policy has changed.
function limiter.report(state, verdict, charged, wait_ms, slowest)
  local windows = state.windows
  -- Growing a table is slow, so it is made with the window that every policy has.
  local first = windows[1]
  local report = {
    verdict, charged, wait_ms, slowest or 0, state.tier or "", state.lost_tier or "",
    first.name, first.seconds, first.limit, first.used, frees_in_ms(first),
  }
  for index = 2, #windows do
    local window = windows[index]
    local last = #report
    report[last + 1] = window.name
    report[last + 2] = window.seconds
    report[last + 3] = window.limit
    report[last + 4] = window.used
    report[last + 5] = frees_in_ms(window)
  end
  return report
end

-- The reply that shows all of a limiter:
--
--   {"state", blocked_ms, tier, lost_tier, a list for each window}
--
-- That list is {name, seconds, limit, used, frees_in_ms, the buckets, when a period ends or 0,
-- the finished periods}.
function limiter.describe(state)
  local windows = {}
  for index, window in ipairs(state.windows) do
    local kind = window.kind
    local wait_ms = frees_in_ms(window)
    if state.override and window.used >= window.limit then
      wait_ms = wait_past_override(state, 1, wait_ms, 0, index)
    end
    windows[index] = {
      window.name, window.seconds, window.limit, window.used, wait_ms,
      kind.buckets(window), window.ends or 0, kind.past and kind.past(window) or {},
    }
  end
  local blocked_ms = math.max(state.blocked_until - state.snapshot.now, 0)
  return { "state", blocked_ms, state.tier or "", state.lost_tier or "", windows }
end

return limiter
