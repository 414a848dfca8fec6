-- The time, and the value of every key of a call. One MGET costs far less than a GET for each.
--
-- A limiter is one id under one policy. In KEYS it takes `policy.key_count` places, in this order:
--
--   a key for each window   described in ring_format.lua, period.lua or slots.lua
--   its terms               described in terms.lua
--   its block               the Unix milliseconds when it ends; only if the policy has `block_ms`
--   format 2's months       31 keys, for period.lua; only if the policy has `every_date`
--
-- In a moving slot, KEYS[1] stands in for terms or a month of format 2 that does not exist.
--
-- A snapshot does not see the script's own writes, so no limiter may appear twice in a call.
--
-- src/limits/store/arguments.rs writes a policy, as a map of:
--
--   spans, limits  lists with an entry for each window. A span is a sliding window's seconds,
--                  a map for period.lua, or "concurrent"
--   tier           the one that the request names. `limits` are then that tier's
--   tiers          otherwise, the limits of each tier by its name, for an id that has a plan
--   every_date     whether the call has all that a billing month may need
--   fixed_charges  whether a charge leaves a sliding window when its unit of time ends
--   today          if it has periods: the day that they were worked out for
--   block_ms, shadow, is_alternative, key_count

local clock = require("lib/clock")

-- In `values`, a key that is absent or is not a string has `false`.
return function(keys)
  return { now = clock.now_ms(), keys = keys, values = redis.call("MGET", unpack(keys)) }
end
