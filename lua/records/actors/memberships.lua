-- The elements in which one actor is counted, in the order in which they joined.
--
-- They are a string of marks, each of control characters. src/layouts/actor_list.rs has the form.

local memberships = {}

local MARK = "[\4-\15]*[\16-\31]"
local FIRST_LEADING, LEADING_BASE = 4, 12
local FIRST_FINAL, FINAL_BASE = 16, 16
local INDEX_SPAN = 2 ^ 16

-- `element` has its field's number in the high 16 bits, and its index in the low.
local function mark_of(element)
  local index = element % INDEX_SPAN
  local number = index * INDEX_SPAN + (element - index) / INDEX_SPAN
  local mark = string.char(FIRST_FINAL + number % FINAL_BASE)
  number = math.floor(number / FINAL_BASE)
  while number > 0 do
    mark = string.char(FIRST_LEADING + number % LEADING_BASE) .. mark
    number = math.floor(number / LEADING_BASE)
  end
  return mark
end

-- Returns the marks without `element`, which are the same ones if they lacked it.
function memberships.without(marks, element)
  return marks == "" and marks or (marks:gsub(MARK, { [mark_of(element)] = "" }))
end

-- Returns the marks with `element`, which are the same ones if they had it.
function memberships.with(marks, element)
  return memberships.without(marks, element) == marks and marks .. mark_of(element) or marks
end

return memberships
