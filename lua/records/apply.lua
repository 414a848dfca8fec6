-- Applies any update to one record. It is decided in full before anything is written.
--
-- src/records/store/protocol/plan.rs describes `ranges` and `plan`. A `record` is
-- {key, place, slice_key, actors_key, list, actor, actor_name, marker_key, links_key,
-- first_viewer_key, journal_key, entry_name}, with only those that its write needs.

local answer = require("records/answer")
local decimal = require("lib/decimal")
local make_changes = require("records/changes")
local marker = require("lib/marker")
local placement_of = require("records/placement")

local ITEMS_PER_EXPECTATION = 4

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
    elseif plan.is_day_unknown and not stored.slice.exists then
      -- A slice with only this change would pass for the whole day's count.
      stored.slice = false
    end
  end
  if plan.membership then
    stored.actor = require("records/actors/list").find(record.list, record.actor, record.actor_name)
    if not stored.actor then
      return nil, true
    end
  end
  if plan.viewer then
    stored.seen = require("records/viewers").look_up(plan.viewer, KEYS, record.first_viewer_key)
    if not stored.seen then
      return nil, true
    end
  end
  if record.links_key then
    local shares = require("records/shares")
    local id, label, slice_label = shares.labels(record.entry_name)
    local link = shares.link(record.links_key, id)
    if link == nil then
      return nil, true
    end
    stored.share = link and shares.open(record.journal_key, id, link, link)
    stored.label, stored.slice_label = label, slice_label
  end
  return stored
end

local function first_failed_expectation(ranges, plan, main)
  local placement = placement_of(plan.shape)
  for number = 1, #plan.expects / ITEMS_PER_EXPECTATION do
    local last = number * ITEMS_PER_EXPECTATION
    local expected_high, expected_low, range, position =
      unpack(plan.expects, last - ITEMS_PER_EXPECTATION + 1, last)
    local high, low = placement.get(main, ranges[range], position)
    if high ~= expected_high or low ~= expected_low then
      return number
    end
  end
end

-- Returns the actor's marks after the update, if it has a membership. If not all of the plan's
-- changes apply, a selection follows.
local function select_changes(plan, stored)
  local membership = plan.membership
  if stored.seen then
    return nil, require("records/selection").without_repeats(plan, stored.seen.repeats)
  elseif not membership then
    return nil
  elseif membership.rivals then
    return require("records/selection").choose(plan, stored.actor.marks)
  end
  local memberships = require("records/actors/memberships")
  local change = membership.joining and memberships.with or memberships.without
  return change(stored.actor.marks, membership.element)
end

-- The images are those from before the changes. A share stands in for the ordinary entry.
local function add_to_journal(record, stored, image, slice_image)
  local share = stored.share
  if not share then
    redis.call("HSET", record.journal_key, record.entry_name, "")
    return
  end
  local shares = require("records/shares")
  local new_image = placement_of(stored.main.shape).new_image
  shares.note(share, stored.label, image, new_image(stored.main))
  if stored.slice then
    shares.note(share, stored.slice_label, slice_image, new_image(stored.slice))
  end
  shares.save(share)
end

local function set_expiry(plan, record, stored)
  if stored.slice and not stored.slice.exists then
    redis.call("EXPIREAT", record.slice_key, plan.slice.expires_at)
  end
  if plan.shape.expires_at and not stored.main.exists then
    redis.call("EXPIREAT", record.key, plan.shape.expires_at)
  elseif plan.ttl_seconds then
    local seconds = require("records/actors/lifetime").of(record.actors_key, plan.ttl_seconds)
    redis.call("EXPIRE", record.key, seconds)
    if record.actors_key then
      redis.call("PEXPIREAT", record.actors_key, decimal(redis.call("PEXPIRETIME", record.key)))
    end
  end
end

-- Applies `times` equal updates as their sum, and returns the one answer for them all. If there are
-- several and they would meet a bound, it writes nothing and returns nil.
local function apply_sum(ranges, plan, record, times)
  local stored, is_damaged = load(plan, record)
  if not stored then
    return { is_damaged and "damaged" or "stale" }
  end
  local main = stored.main
  local placement = placement_of(plan.shape)
  local image = placement.image(main)
  local slice_image = stored.share and stored.slice and placement.image(stored.slice)

  local failed = first_failed_expectation(ranges, plan, main)
  if failed then
    return answer.unexpected(image, main.exists, failed)
  end
  local marks, selected = select_changes(plan, stored)
  local is_empty = #plan.changes == 0 and not plan.replace
  if is_empty or (marks and marks == stored.actor.marks) then
    return answer.unchanged(image, main.exists)
  end

  if plan.replace then
    placement.clear(main)
  end
  local changes = (selected or plan).changes
  local made, reason, number = make_changes(ranges, changes, times, main, stored.slice)
  if reason == "damaged" then
    return { "damaged" }
  elseif times > 1 and (not made or made.met_a_bound) then
    return nil
  elseif not made then
    return answer.overflow(image, main.exists, number, reason)
  end

  if selected then
    require("records/selection").label(selected, made.effects)
  end
  if stored.seen and #stored.seen.repeats == #made.effects then
    return answer.applied(image, main.exists, made.effects)
  end

  if record.entry_name then
    add_to_journal(record, stored, image, slice_image)
  end
  if stored.seen then
    require("records/viewers").remember(stored.seen.visits, KEYS)
  end
  placement.save(main)
  if stored.slice then
    placement_of(plan.slice).save(stored.slice)
  end
  if marks then
    require("records/actors/list").save(record.list, stored.actor, marks)
  end
  set_expiry(plan, record, stored)
  if plan.replace then
    image = placement.blank_image(plan.shape)
  end
  return answer.applied(image, main.exists, made.effects)
end

local function is_unreadable(reply)
  return reply[1] == "stale" or reply[1] == "damaged"
end

local function apply_one_by_one(ranges, plan, record, times)
  local answers = {}
  for position = 1, times do
    answers[position] = apply_sum(ranges, plan, record, 1)
  end
  -- The updates are equal, so if the first found damage, all of them did.
  if is_unreadable(answers[1]) then
    return answers[1]
  end
  return { "one_by_one", answers }
end

-- Returns the reply for one step, as records/update describes it.
local function apply(ranges, plan, record, times)
  local remembered = plan.idempotency and marker.recall(record.marker_key, plan.idempotency)
  if remembered then
    return remembered
  elseif plan.outside_retention then
    return { "outside_retention" }
  end

  local reply = apply_sum(ranges, plan, record, times)
  if not reply then
    return apply_one_by_one(ranges, plan, record, times)
  end
  if plan.idempotency and not is_unreadable(reply) then
    marker.remember(record.marker_key, plan.idempotency, reply)
  end
  return reply
end

return apply
