-- The general path of records/update: names a step's keys, and gives it to records/apply.

local apply = require("records/apply")

local function name_keys(plan, keys, first_key, place)
  local record = { key = keys[first_key], place = place, slice_key = false }
  local position = first_key + 1
  if plan.slice then
    record.slice_key = keys[position]
    position = position + 1
  end
  if plan.uses_actors then
    record.actors_key = keys[position] ~= keys[1] and keys[position]
    position = position + 1
  end
  if plan.membership then
    record.list = { key = record.actors_key, shared_key = false, id = false }
    if plan.membership.has_shared then
      record.list.shared_key, position = keys[position], position + 1
    end
  end
  if plan.idempotency then
    record.marker_key = keys[position]
    position = position + 1
  end
  if plan.is_shared then
    record.links_key = keys[position]
    position = position + 1
  end
  if plan.viewer then
    record.first_viewer_key = position
  end
  return record
end

-- Returns the function that applies one step of a call with these plans.
return function(packed_plans)
  local planned = cmsgpack.unpack(packed_plans)
  return function(step, plan_number, times, keys, first_key, place, entry_name)
    local plan = planned.plans[plan_number]
    local record = name_keys(plan, keys, first_key, place)
    if plan.membership then
      record.list.id, record.actor, record.actor_name = unpack(planned.actors[step])
    end
    if entry_name then
      record.journal_key, record.entry_name = keys[#keys], entry_name
    end
    return apply(planned.ranges, plan, record, times)
  end
end
