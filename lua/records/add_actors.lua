#!lua
-- Makes actors members of one record, beside those that it has. An actor leaves the other values of
-- a choice. No value moves.
--
-- KEYS   the key of the record's total, and its actors
-- ARGV   one MessagePack map: memberships, a list of (actor, element); ttl_seconds; and rivals,
--        which has the other values of each element's choice
-- Reply  "added" | "malformed" if the key of actors, or some actor's entry, is damaged

local decimal = require("lib/decimal")
local memberships = require("records/memberships")

local NO_SUCH_KEY = -2

local key = KEYS[1]
local actors_key = KEYS[2]
local arguments = cmsgpack.unpack(ARGV[1])

local had_many = arguments.ttl_seconds and memberships.has_many(actors_key)
local reply = "added"
local has_written = false
for _, membership in ipairs(arguments.memberships) do
  local actor, element = unpack(membership)
  local before = memberships.load(actors_key, actor)
  local after = before and memberships.with(before, element)
  for _, rival in ipairs(before and arguments.rivals[element] or {}) do
    after = memberships.without(after, rival)
  end
  if not before then
    reply = "malformed"
  elseif after ~= before then
    memberships.save(actors_key, actor, after)
    has_written = true
  end
end

-- Actors that outlived their record could not be counted in the next record of that id.
if has_written and arguments.ttl_seconds then
  local expires_at = redis.call("PEXPIRETIME", key)
  if expires_at > 0 then
    if not had_many and memberships.has_many(actors_key) then
      expires_at = expires_at + memberships.GRACE_SECONDS * 1000
      redis.call("PEXPIREAT", key, decimal(expires_at))
    end
    redis.call("PEXPIREAT", actors_key, decimal(expires_at))
  elseif expires_at == NO_SUCH_KEY then
    redis.call("EXPIRE", actors_key, memberships.lifetime(actors_key, arguments.ttl_seconds))
  end
end
return reply
