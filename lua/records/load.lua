#!lua
-- Stores totals and slices whose values the caller has encoded.
--
-- KEYS   the key of each; with `has_links`, the links of each; with `entry_names`, the journal
-- ARGV   one MessagePack map, written by src/records/store/loader.rs; then the body of each
--        shapes         those of the keys
--        shape_numbers  for each key, which shape it has
--        places         for each key, the record's place in it
--        may_replace    for each key, whether the body is right for a record that exists already
--        entry_names    for each key, the name of its entry in the journal
--        has_links      whether the records can have parents
--        today          for lib/clock, if the layout has days
-- Reply  {"wrong_day", Unix milliseconds} if nothing was tried; or for each key, 1 if the body was
--        stored, and 0 if it may not replace, or the key is of another version or damaged
--
-- records/fence comes first, with its own keys, argument and reply.

local clock = require("lib/clock")
local placement_of = require("records/placement")

local fenced = require("records/fence").pass()
if fenced then
  return fenced
end

local arguments = cmsgpack.unpack(ARGV[1])

local today = arguments.today
local refusal = today and clock.refuse_other_day(today.from, today.to)
if refusal then
  return refusal
end

local FINGERPRINT_BYTES = 4

-- Returns false if the record's links are damaged.
local function add_to_journal(position, placement, part, body)
  local journal_key, name = KEYS[#KEYS], arguments.entry_names[position]
  local shares = arguments.has_links and require("records/shares")
  local id, label, link = nil, nil, false
  if shares then
    id, label = shares.labels(name)
    link = shares.link(KEYS[#arguments.places + position], id)
  end
  if link then
    local share, image = shares.open(journal_key, id, link, link), placement.image(part)
    shares.note(share, label, image, image:sub(1, FINGERPRINT_BYTES) .. body)
    shares.save(share)
  elseif link == false then
    redis.call("HSET", journal_key, name, "")
  end
  return link ~= nil
end

local replies = {}
for position, shape_number in ipairs(arguments.shape_numbers) do
  local key = KEYS[position]
  local shape = arguments.shapes[shape_number]
  local placement = placement_of(shape)
  local part = placement.load(key, shape, arguments.places[position])
  local body = ARGV[position + 1]
  local may_store = part and (arguments.may_replace[position] or not part.exists)
  replies[position] = 0
  if may_store and (not arguments.entry_names or add_to_journal(position, placement, part, body))
  then
    placement.save_body(part, body)
    if shape.expires_at and not part.exists then
      redis.call("EXPIREAT", key, shape.expires_at)
    end
    replies[position] = 1
  end
end
return replies
