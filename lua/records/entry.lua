-- A packed record's total or slice, as its bucket holds it. src/layouts/entry.rs has the form.
--
-- Decoded, it is a table from column to value, in which a zero may be absent.

local entry = {}

local LOW_SPAN = 2 ^ 32
-- A double holds every integer of a smaller magnitude.
local EXACT_MAX = 2 ^ 53
local WIDE_FORMAT = ">i4I4"
local WIDE_BYTES = 8
local NOTHING_LEFT = -1
local SHORT_BYTES_MAX = 256
-- In MessagePack, this begins a list whose length follows in two bytes.
local LIST_16_MARKER = 0xDC

-- Locals are faster to reach than globals.
local pack = cmsgpack.pack
local pairs = pairs
local type = type
local unpack_one = cmsgpack.unpack_one

local function is_value(value)
  if type(value) == "number" then
    return value % 1 == 0 and value < EXACT_MAX and value > -EXACT_MAX
  end
  return type(value) == "string" and #value == WIDE_BYTES
end

-- A long list has narrow fields, and so few different values. Each of those is checked once.
local function is_sound_list(values, length)
  local is_checked = {}
  for column = 1, length do
    local value = values[column]
    if not is_checked[value] then
      if not is_value(value) then
        return false
      end
      is_checked[value] = true
    end
  end
  return true
end

-- Returns nil if `bytes` are no entry of a version that has this many columns.
function entry.decode(bytes, columns)
  local is_parsed, rest, values = pcall(unpack_one, bytes)
  if not is_parsed or rest ~= NOTHING_LEFT or type(values) ~= "table" then
    return nil
  end
  if #bytes > SHORT_BYTES_MAX and bytes:byte() == LIST_16_MARKER then
    local length = struct.unpack(">I2", bytes, 2)
    return length <= columns and is_sound_list(values, length) and values or nil
  end
  for column, value in pairs(values) do
    local is_column = type(column) == "number" and column % 1 == 0 and column >= 1
    if not is_column or column > columns or not is_value(value) then
      return nil
    end
  end
  return values
end

-- Returns the shorter form. It adds zeros to `values`, or removes them.
function entry.encode(values)
  local count, last = 0, 0
  for column, value in pairs(values) do
    if value == 0 then
      values[column] = nil
    else
      count = count + 1
      if column > last then
        last = column
      end
    end
  end
  if count < last and last <= 2 * count then
    for column = 1, last do
      values[column] = values[column] or 0
    end
  end
  return pack(values)
end

-- Returns a column's value as the two halves of lib/wide.
function entry.get(values, column)
  local value = values[column] or 0
  if type(value) == "string" then
    local high, low = struct.unpack(WIDE_FORMAT, value)
    return high, low
  end
  local low = value % LOW_SPAN
  return (value - low) / LOW_SPAN, low
end

function entry.set(values, column, high, low)
  local value = high * LOW_SPAN + low
  if value >= EXACT_MAX or value <= -EXACT_MAX then
    value = struct.pack(WIDE_FORMAT, high, low)
  end
  values[column] = value
end

return entry
