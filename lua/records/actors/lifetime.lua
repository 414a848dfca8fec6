-- How long a record with `ttl_seconds` is given to live, which depends on its actors.

local decimal = require("lib/decimal")

local lifetime = {}

-- Redis takes a millisecond or two to free a Hash of this many fields, and serves nobody meanwhile.
local MANY_FIELDS = 5000

-- A record with many actors is given this much longer than its `ttl_seconds`. In that time
-- records/expire removes it without holding Redis up.
lifetime.GRACE_SECONDS = 1

function lifetime.has_many_actors(key)
  local count = redis.pcall("HLEN", key)
  return type(count) == "number" and count >= MANY_FIELDS
end

-- In seconds, as text. `key` is that of the actors, and may be false.
function lifetime.of(key, ttl_seconds)
  local has_grace = key and lifetime.has_many_actors(key)
  return decimal(has_grace and ttl_seconds + lifetime.GRACE_SECONDS or ttl_seconds)
end

return lifetime
