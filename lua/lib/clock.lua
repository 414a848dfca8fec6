-- The one place where a script learns the time.

-- Returns Unix milliseconds. Call it once in a script, because TIME moves while a script runs.
local function now_ms()
  local time = redis.call("TIME")
  local seconds = time[1]
  local microseconds = time[2]
  return seconds * 1000 + math.floor(microseconds / 1000)
end

-- Takes the span of the day that the caller took it to be. Returns the reply that refuses the call
-- if it is another day, and otherwise nil. src/redis/today.rs reads it. A script that knows the
-- time already passes it.
local function refuse_other_day(from, to, now)
  now = now or now_ms()
  if now < from or now >= to then
    return { "wrong_day", now }
  end
end

return { now_ms = now_ms, refuse_other_day = refuse_other_day }
