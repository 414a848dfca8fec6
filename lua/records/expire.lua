#!lua flags=allow-oom
-- Removes a record with many actors, once its `ttl_seconds` are over and only its grace is left.
-- UNLINK frees the actors in the background, which by default Redis's own expiry does not.
--
-- KEYS   the key of the record's total, and its actors
-- Reply  when to ask again, in Unix milliseconds | nil, if there is no need

local lifetime = require("records/actors/lifetime")

local total_key = KEYS[1]
local actors_key = KEYS[2]

local grace_ms = lifetime.GRACE_SECONDS * 1000
local expires_at = redis.call("PEXPIRETIME", actors_key)
if expires_at < 0 or not lifetime.has_many_actors(actors_key) then
  return nil
elseif redis.call("PTTL", actors_key) > grace_ms then
  return expires_at - grace_ms
end
-- The total goes only if it is about to expire by itself.
local total_ms = redis.call("PTTL", total_key)
if total_ms >= 0 and total_ms <= grace_ms then
  redis.call("UNLINK", total_key)
end
redis.call("UNLINK", actors_key)
return nil
