#!lua flags=allow-oom
-- Takes, renews or gives up a lease on a layout's work, and notes the result of that work.
--
-- A lease only spares others the same work. Nothing is wrong if two hold it at once.
--
-- KEYS   the layout's drain state
-- ARGV   the epoch in which the work began
--        the lease's field, its holder, and how long it lasts, in milliseconds. 0 gives it up
--        for finished work, a field and its value
-- Reply  1 if the caller has or had the lease; 0 if another has it, or the epoch is over

local clock = require("lib/clock")
local decimal = require("lib/decimal")

local FIRST_RESULT = 5

local key = KEYS[1]
local epoch, lease, holder = unpack(ARGV)
local duration = tonumber(ARGV[4])

if redis.call("HGET", key, "epoch") ~= epoch then
  return 0
elseif ARGV[FIRST_RESULT] then
  redis.call("HSET", key, unpack(ARGV, FIRST_RESULT))
end

local now = clock.now_ms()
local last_holder, from, to = (redis.call("HGET", key, lease) or ""):match("^(%x+) (%d+) (%d+)$")
-- A lease ends too if Redis's clock steps back.
if last_holder and last_holder ~= holder and now >= tonumber(from) and now < tonumber(to) then
  return 0
elseif duration == 0 then
  redis.call("HDEL", key, lease)
else
  redis.call("HSET", key, lease, holder .. " " .. decimal(now) .. " " .. decimal(now + duration))
end
return 1
