#!lua flags=no-writes
-- Reads every window of one id.
--
-- KEYS   the limiter
-- ARGV   its policy, in MessagePack
-- Reply  limiter.describe, or nil if a key is not ours
--
-- uses: clock ring limiter

local windows = limiter.open(cmsgpack.unpack(ARGV[1]), 0, now_ms())
return windows and limiter.describe(windows)
