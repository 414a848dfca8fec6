#!lua
-- Stores one id's periods again, so that they are kept for as long as its policy now says.
--
-- KEYS   the limiter, as snapshot.lua describes
-- ARGV   its policy, in MessagePack
-- Reply  {"done"} | a refusal of `limiter.open`

local limiter = require("limits/limiter")
local snapshot = require("limits/snapshot")(KEYS)

local state, refusal = limiter.open(cmsgpack.unpack(ARGV[1]), snapshot, 1)
if refusal then
  return refusal
end
for _, window in ipairs(state.windows) do
  if window.kind.save then
    window.kind.save(window)
  end
end
return { "done" }
