-- The one place where a script learns the time. Call it once: TIME moves while a script runs.
local function now_ms()
  local time = redis.call("TIME")
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
