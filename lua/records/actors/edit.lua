#!lua
-- Changes which actors some records have. No value moves. An actor who has a plain field of format
-- 1 or 2 gets a place in a chunk instead.
--
-- KEYS   for each record: its own Hash of actors, and then the shared one if there is `has_shared`,
--        or its total if there is `ttl_seconds`
-- ARGV   one MessagePack map, written by src/records/store/actors/edits.rs:
--        records  for each, its id and a list of edits
--        An edit is (actor, name, whether they first leave all, elements to leave, and to join)
-- Reply  for each record, 1, or 0 if a key is damaged
--
-- records/fence comes first, with its own keys, argument and reply.

local actor_list = require("records/actors/list")
local decimal = require("lib/decimal")
local lifetime = require("records/actors/lifetime")
local memberships = require("records/actors/memberships")

local NO_SUCH_KEY = -2

local fenced = require("records/fence").pass()
if fenced then
  return fenced
end

local arguments = cmsgpack.unpack(ARGV[1])
local ttl_seconds = arguments.ttl_seconds
local keys_per_record = #KEYS / #arguments.records

-- Returns whether the actor could be read.
local function edit(list, actor, name, leaves_all, left, joined)
  local found = actor_list.find(list, actor, name)
  if not found then
    return false
  end
  local marks = leaves_all and "" or found.marks
  for _, element in ipairs(left) do
    marks = memberships.without(marks, element)
  end
  for _, element in ipairs(joined) do
    marks = memberships.with(marks, element)
  end
  if marks ~= found.marks or found.plain_field then
    actor_list.save(list, found, marks)
  end
  return true
end

-- Actors that outlived their record could not be counted in the next record of that id.
local function set_expiry(actors_key, total_key, had_many)
  local expires_at = redis.call("PEXPIRETIME", total_key)
  if expires_at > 0 then
    if not had_many and lifetime.has_many_actors(actors_key) then
      expires_at = expires_at + lifetime.GRACE_SECONDS * 1000
      redis.call("PEXPIREAT", total_key, decimal(expires_at))
    end
    redis.call("PEXPIREAT", actors_key, decimal(expires_at))
  elseif expires_at == NO_SUCH_KEY then
    redis.call("EXPIRE", actors_key, lifetime.of(actors_key, ttl_seconds), "NX")
  end
end

local replies = {}
for number, record in ipairs(arguments.records) do
  local key, other_key = unpack(KEYS, (number - 1) * keys_per_record + 1, number * keys_per_record)
  local list = { key = key, shared_key = arguments.has_shared and other_key, id = record[1] }
  local had_many = ttl_seconds and lifetime.has_many_actors(key)
  replies[number] = 1
  for _, arguments_of_edit in ipairs(record[2]) do
    if not edit(list, unpack(arguments_of_edit)) then
      replies[number] = 0
    end
  end
  if ttl_seconds then
    set_expiry(key, other_key, had_many)
  end
end
return replies
