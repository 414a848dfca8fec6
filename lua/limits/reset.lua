#!lua flags=allow-oom
-- Forgets an id's hits, its open reservations and any block. Its finished periods and its terms
-- stay. A window that cannot be read is removed.
--
-- KEYS   the limiter, as snapshot.lua describes; then its other keys to remove
--        (in a moving slot, KEYS[1] again for each that does not exist)
-- ARGV   its policy, in MessagePack
-- Reply  {"done"} | {"wrong_day", Unix milliseconds} | {"needs_every_date"}  nothing is written

local limiter = require("limits/limiter")
local snapshot = require("limits/snapshot")(KEYS)

local policy = cmsgpack.unpack(ARGV[1])

local refusal = limiter.refuse_other_day(policy, snapshot)
if refusal then
  return refusal
end

local state = limiter.new(policy, snapshot)
state.first_dated_key = limiter.first_dated_key(policy, 1)
local removed, periods = {}, {}

for index, window in ipairs(state.windows) do
  local key = KEYS[index]
  local is_loaded = false
  if window.kind.reset then
    is_loaded, refusal = window.kind.load(window, key, redis.pcall("GET", key), state)
  end
  if refusal then
    return refusal
  elseif is_loaded then
    periods[#periods + 1] = window
  else
    removed[#removed + 1] = key
  end
end
for position = state.first_dated_key or policy.key_count + 1, #KEYS do
  if KEYS[position] ~= KEYS[1] then
    removed[#removed + 1] = KEYS[position]
  end
end

for _, window in ipairs(periods) do
  window.kind.reset(window)
end
if #removed > 0 then
  redis.call("UNLINK", unpack(removed))
end
return { "done" }
