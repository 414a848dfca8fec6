-- Applies any update to one record. It is decided in full before anything is written.
--
-- src/records/store/protocol/plan.rs describes `cells` and `plan`. A `record` is
-- {key, place, slice_key, actors_key, marker_key}, with only the keys that its plan needs.

local answer = require("records/answer")
local decimal = require("lib/decimal")
local effect = require("records/effect")
local marker = require("records/marker")
local memberships = require("records/memberships")
local placement_of = require("records/placement")

-- Returns what is stored. Returns nil if a key holds another version or something that is no
-- record, and with it true if no upgrade could help.
-- `main` is the part that the changes apply to, and `slice` the one that moves along with it.
local function load(plan, record)
  local main, is_damaged = placement_of(plan.shape).load(record.key, plan.shape, record.place)
  if not main then
    return nil, is_damaged
  end
  local stored = { main = main, slice = false }
  if plan.slice then
    local placement = placement_of(plan.slice)
    stored.slice, is_damaged = placement.load(record.slice_key, plan.slice, record.place)
    if not stored.slice then
      return nil, is_damaged
    end
  end
  if plan.membership then
    stored.entries = memberships.load(record.actors_key, plan.membership.actor)
    if not stored.entries then
      return nil, true
    end
  end
  return stored
end

local function first_failed_expectation(cells, plan, main)
  for position, expect in ipairs(plan.expects) do
    local high, low = placement_of(plan.shape).get(main, cells[expect.cell])
    if high ~= expect.high or low ~= expect.low then
      return position
    end
  end
end

local function entries_after(membership, entries)
  if membership.joining then
    return memberships.with(entries, membership.element)
  end
  return memberships.without(entries, membership.element)
end

local function write_values(plan, stored, effects)
  local values, slice_values = {}, {}
  for position, result in ipairs(effects) do
    values[position] = result.value
    if result.slice_value then
      slice_values[#slice_values + 1] = result.slice_value
    end
  end
  placement_of(plan.shape).save(stored.main, values, plan.replace)
  if plan.slice then
    placement_of(plan.slice).save(stored.slice, slice_values)
  end
end

local function set_expiry(plan, record, stored)
  if plan.slice and not stored.slice.exists then
    redis.call("EXPIREAT", record.slice_key, plan.slice.expires_at)
  end
  if plan.shape.expires_at and not stored.main.exists then
    redis.call("EXPIREAT", record.key, plan.shape.expires_at)
  elseif plan.ttl_seconds then
    redis.call("EXPIRE", record.key, decimal(plan.ttl_seconds))
    if record.actors_key then
      redis.call("PEXPIREAT", record.actors_key, decimal(redis.call("PEXPIRETIME", record.key)))
    end
  end
end

-- Applies `times` equal updates as their sum, and returns the one answer for them all. If there are
-- several and they would meet a bound, it writes nothing and returns nil.
local function apply_sum(cells, plan, record, times)
  local stored, is_damaged = load(plan, record)
  if not stored then
    return { is_damaged and "damaged" or "stale" }
  end
  local main = stored.main
  local image = main.image

  local failed = first_failed_expectation(cells, plan, main)
  if failed then
    return answer.unexpected(image, main.exists, failed)
  end
  local entries = plan.membership and entries_after(plan.membership, stored.entries)
  local is_empty = #plan.changes == 0 and not plan.replace
  if is_empty or (entries and entries == stored.entries) then
    return answer.unchanged(image, main.exists)
  end

  local effects = {}
  for position, change in ipairs(plan.changes) do
    local cell, slice_cell = cells[change.cell], cells[change.slice_cell]
    local result, reason = effect.of(change, cell, slice_cell, times, main, stored.slice)
    if reason == "damaged" then
      return { "damaged" }
    elseif times > 1 and (not result or effect.met_a_bound(result)) then
      return nil
    elseif not result then
      return answer.overflow(image, main.exists, position, reason)
    end
    effects[position] = result
  end

  write_values(plan, stored, effects)
  if entries then
    memberships.save(record.actors_key, plan.membership.actor, entries)
  end
  set_expiry(plan, record, stored)
  if plan.replace then
    image = placement_of(plan.shape).blank_image(plan.shape)
  end
  local reply = answer.applied(image, main.exists, effects)
  if plan.ranks_slice then
    table.insert(reply, answer.slice_values(effects))
  end
  return reply
end

local function is_unreadable(reply)
  return reply[1] == "stale" or reply[1] == "damaged"
end

local function apply_one_by_one(cells, plan, record, times)
  local answers = {}
  for position = 1, times do
    answers[position] = apply_sum(cells, plan, record, 1)
  end
  -- The updates are equal, so if the first found damage, all of them did.
  if is_unreadable(answers[1]) then
    return answers[1]
  end
  return { "one_by_one", answers }
end

-- Returns the reply for one step, as records/update describes it.
local function apply(cells, plan, record, times)
  local remembered = plan.idempotency and marker.recall(record.marker_key, plan.idempotency)
  if remembered then
    return remembered
  elseif plan.outside_retention then
    return { "outside_retention" }
  end

  local reply = apply_sum(cells, plan, record, times)
  if not reply then
    return apply_one_by_one(cells, plan, record, times)
  end
  if plan.idempotency and not is_unreadable(reply) then
    marker.remember(record.marker_key, plan.idempotency, reply)
  end
  return reply
end

return apply
