-- One id under one policy: its windows, its override and its block. snapshot.lua describes a policy
-- and the order of a limiter's keys.
--
-- A window has `name`, `limit`, `used`, the `bucket` that is filling, and a `kind`: the module
-- whose functions work on it. That is limits/ring, limits/period or limits/slots.

local clock = require("lib/clock")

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
    override_key = false, -- Set only while the id has an override.
    block_key = false, -- Set only if the policy blocks.
    blocked_until = 0,
  }
end

-- Fills the state from the keys that start at `first_key`, and gives each window its `limit`.
-- Returns false if a key holds something that tallybit did not write.
function limiter.load(state, first_key)
  local policy = state.policy
  local windows = state.windows
  local keys = state.snapshot.keys
  local values = state.snapshot.values
  local override_index = first_key + #windows
  local block_index = override_index + 1

  local override = keys[override_index] ~= keys[1] and values[override_index]
  state.override_key = false
  if override then
    if override == "" or override:gsub(",%w+:%d+", "") ~= "" then
      return false
    end
    state.override_key = keys[override_index]
  end

  if policy.block_ms then
    state.block_key = keys[block_index]
    state.blocked_until = tonumber(values[block_index] or 0)
    if not state.blocked_until then
      return false
    end
  end

  for index = 1, #windows do
    local window = windows[index]
    window.limit = policy.limits[index]
    if override then
      local limit = override:match("," .. window.name .. ":(%d+)")
      window.limit = tonumber(limit) or window.limit
    end

    local key = keys[first_key + index - 1]
    local value = values[first_key + index - 1]
    if not value and not window.takes_one then
      -- To MGET, a key of another type looks absent. GET gives an error, which no window takes.
      value = redis.pcall("GET", key)
    end
    if not window.kind.load(window, key, value) then
      return false
    end
  end
  return true
end

-- Makes a state and fills it. Returns nil and the reply that refuses the call, if a key holds
-- something that tallybit did not write, or the policy's periods are those of another day.
function limiter.open(policy, snapshot, first_key)
  local today = policy.today
  local refusal = today and clock.refuse_other_day(today.from, today.to, snapshot.now)
  if refusal then
    return nil, refusal
  end
  local state = limiter.new(policy, snapshot)
  if not limiter.load(state, first_key) then
    return nil, { "unreadable" }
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

-- If the id's override ends within `wait_ms`, the policy's own limits decide the wait instead.
local function wait_past_override(state, cost, wait_ms, blocked_ms)
  local override_ms = redis.call("PTTL", state.override_key)
  if override_ms < 0 or override_ms >= wait_ms then
    return wait_ms
  end
  local policy_wait_ms = wait_until_fits(state.windows, cost, state.policy.limits)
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
  if state.override_key then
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
--   {verdict, charged, wait_ms, slowest, then limit, used and frees_in_ms for each window}
--
-- The verdict is "admitted", "deferred", "blocked" or "never", or for a reservation
-- "too_many_open". It and the wait are for the rest, as `limiter.refuse` gives them. `slowest` is 0
-- if no window is waited for.
function limiter.report(state, verdict, charged, wait_ms, slowest)
  local windows = state.windows
  -- Growing a table is slow, so it is made with the window that every policy has.
  local first = windows[1]
  local report = {
    verdict, charged, wait_ms, slowest or 0, first.limit, first.used, frees_in_ms(first),
  }
  for index = 2, #windows do
    local window = windows[index]
    report[#report + 1] = window.limit
    report[#report + 1] = window.used
    report[#report + 1] = frees_in_ms(window)
  end
  return report
end

-- The reply that shows all of a limiter:
--
--   {"state", blocked_ms, {{limit, used, frees_in_ms, the buckets, when a period ends or 0}...}}
function limiter.describe(state)
  local windows = {}
  for index, window in ipairs(state.windows) do
    local buckets = window.kind.buckets(window)
    windows[index] = { window.limit, window.used, frees_in_ms(window), buckets, window.ends or 0 }
  end
  local blocked_ms = math.max(state.blocked_until - state.snapshot.now, 0)
  return { "state", blocked_ms, windows }
end

return limiter
