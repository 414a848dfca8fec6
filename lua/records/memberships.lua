-- Who has acted on a record: a Hash from actor to entries of four bytes, each naming one element.

local decimal = require("lib/decimal")

local memberships = {}

local ENTRY_BYTES = 4
-- Redis takes a millisecond or two to free this many actors, and serves nobody meanwhile.
local MANY_ACTORS = 5000

-- A record with many actors is given this much longer than its `ttl_seconds`. In that time
-- records/expire removes it without holding Redis up.
memberships.GRACE_SECONDS = 1

function memberships.has_many(key)
  local count = redis.pcall("HLEN", key)
  return type(count) == "number" and count >= MANY_ACTORS
end

-- The seconds that a record with these actors is given to live, as text. `key` may be false.
function memberships.lifetime(key, ttl_seconds)
  local has_grace = key and memberships.has_many(key)
  return decimal(has_grace and ttl_seconds + memberships.GRACE_SECONDS or ttl_seconds)
end

-- Returns the actor's entries, or nil if the key holds something that tallybit did not write.
function memberships.load(key, actor)
  local entries = redis.pcall("HGET", key, actor) or ""
  if type(entries) == "string" and #entries % ENTRY_BYTES == 0 then
    return entries
  end
end

local function find(entries, element)
  for position = 1, #entries, ENTRY_BYTES do
    if struct.unpack(">I4", entries, position) == element then
      return position
    end
  end
end

-- Returns the entries with `element`, which are the same ones if they had it.
function memberships.with(entries, element)
  if find(entries, element) then
    return entries
  end
  return entries .. struct.pack(">I4", element)
end

-- Returns the entries without `element`, which are the same ones if they lacked it.
function memberships.without(entries, element)
  local position = find(entries, element)
  if not position then
    return entries
  end
  return entries:sub(1, position - 1) .. entries:sub(position + ENTRY_BYTES)
end

function memberships.save(key, actor, entries)
  if entries == "" then
    redis.call("HDEL", key, actor)
  else
    redis.call("HSET", key, actor, entries)
  end
end

return memberships
