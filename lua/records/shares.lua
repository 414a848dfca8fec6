-- Notes in the journal what a record has to add to its parents.
--
-- Such a record has one entry, its share: a MessagePack list of its link as the parents last heard
-- of it, its link now, and then for each part that has changed, a label and the same two images. A
-- later change replaces only the second of each pair. So the entry of a hot record does not grow,
-- and a parent that is in both links gets only the difference.

local shares = {}

-- For a link that is missing, and for the image of a part that is gone or has lost its link.
local NOTHING = ""
local FIRST_PART = 3
local ITEMS_PER_PART = 3
local NO_POSITIONS = {}

shares.TOTAL = "t"

-- Returns the record's link, or false if it has none. Returns nil if the key is of another type.
function shares.link(links_key, id)
  local link = redis.pcall("HGET", links_key, id)
  if type(link) ~= "table" then
    return link
  end
end

-- Takes the name of a write's entry. Returns the record's id, and the labels of the part that the
-- write changes and of the slice that moves along with it.
function shares.labels(entry_name)
  local kind, day, id = entry_name:match("^(.)(%d*):[^:]*:(.*)$")
  local slice_label = "s" .. day
  return id, kind == shares.TOTAL and kind or slice_label, slice_label
end

-- Starts to note a change in which the record goes from one link to another, or to the same.
-- Either may be false.
function shares.open(journal_key, id, from, to)
  local name = "p:*:" .. id
  local stored = redis.call("HGET", journal_key, name)
  local items, positions = { from or NOTHING, NOTHING }, NO_POSITIONS
  if stored then
    items, positions = cmsgpack.unpack(stored), {}
    for position = FIRST_PART, #items, ITEMS_PER_PART do
      positions[items[position]] = position
    end
  end
  items[2] = to or NOTHING
  return { key = journal_key, name = name, items = items, at = positions, from = from, to = to }
end

-- `after` is false if the part is gone.
function shares.note(share, label, before, after)
  local items = share.items
  local position = share.at[label]
  if not position then
    position = #items + 1
    -- What a record gained after it had lost its link was never part of its former parents.
    local has_lost_link = not share.from and items[1] ~= NOTHING
    items[position], items[position + 1] = label, has_lost_link and NOTHING or before
  end
  items[position + 2] = share.to and after or NOTHING
end

-- Notes each slice that a record has in `keys`, as staying or as gone.
function shares.note_slices(share, labels, placement, keys, place, do_stay)
  for position, key in ipairs(keys) do
    local image = placement.slice_image(key, place)
    if image then
      shares.note(share, labels[position], image, do_stay and image)
    end
  end
end

-- A change of the link alone counts too, since a parent knows how many children it has.
function shares.save(share)
  if share.items[FIRST_PART] or share.from ~= share.to then
    redis.call("HSET", share.key, share.name, cmsgpack.pack(share.items))
  end
end

return shares
