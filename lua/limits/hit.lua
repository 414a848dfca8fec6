#!lua
-- Decides independent hits under one policy, in order. Each is charged to every window of its id,
-- or to none. Hits of one id with the same cost form a run, and are decided together.
--
-- KEYS   each limiter once, as snapshot.lua describes
-- ARGV   each is MessagePack values:
--        the policy, as one map
--        if it has one window, which slides for up to 31 days:
--          its milliseconds and limit, and whether it blocks
--        for each run: its limiter's first key, the cost of one hit, and how many hits it has.
--          A limiter's runs come together. A cost of 0 asks about 1, and writes nothing
--        only if it has periods: the first moment of the day that they are for, and of the next
-- Reply  {"wrong_day", Unix milliseconds} if nothing was tried; or for each run, one of
--        an integer, if fast_hit.lua admitted the whole run
--        {"admitted" | "deferred" | "blocked" | "never", ...}, as `limiter.report` describes
--        a refusal of `limiter.load`

local ITEMS_PER_RUN = 3

local fast_hit = require("limits/fast_hit")
local snapshot = require("limits/snapshot")(KEYS)

local packed_policy = ARGV[1]
local window_ms, limit, can_block = cmsgpack.unpack(ARGV[2])
local runs = { cmsgpack.unpack(ARGV[3]) }

local keys, values, now = snapshot.keys, snapshot.values, snapshot.now

if ARGV[4] then
  local from, to = cmsgpack.unpack(ARGV[4])
  local refusal = require("lib/clock").refuse_other_day(from, to, now)
  if refusal then
    return refusal
  end
end

-- Most calls never leave the fast path, so the general one is set up only when one does.
local decide_run

local replies = {}
for start = 1, #runs, ITEMS_PER_RUN do
  local first_key = runs[start]
  local cost = runs[start + 1]
  local hit_count = runs[start + 2]

  local reply
  if window_ms and cost > 0 then
    -- The snapshot does not show a run what an earlier one has charged.
    local is_only_run = runs[start - ITEMS_PER_RUN] ~= first_key
      and runs[start + ITEMS_PER_RUN] ~= first_key
    local terms = values[first_key + 1]
    local block = can_block and values[first_key + 2]
    if is_only_run and not terms and not block then
      reply = fast_hit(keys[first_key], values[first_key], cost * hit_count, now, window_ms, limit)
    end
  end
  if not reply then
    decide_run = decide_run or require("limits/general")(packed_policy, snapshot)
    reply = decide_run(first_key, cost, hit_count)
  end
  replies[#replies + 1] = reply
end
return replies
