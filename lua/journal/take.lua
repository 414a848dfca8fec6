#!lua flags=allow-oom
-- Removes a journal's batch once its effects are stored, and seals the next entries into a new one.
--
-- A write that comes after the seal makes a new entry, which the batch's removal leaves alone. A
-- journal has one batch at most, and gives it out until it is removed. So this is safe to repeat.
-- It runs on a full Redis, since the writes that it stands for have been accepted.
--
-- KEYS   the journal
-- ARGV   the name of the batch that is finished, or nothing
--        unless that is all: a name for the next batch, and the arguments of lib/hash_scan
-- Reply  nil, if no next batch was asked for
--        | {name, entries}                  a batch that someone has left unfinished
--        | {name, entries, cursor, server}  the new batch, which may have no entries
--        The entries are a MessagePack list of names and values in turn

local scan = require("lib/hash_scan")

-- The field that holds the batch: its name, and then its entries. No entry's name is empty.
local BATCH = ""
local NAME_BYTES = 16
-- `unpack` stops at 8,000 values, and a compact Hash comes whole however long it is.
local FIELDS_PER_COMMAND = 1000

local key = KEYS[1]
local finished_name = ARGV[1]
local next_name = ARGV[2]

local batch = redis.pcall("HGET", key, BATCH)
if type(batch) == "table" then
  return batch
elseif batch and batch:sub(1, NAME_BYTES) == finished_name then
  redis.call("HDEL", key, BATCH)
  batch = false
end
if not next_name then
  return nil
elseif batch then
  return { batch:sub(1, NAME_BYTES), batch:sub(NAME_BYTES + 1) }
end

local page = scan(key, unpack(ARGV, 3))
local entries = cmsgpack.pack(page.fields)
local names = {}
for position = 1, #page.fields / 2 do
  names[position] = page.fields[2 * position - 1]
end
if #names > 0 then
  redis.call("HSET", key, BATCH, next_name .. entries)
end
for first = 1, #names, FIELDS_PER_COMMAND do
  redis.call("HDEL", key, unpack(names, first, math.min(first + FIELDS_PER_COMMAND - 1, #names)))
end
return { next_name, entries, page.cursor, page.server }
