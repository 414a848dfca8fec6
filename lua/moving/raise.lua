#!lua flags=allow-oom
-- Raises one slot's fence. It runs on a full Redis, so that a move that has failed can be undone.
--
-- KEYS   the fence; the slot's changes to copy
-- ARGV   the turn, and for how many milliseconds writers are to wait for it
-- Reply  1 if there are changes to copy, or else 0

require("records/fence").raise(KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]))
return redis.call("EXISTS", KEYS[2])
