#!lua
-- Judges independent hits, in order. Each is charged to every window of its id, or to none.
--
-- KEYS   each step's limiter
-- ARGV   one MessagePack map: policies, and steps, which are (policy, cost, times) for each run of
--        equal hits. A cost of 0 only looks.
-- Reply  for each step, limiter.report with "admitted", "deferred", "blocked" or "never", or else
--        "foreign ". The charged hits are the first of the run; the verdict is for the rest.
--
-- uses: clock ring limiter

local call = cmsgpack.unpack(ARGV[1])
local policies, steps, now = call.policies, call.steps, now_ms()
local reports, taken = {}, 0

for at = 1, #steps, 3 do
  local policy, cost, times = policies[steps[at]], steps[at + 1], steps[at + 2]
  local report, windows = "foreign "
  windows, taken = limiter.open(policy, taken, now)
  if windows then
    local verdict, wait, charged, looking = "admitted", 0, 0, cost == 0
    if looking then
      cost, times = 1, 1
    end
    local fitting = limiter.fitting(windows, cost, times, now)
    if fitting > 0 and not looking then
      charged = fitting
      limiter.charge(windows, cost * charged)
    end
    if fitting < times then
      verdict, wait = limiter.refuse(windows, policy, cost, not looking, now)
    end
    report = limiter.report(windows, verdict, charged, wait, now)
  end
  reports[#reports + 1] = report
end
return reports
