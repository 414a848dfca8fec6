-- Tells whether an actor has been counted in a field with `once`, and remembers them.
--
-- The viewers of one period are in Hashes that expire: the first few in one, and the rest spread
-- over several, so that none grows large. src/records/store/viewers.rs writes the arguments, and
-- names two keys for each period: the first Hash, and the other one that this actor can be in.

local clock = require("lib/clock")
local decimal = require("lib/decimal")

local viewers = {}

-- Redis keeps a Hash compact up to this many fields, or more.
local FIRST_VIEWERS = 128
local KEYS_PER_PERIOD = 2
-- A span of seconds is cut into periods, whose keys take turns. One is idle while it expires.
local TURNS = 3

-- Returns what was stored for the actor in the keys at `position`, or false. It may be an error.
local function find(keys, position, name)
  return redis.pcall("HGET", keys[position], name) or redis.pcall("HGET", keys[position + 1], name)
end

-- Returns the actor's visit to one field: {position, value, expires_at}, where `position` is that
-- of the period's keys. Returns false for a repeat, and nil if a key is damaged.
local function visit(field, keys, first_key, name)
  local found = { position = first_key, value = "", expires_at = field.expires_at }
  local span = field.span_ms
  if span then
    local now = clock.now_ms()
    local period, elapsed = math.floor(now / span), now % span
    local last = find(keys, first_key + (period - 1) % TURNS * KEYS_PER_PERIOD, name)
    if last and not tonumber(last) then
      return nil
    elseif last and elapsed < tonumber(last) then
      return false
    end
    found.position = first_key + period % TURNS * KEYS_PER_PERIOD
    found.value, found.expires_at = decimal(elapsed), (period + 2) * span
  end
  local stored = find(keys, found.position, name)
  if type(stored) ~= "table" then
    return not stored and found
  end
end

-- Returns {repeats, visits}: the numbers of the changes that must not count, and what `remember`
-- takes. Returns nil if a key is damaged.
function viewers.look_up(viewer, keys, first_key)
  local name = struct.pack(">I4I4", viewer.hash_high, viewer.hash_low)
  local seen = { repeats = {}, visits = {} }
  for _, field in ipairs(viewer.fields) do
    local found = visit(field, keys, first_key, name)
    if found then
      found.name, found.delay_ms = name, field.delay_ms
      table.insert(seen.visits, found)
    elseif found == nil then
      return nil
    else
      for _, number in ipairs(field.changes) do
        table.insert(seen.repeats, number)
      end
    end
    first_key = first_key + (field.span_ms and TURNS or 1) * KEYS_PER_PERIOD
  end
  return seen
end

function viewers.remember(visits, keys)
  for _, found in ipairs(visits) do
    local key, expires_at = keys[found.position], found.expires_at
    if redis.call("HLEN", key) >= FIRST_VIEWERS then
      -- The keys expire one after another, since Redis serves nobody while it frees one.
      key, expires_at = keys[found.position + 1], expires_at + found.delay_ms
    end
    redis.call("HSET", key, found.name, found.value)
    redis.call("PEXPIREAT", key, decimal(expires_at))
  end
end

return viewers
