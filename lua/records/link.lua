#!lua
-- Gives a record another link, and moves its total and its slices to the new parents.
--
-- KEYS   the key of the total; the links; the marker, if there is `idempotency`; the slices; the
--        journal
-- ARGV   one MessagePack map, written by src/records/store/links.rs:
--        shape        that of the total, in the latest version
--        place, id    the record's place in a shared key, and its field among the links
--        idempotency  for lib/marker
--        days         the label of each slice, for records/shares
--        fence_turn   what a writer has to know of, if the parents came with a later version
--        then the link that the record is taken to have, and its new one. An empty one is none
-- Reply  {"linked", link} | {"replayed", "linked", link} | {"mismatch"}
--        | {"other", link}  the record has this link instead
--        | {"stale"}        the total is of another version, or is damaged
--        | {"damaged"}
--
-- records/fence comes first, with its own keys, argument and reply.

local fence = require("records/fence")
local marker = require("lib/marker")
local placement_of = require("records/placement")
local shares = require("records/shares")

local NONE = ""

local fenced, fence_key = fence.pass()
if fenced then
  return fenced
end

local arguments = cmsgpack.unpack(ARGV[1])
local expected, new = ARGV[2], ARGV[3]
local idempotency = arguments.idempotency
local key, links_key, journal_key = KEYS[1], KEYS[2], KEYS[#KEYS]
local marker_key = idempotency and KEYS[3]
local slice_keys = { unpack(KEYS, idempotency and 4 or 3, #KEYS - 1) }
local placement = placement_of(arguments.shape)

local remembered = idempotency and marker.recall(marker_key, idempotency)
if remembered then
  return remembered
end
local from = shares.link(links_key, arguments.id)
if from == nil then
  return { "damaged" }
elseif (from or NONE) ~= expected then
  return { "other", from or NONE }
end

if new ~= expected then
  -- An instance that does not know of these parents could create the record without telling them.
  if arguments.fence_turn and fence_key then
    fence.raise(fence_key, arguments.fence_turn, 0)
  end
  local total, is_damaged = placement.load(key, arguments.shape, arguments.place)
  if not total then
    return { is_damaged and "damaged" or "stale" }
  end
  local to = new ~= NONE and new
  local share = shares.open(journal_key, arguments.id, from, to)
  if total.exists then
    local image = placement.image(total)
    shares.note(share, shares.TOTAL, image, image)
  end
  shares.note_slices(share, arguments.days, placement, slice_keys, arguments.place, true)
  shares.save(share)
  if to then
    redis.call("HSET", links_key, arguments.id, to)
  else
    redis.call("HDEL", links_key, arguments.id)
  end
end

local reply = { "linked", new }
if idempotency then
  marker.remember(marker_key, idempotency, reply)
end
return reply
