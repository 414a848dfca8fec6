#!lua flags=no-writes
-- Reads one actor's memberships in a record.
--
-- KEYS   the shared Hash of short lists, if the layout has those; the record's own Hash of actors
-- ARGV   the record's id, the actor, and their name in a chunk
-- Reply  their marks | nil, if a key is damaged

local actor_list = require("records/actors/list")

local found = actor_list.find(actor_list.of_keys(KEYS, ARGV[1]), ARGV[2], ARGV[3])
return found and found.marks
