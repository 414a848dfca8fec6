#!lua
-- Applies updates to records of one layout, in order. Each applies whole, or not at all.
--
-- A step is a run of equal updates to one record. A plan says what they do, and steps share plans.
--
-- KEYS   for each step: its record, then those of its slice, actors, short lists, marker, links and
--        viewers that its plan has. Actors that are named only to renew their expiry may be KEYS[1]
--        again, if there are none. Then the receipts, if there is a `delivery`. Last, if there are
--        `entries`, any lists for the floors and the journal
-- ARGV   written by src/records/store/protocol. All but `fast fetch` are MessagePack values, and
--        one that does not apply is empty:
--        steps        plan, times, first key, and place in a shared key, for each
--        plans        one map of ranges, plans and actors, for records/apply
--        fast fetch   how the fast path reads: "HMGET" from buckets; "MGET" if every plan is fast
--                     and no record has two steps; or else "GET"
--        today        its first moment and that of the next day, for lib/clock
--        entries      for each step, the name of its entry in the journal, or nil
--        delivery     for records/receipts, if the steps are shares that go to parents
--        then for each plan, its cell and its slice's cell, for records/fast_increment/
--        last, if there are `entries`, the lists for records/floors
-- Reply  {"wrong_day", Unix milliseconds} if nothing was tried; or for each step, one of
--        an image, if the fast path applied the step: a string's before it, or an entry's after it
--        {"applied" | "unchanged" | "overflow" | "unexpected", details}, from records/answer
--        {"one_by_one", answers}     the run met a bound, so each update has an answer of its own
--        {"replayed", word, details} the answer that an earlier request with this marker got
--        {"mismatch"}                the marker is another request's
--        {"outside_retention"}       there is no marker, and the day is not kept
--        {"stale"}                   a key holds another version, or is damaged
--        {"damaged"}                 the record is damaged, in keys of this version
--        {"skipped"}                 an earlier step on this key was stale
--        {"delivered"} | {"late"}    from records/receipts
--
-- records/fence comes first, with its own keys, argument and reply.

local ITEMS_PER_STEP = 4
local FIRST_FAST_CELL = 7
local NONE = ""

local fenced = require("records/fence").pass()
if fenced then
  return fenced
end

local keys = KEYS
local arguments = ARGV
local unpack_items = cmsgpack.unpack

local steps = { unpack_items(arguments[1]) }
local packed_plans = arguments[2]
local fast_fetch = arguments[3]
local today = arguments[4]
local entry_names = arguments[5] ~= NONE and { unpack_items(arguments[5]) }

if today ~= NONE then
  local refusal = require("lib/clock").refuse_other_day(unpack_items(today))
  if refusal then
    return refusal
  end
end

local increment
if fast_fetch == "HMGET" then
  increment = require("records/fast_increment/packed")
else
  increment = require("records/fast_increment/keyed")
end
local prefetched = fast_fetch == "MGET" and redis.call("MGET", unpack(keys))

-- The general path is set up only when a step needs it, since that costs as much as several
-- increments.
local apply_general

-- The fast path's entries share one command: names and values in turn, and how many of those.
local entries, entries_length = entry_names and {}, 0

local packed_lists = entry_names and arguments[#arguments] or NONE
local is_below_floors =
  packed_lists ~= NONE and require("records/floors")({ unpack_items(packed_lists) })

local receipts = arguments[6] ~= NONE
  and require("records/receipts")(keys, entry_names, unpack_items(arguments[6]))

local replies, is_stale = {}, {}
local step = 0
for start = 1, #steps, ITEMS_PER_STEP do
  local plan_number = steps[start]
  local times = steps[start + 1]
  local first_key = steps[start + 2]
  local place = steps[start + 3]
  local key = keys[first_key]
  local cell_position = FIRST_FAST_CELL + 2 * (plan_number - 1)
  local cell, slice_cell = arguments[cell_position], arguments[cell_position + 1]

  step = step + 1
  local entry_name = entry_names and entry_names[step]

  local refusal = receipts and receipts.refusal(step)
  local reply = refusal or is_stale[key] and { "skipped" }
  if not reply and cell ~= NONE then
    local value, slice_value
    slice_cell = slice_cell ~= NONE and slice_cell
    reply, value, slice_value =
      increment(cell, slice_cell, times, keys, first_key, place, prefetched)
    if value and is_below_floors and is_below_floors(plan_number, value, slice_value) then
      entry_name = nil
    end
    if reply and entry_name then
      entries[entries_length + 1] = entry_name
      entries[entries_length + 2] = value and struct.pack(">dd", value, slice_value or 0) or NONE
      entries_length = entries_length + 2
    end
  end
  if not reply then
    -- An error in the general path would end the script, and leave the writes so far in place.
    if entries_length > 0 then
      redis.call("HSET", keys[#keys], unpack(entries, 1, entries_length))
      entries_length = 0
    end
    apply_general = apply_general or require("records/general")(packed_plans)
    reply = apply_general(step, plan_number, times, keys, first_key, place, entry_name)
    if reply[1] == "stale" then
      is_stale[key] = true
    end
  end
  if receipts and not refusal and type(reply) == "table" and reply[1] ~= "applied" then
    receipts.give_back(step)
  end
  replies[step] = reply
end
if entries_length > 0 then
  redis.call("HSET", keys[#keys], unpack(entries, 1, entries_length))
end
return replies
