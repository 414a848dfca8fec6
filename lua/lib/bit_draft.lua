-- Reads and changes packed integers in a string, laid out as lib/bits reads them.
--
-- Changes wait in memory, as 32-bit words, until `finish` gives the bytes to store. For a write of
-- many values, a command or even a `struct.unpack` for each would take several times as long.
--
-- A draft is any table whose `image` is the string. Values are the two halves of lib/wide, and a
-- `range` has their `width`, and whether they are `signed`.

local bit_draft = {}

local WORD_BITS = 32
local WORD_BYTES = 4
local WORD_FORMAT = ">I4"
local LOW_SPAN = 2 ^ 32

-- Forgets any changes, and begins with this image.
function bit_draft.start(draft, image)
  draft.image = image
  draft.words = {} -- Those that have been read, by their index from 0.
  draft.first_word, draft.last_word = math.huge, -1
  return draft
end

local function load_word(draft, index)
  if index < draft.first_word then
    draft.first_word = index
  end
  if index > draft.last_word then
    draft.last_word = index
  end
  local start = index * WORD_BYTES
  local bytes = draft.image
  if start + WORD_BYTES > #bytes then
    bytes = bytes .. "\0\0\0"
  end
  local word = struct.unpack(WORD_FORMAT, bytes, start + 1)
  draft.words[index] = word
  return word
end

-- Returns the unsigned number in `width` bits, 32 at most. If `value` is given, its low bits take
-- their place.
local function exchange(draft, offset, width, value)
  local bits_before = offset % WORD_BITS
  local bits_after = WORD_BITS - bits_before - width
  if bits_after < 0 then
    local rest_span = 2 ^ -bits_after
    local rest = value and value % rest_span
    local first = exchange(draft, offset, width + bits_after, value and (value - rest) / rest_span)
    return first * rest_span + exchange(draft, offset + width + bits_after, -bits_after, rest)
  end
  local index = (offset - bits_before) / WORD_BITS
  local word = draft.words[index] or load_word(draft, index)
  local unit, span = 2 ^ bits_after, 2 ^ width
  local old = (word - word % unit) / unit % span
  if value then
    draft.words[index] = word + (value % span - old) * unit
  end
  return old
end

function bit_draft.get(draft, range, offset)
  local width = range.width
  if width > WORD_BITS then
    local high_width = width - WORD_BITS
    local high = exchange(draft, offset, high_width)
    if range.signed and high * 2 >= 2 ^ high_width then
      high = high - 2 ^ high_width
    end
    return high, exchange(draft, offset + high_width, WORD_BITS)
  end
  local low = exchange(draft, offset, width)
  if range.signed and low * 2 >= 2 ^ width then
    return -1, low - 2 ^ width + LOW_SPAN
  end
  return 0, low
end

function bit_draft.set(draft, range, offset, high, low)
  local width = range.width
  if width > WORD_BITS then
    exchange(draft, offset, width - WORD_BITS, high)
    offset, width = offset + width - WORD_BITS, WORD_BITS
  end
  exchange(draft, offset, width, low)
end

-- Returns the offset of the first byte that may have changed, and the bytes from there to the last.
-- Returns nil if there are none.
function bit_draft.finish(draft)
  if draft.last_word < 0 then
    return nil
  end
  local pieces = {}
  local start = draft.first_word * WORD_BYTES
  local copied = start
  for index = draft.first_word, draft.last_word do
    local word = draft.words[index]
    if word then
      local position = index * WORD_BYTES
      if copied < position then
        pieces[#pieces + 1] = draft.image:sub(copied + 1, position)
      end
      pieces[#pieces + 1] = struct.pack(WORD_FORMAT, word)
      copied = position + WORD_BYTES
    end
  end
  return start, table.concat(pieces):sub(1, #draft.image - start)
end

-- Returns the image with its changes.
function bit_draft.new_image(draft)
  local offset, bytes = bit_draft.finish(draft)
  if not offset then
    return draft.image
  end
  return draft.image:sub(1, offset) .. bytes .. draft.image:sub(offset + #bytes + 1)
end

return bit_draft
