-- Writes the answer to an update, as {word, details}.
--
-- Markers store the details, so their bytes can never change. docs/reference/storage.md describes
-- them, and src/records/store/protocol/answer.rs reads them.

local answer = {}

local OUTCOME_CODES = {
  applied = { slice_exact = "a", slice_saturated = "A" },
  saturated_at_max = { slice_exact = "s", slice_saturated = "S" },
  saturated_at_min = { slice_exact = "f", slice_saturated = "F" },
  wrapped_past_max = { slice_exact = "w", slice_saturated = "W" },
  wrapped_past_min = { slice_exact = "u", slice_saturated = "U" },
}

-- All details open with the record as it was before the update.
local function found(image, existed)
  if existed then
    return "1" .. image
  end
  return "0" .. image
end

local function list_position(position)
  return struct.pack(">I2", position - 1)
end

-- What one change came to, with its new value.
function answer.effect(outcome, is_slice_saturated, high, low)
  local codes = OUTCOME_CODES[outcome]
  local code = is_slice_saturated and codes.slice_saturated or codes.slice_exact
  return struct.pack(">c1i4I4", code, high, low)
end

-- For the effect of a change that added nothing, since its actor had been counted.
function answer.repeated(effect)
  return "r" .. effect:sub(2)
end

-- For the effect of taking back another value of a choice. It follows those of the update.
function answer.replaced(element, effect)
  return struct.pack(">I4", element) .. effect
end

-- `effects` is a list, with an item for each change.
function answer.applied(image, existed, effects)
  return { "applied", found(image, existed) .. table.concat(effects) }
end

function answer.unchanged(image, existed)
  return { "unchanged", found(image, existed) }
end

-- The change at `position` would have passed `bound`, which is "min" or "max".
function answer.overflow(image, existed, position, bound)
  return { "overflow", found(image, existed) .. list_position(position) .. bound }
end

-- The expectation at `position` does not hold.
function answer.unexpected(image, existed, position)
  return { "unexpected", found(image, existed) .. list_position(position) }
end

return answer
