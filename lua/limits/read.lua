#!lua flags=no-writes
-- Reads every window of one id.
--
-- KEYS   the limiter, as snapshot.lua describes
-- ARGV   its policy, in MessagePack
-- Reply  {"state", ...}, as `limiter.describe` describes | a refusal of `limiter.open`

local limiter = require("limits/limiter")
local snapshot = require("limits/snapshot")(KEYS)

local policy = cmsgpack.unpack(ARGV[1])

local state, refusal = limiter.open(policy, snapshot, 1)
return refusal or limiter.describe(state)
