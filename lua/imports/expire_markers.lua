#!lua flags=allow-oom
-- Gives an import's idempotency markers some seconds more to live. With 0, they go at once.
--
-- KEYS   the markers; then what records/fence takes
-- ARGV   what records/fence takes; the seconds
-- Reply  "expiring" | the refusal of records/fence

local fenced = require("records/fence").pass()
if fenced then
  return fenced
end

for _, key in ipairs(KEYS) do
  redis.call("EXPIRE", key, ARGV[1])
end
return "expiring"
