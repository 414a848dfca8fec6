-- Finds and stores one actor in a record's list. docs/reference/storage.md describes the keys.
--
-- A short list is one chunk, in a Hash that records share. A longer one has a Hash of its own, and
-- grows by linear hashing: whenever a chunk gets too long, the next in turn is split. An actor only
-- ever moves to the last chunk, so whoever reads them in order misses nobody.
--
-- A `list` is {key, shared_key, id}. Without `shared_key`, every list has its own Hash.

local decimal = require("lib/decimal")
local memberships = require("records/actors/memberships")

local actor_list = {}

-- The field that says how many chunks there are, once there are several. It also begins their
-- names.
local COUNT = "\t"
local FIRST_CHUNK = COUNT .. "0"
-- A longer value makes Redis store its whole Hash several times larger.
local SHORT_BYTES_MAX = 64
local CHUNK_BYTES_MAX = 384
-- Stays in the shared Hash for a list that has left it, so that a scan of those finds every list.
local ELSEWHERE = ""
local ITEM = "([\1-\3][^\1-\31]*)([\4-\31]*)"
local PLAIN_ELEMENT_BYTES = 4

function actor_list.chunk_field(number)
  return COUNT .. decimal(number)
end

-- The number of the chunk that has this name, among `count` chunks.
local function chunk_number(name, count)
  local span = 2 ^ select(2, math.frexp(count))
  local number = tonumber(redis.sha1hex(name):sub(1, 8), 16) % span
  return number < count and number or number - span / 2
end

-- Returns how many chunks the list's own Hash has, the first of them, and the value of the field
-- `plain`. Returns nil if the key is damaged.
function actor_list.open(key, plain)
  local found = key and redis.pcall("HMGET", key, COUNT, FIRST_CHUNK, plain) or {}
  local count, first = found[1], found[2]
  if found.err or (count and not count:find("^[1-9]%d*$")) then
    return nil
  end
  return tonumber(count) or (first and 1 or 0), first, found[3]
end

-- Returns where the actor's item starts, and the marks in it.
local function find_item(chunk, name)
  local start, finish = chunk:find(name, 1, true)
  while start do
    local marks = chunk:match("^[\4-\31]+", finish + 1)
    if marks then
      return start, marks
    end
    start, finish = chunk:find(name, finish + 1, true)
  end
  return #chunk + 1, ""
end

-- Returns what `save` takes, which has the actor's `marks`. Returns nil if a key is damaged.
-- Formats 1 and 2 have a plain field for each actor, which counts too.
function actor_list.find(list, actor, name)
  local count, chunk, plain = actor_list.open(list.key, actor)
  if not count or (plain and #plain % PLAIN_ELEMENT_BYTES ~= 0) then
    return nil
  end
  local field = FIRST_CHUNK
  if count > 1 then
    field = actor_list.chunk_field(chunk_number(name, count))
    chunk = redis.call("HGET", list.key, field)
  elseif count == 0 and list.shared_key then
    field, chunk = false, redis.pcall("HGET", list.shared_key, list.id)
  end
  chunk = chunk or ""
  if type(chunk) ~= "string" or chunk:find("^[^\1-\3]") then
    return nil
  end

  local start, stored = find_item(chunk, name)
  local marks = stored
  for position = 1, plain and #plain or 0, PLAIN_ELEMENT_BYTES do
    marks = memberships.with(marks, (struct.unpack(">I4", plain, position)))
  end
  return {
    marks = marks,
    name = name,
    plain_field = plain and actor,
    count = count,
    field = field,
    chunk = chunk,
    start = start,
    length = stored == "" and 0 or #name + #stored,
  }
end

local function split(key, count)
  local source = count - 2 ^ (select(2, math.frexp(count)) - 1)
  local source_field, staying, leaving = actor_list.chunk_field(source), {}, {}
  for name, marks in (redis.call("HGET", key, source_field) or ""):gmatch(ITEM) do
    table.insert(chunk_number(name, count + 1) == source and staying or leaving, name .. marks)
  end
  redis.call(
    "HSET", key, COUNT, decimal(count + 1),
    source_field, table.concat(staying), actor_list.chunk_field(count), table.concat(leaving)
  )
end

local function save_short(list, chunk)
  if chunk == "" then
    redis.call("HDEL", list.shared_key, list.id)
  elseif #chunk <= SHORT_BYTES_MAX then
    redis.call("HSET", list.shared_key, list.id, chunk)
  else
    redis.call("HSET", list.shared_key, list.id, ELSEWHERE)
    redis.call("HSET", list.key, FIRST_CHUNK, chunk)
  end
end

local function save_own(list, found, chunk)
  if chunk == "" and found.count <= 1 then
    redis.call("HDEL", list.key, FIRST_CHUNK)
    if list.shared_key then
      redis.pcall("HDEL", list.shared_key, list.id)
    end
    return
  end
  redis.call("HSET", list.key, found.field, chunk)
  if #chunk > CHUNK_BYTES_MAX and found.length == 0 then
    split(list.key, math.max(found.count, 1))
  end
end

-- Gives the actor that was `found` these marks. With none, they leave the list.
function actor_list.save(list, found, marks)
  local item = marks == "" and marks or found.name .. marks
  local old = found.chunk
  local chunk = old:sub(1, found.start - 1) .. item .. old:sub(found.start + found.length)
  if found.field then
    save_own(list, found, chunk)
  else
    save_short(list, chunk)
  end
  if found.plain_field then
    redis.call("HDEL", list.key, found.plain_field)
  end
end

-- For a script whose KEYS are any shared Hash and then the list's own. In a moving slot, an own
-- Hash that does not exist is named as the shared one again.
function actor_list.of_keys(keys, id)
  local shared_key = keys[2] and keys[1]
  return { key = keys[#keys] ~= shared_key and keys[#keys], shared_key = shared_key, id = id }
end

return actor_list
