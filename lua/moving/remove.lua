#!lua flags=allow-oom
-- Removes keys that a move has left, unless another `migrate` has taken over.
--
-- KEYS   the keys; then, like ARGV, what records/fence takes
-- Reply  how many there were | the refusal of records/fence

return require("records/fence").pass() or redis.call("UNLINK", unpack(KEYS))
