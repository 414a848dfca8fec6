-- Narrows a plan's changes to those that apply to one actor.
--
-- A selection is {changes, repeats, replaced}: a list as in a plan, the numbers of those in it that
-- add nothing, and the elements of those that follow the update's own.

local answer = require("records/answer")
local memberships = require("records/actors/memberships")

local selection = {}

local ITEMS_PER_CHANGE = 8

local function copy_change(from, number, to)
  for position = (number - 1) * ITEMS_PER_CHANGE + 1, number * ITEMS_PER_CHANGE do
    to[#to + 1] = from[position]
  end
end

-- Takes the first `count` of the changes.
local function start(changes, count, repeats)
  local selected = {}
  for number = 1, count do
    copy_change(changes, number, selected)
  end
  for _, number in ipairs(repeats) do
    local amount = (number - 1) * ITEMS_PER_CHANGE + 2
    selected[amount], selected[amount + 1] = 0, 0
  end
  return { changes = selected, repeats = repeats, replaced = {} }
end

function selection.without_repeats(plan, repeats)
  return start(plan.changes, #plan.changes / ITEMS_PER_CHANGE, repeats)
end

-- For an actor who joins one value of a choice. The plan has that change, and then one that takes
-- back each rival. Returns the actor's marks afterwards, and the selection.
function selection.choose(plan, marks)
  local membership = plan.membership
  local chosen = memberships.with(marks, membership.element)
  local is_held = chosen == marks
  if membership.only_if_held and not is_held then
    return marks
  end
  if marks == "" then
    -- Most votes are an actor's first, and those of a call share their selection.
    plan.first_vote = plan.first_vote or start(plan.changes, 1, {})
    return chosen, plan.first_vote
  end
  local selected = start(plan.changes, 1, { is_held and 1 or nil })
  for number, rival in ipairs(membership.rivals) do
    local rest = memberships.without(chosen, rival)
    if rest ~= chosen then
      chosen = rest
      copy_change(plan.changes, number + 1, selected.changes)
      table.insert(selected.replaced, rival)
    end
  end
  return chosen, selected
end

-- Turns the effects of the selected changes into those of the answer.
function selection.label(selected, effects)
  for _, number in ipairs(selected.repeats) do
    effects[number] = answer.repeated(effects[number])
  end
  for number, element in ipairs(selected.replaced) do
    effects[number + 1] = answer.replaced(element, effects[number + 1])
  end
end

return selection
