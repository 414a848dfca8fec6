-- Works out what a plan's changes do to a record and to its day slice. It stores nothing.
--
-- Redis's own overflow handling is not used: docs/development.md lists its traps. A write can have
-- thousands of changes, so nothing here makes a table for each.

local answer = require("records/answer")
local placement_of = require("records/placement")
local wide = require("lib/wide")

local ITEMS_PER_CHANGE = 8
local SATURATED = { max = "saturated_at_max", min = "saturated_at_min" }
local WRAPPED = { max = "wrapped_past_max", min = "wrapped_past_min" }

local carry, passed_bound = wide.carry, wide.passed_bound

-- Applies a field's overflow policy. Returns the outcome and the value, or nil and the bound that
-- the policy refuses to pass.
local function keep_in_range(range, overflow, high, low)
  local bound, bound_high, bound_low = passed_bound(range, high, low)
  if not bound then
    return "applied", high, low
  elseif overflow == "sat" then
    return SATURATED[bound], bound_high, bound_low
  elseif overflow == "wrap" then
    return WRAPPED[bound], wide.wrap(range.width, range.signed, high, low)
  end
  return nil, bound
end

-- Makes each change `times` times over, in the loaded parts `main` and `slice`. Returns
--
--   effects      for each change, its part of the answer
--   met_a_bound  whether any change was saturated or wrapped
--
-- If a change cannot be made, it returns nil, a reason and the change's number. The reason is "min"
-- or "max" for a bound, or "damaged" if the stored value is out of range already.
return function(ranges, changes, times, main, slice)
  local placement = placement_of(main.shape)
  local slice_placement = slice and placement_of(slice.shape)
  local effects = {}
  local met_a_bound = false

  for number = 1, #changes / ITEMS_PER_CHANGE do
    local last = number * ITEMS_PER_CHANGE
    local is_set, by_high, by_low, overflow, range, position, slice_range, slice_position =
      unpack(changes, last - ITEMS_PER_CHANGE + 1, last)
    range, slice_range = ranges[range], slice and ranges[slice_range]

    local old_high, old_low = 0, 0
    if not is_set then
      old_high, old_low = placement.get(main, range, position)
      if passed_bound(range, old_high, old_low) then
        return nil, "damaged", number
      end
    end
    local outcome, high, low =
      keep_in_range(range, overflow, carry(old_high + by_high * times, old_low + by_low * times))
    if not outcome then
      local bound = high
      return nil, bound, number
    end
    placement.set(main, range, position, high, low)

    -- The slice moves by as much as the value did, and saturates.
    local slice_outcome = "applied"
    if slice_range then
      local slice_high, slice_low = slice_placement.get(slice, slice_range, slice_position)
      slice_high, slice_low = carry(slice_high + high - old_high, slice_low + low - old_low)
      slice_outcome, slice_high, slice_low =
        keep_in_range(slice_range, "sat", slice_high, slice_low)
      slice_placement.set(slice, slice_range, slice_position, slice_high, slice_low)
    end

    local is_slice_saturated = slice_outcome ~= "applied"
    met_a_bound = met_a_bound or is_slice_saturated or outcome ~= "applied"
    effects[number] = answer.effect(outcome, is_slice_saturated, high, low)
  end
  return { effects = effects, met_a_bound = met_a_bound }
end
