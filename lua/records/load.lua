#!lua
-- Stores totals and slices whose values the caller has encoded.
--
-- KEYS   the key of each; then the journal, if there are `entry_names`
-- ARGV   one MessagePack map, written by src/records/store/loader.rs; then the body of each
--        shapes         those of the keys
--        shape_numbers  for each key, which shape it has
--        places         for each key, the record's place in it
--        may_replace    for each key, whether the body is right for a record that exists already
--        entry_names    for each key, the name of its entry in the journal
--        today          for lib/clock, if the layout has days
-- Reply  {"wrong_day", Unix milliseconds} if nothing was tried; or for each key, 1 if the body was
--        stored, and 0 if it may not replace, or the key is of another version or damaged

local clock = require("lib/clock")
local placement_of = require("records/placement")

local arguments = cmsgpack.unpack(ARGV[1])

local today = arguments.today
local refusal = today and clock.refuse_other_day(today.from, today.to)
if refusal then
  return refusal
end

local replies = {}
for position, shape_number in ipairs(arguments.shape_numbers) do
  local key = KEYS[position]
  local shape = arguments.shapes[shape_number]
  local placement = placement_of(shape)
  local part = placement.load(key, shape, arguments.places[position])
  replies[position] = 0
  if part and (arguments.may_replace[position] or not part.exists) then
    if arguments.entry_names then
      redis.call("HSET", KEYS[#KEYS], arguments.entry_names[position], "")
    end
    placement.save_body(part, ARGV[position + 1])
    if shape.expires_at and not part.exists then
      redis.call("EXPIREAT", key, shape.expires_at)
    end
    replies[position] = 1
  end
end
return replies
