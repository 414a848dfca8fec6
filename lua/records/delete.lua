#!lua flags=allow-oom
-- Deletes one record with all that is its own. It frees memory, so it runs on a full Redis.
--
-- KEYS   the key of the total; the marker, if there is `idempotency`; the counts of children, if
--        `childless`; the short lists, if `has_short_lists`; the actors; the viewers; the slices;
--        the links, if there is a `link`; the journal, if there is `journal`
-- ARGV   one MessagePack map:
--        id           the record's field in an annex
--        shapes       one for each known version
--        place        the record's place in a shared key
--        idempotency  for lib/marker
--        force        whether to delete a key of no known version
--        spare_total  whether to leave the total as it is
--        viewer_keys  how many of those there are
--        childless    whether it has to stay while it has children
--        link         if the record can have one: whether it `is_spared`
--        journal      the entries' names: `total`, and for each slice, `days` and then `suffix`
-- Reply  {"deleted"} | {"replayed", "deleted", ""} | {"mismatch"} | {"has_children", count}
--        | {"damaged"}  its count of children cannot be read
--        | {"stale"}  the key is of no known version, which may have slices that are not named
--
-- records/fence comes first, with its own keys, argument and reply.

local marker = require("lib/marker")
local placement_of = require("records/placement")

local fenced = require("records/fence").pass()
if fenced then
  return fenced
end

local arguments = cmsgpack.unpack(ARGV[1])
local id, idempotency = arguments.id, arguments.idempotency
local key = KEYS[1]
local marker_key = idempotency and KEYS[2]
local children_position = idempotency and 3 or 2
local lists_position = children_position + (arguments.childless and 1 or 0)
local actors_position = lists_position + (arguments.has_short_lists and 1 or 0)
local last_viewer_key = actors_position + arguments.viewer_keys
local journal, link = arguments.journal, arguments.link
local journal_key, links_key = KEYS[#KEYS], KEYS[#KEYS - 1]
local last_slice_key = #KEYS - (journal and 1 or 0) - (link and 1 or 0)
local slice_keys = { unpack(KEYS, last_viewer_key + 1, last_slice_key) }
local placement = placement_of(arguments.shapes[1])
local shares = link and require("records/shares")
local from = link and shares.link(links_key, id)
local share = from and shares.open(journal_key, id, from, link.is_spared and from)

local function add_entry(name)
  if journal then
    redis.call("HSET", journal_key, name, "")
  end
end

local function delete_slices()
  if not journal then
    placement.delete_slices(slice_keys, arguments.place)
    return
  elseif share then
    shares.note_slices(share, journal.days, placement, slice_keys, arguments.place, false)
    shares.save(share)
  end
  for position, slice_key in ipairs(slice_keys) do
    if placement.delete_slices({ slice_key }, arguments.place) > 0 then
      add_entry(journal.days[position] .. journal.suffix)
    end
  end
end

-- Returns false if the total has to stay.
local function delete_total()
  local is_damaged_alone = false
  for _, shape in ipairs(arguments.shapes) do
    local total, is_damaged = placement.load(key, shape, arguments.place)
    if total then
      if total.exists then
        if share then
          shares.note(share, shares.TOTAL, placement.image(total), false)
        end
        add_entry(journal and journal.total)
        placement.delete(total)
      end
      return true
    end
    is_damaged_alone = is_damaged_alone or is_damaged
  end
  if not arguments.force then
    return false
  end
  add_entry(journal and journal.total)
  return placement.delete_unreadable(key, arguments.place, is_damaged_alone)
end

local remembered = idempotency and marker.recall(marker_key, idempotency)
if remembered then
  return remembered
end
local children = arguments.childless and redis.pcall("HGET", KEYS[children_position], id) or 0
if not tonumber(children) then
  return { "damaged" }
elseif tonumber(children) > 0 then
  return { "has_children", children }
elseif not arguments.spare_total and not delete_total() then
  return { "stale" }
end
redis.call("UNLINK", unpack(KEYS, actors_position, last_viewer_key))
if arguments.has_short_lists then
  redis.pcall("HDEL", KEYS[lists_position], id)
end
delete_slices()
if from and not link.is_spared then
  redis.call("HDEL", links_key, id)
end

local reply = { "deleted" }
if idempotency then
  marker.remember(marker_key, idempotency, reply)
end
return reply
