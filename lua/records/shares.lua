-- Notes in the journal what a record has to add to its parents.
--
-- A share is one total or slice of a record, under one link. Its entry has the part's image as the
-- parents last heard of it, and as it is now. An empty image stands for zeros. Later changes replace
-- only the second image, so a hot record has one entry, and the difference is always what is owed.

local shares = {}

local NOTHING = ""
local LENGTH_FORMAT = ">I4"
local LENGTH_BYTES = 4

-- Returns the record's link, or false if it has none. Returns nil if the key is of another type.
function shares.link(links_key, id)
  local link = redis.pcall("HGET", links_key, id)
  if type(link) ~= "table" then
    return link
  end
end

-- Takes the name of a write's entry. Returns the record's id, and the names of the entries for the
-- part that the write changes and for the slice that moves along with it.
function shares.names(entry_name)
  local kind, day, id = entry_name:match("^(.)(%d*):[^:]*:(.*)$")
  local slice_name = "s" .. day .. ":*:" .. id
  return id, kind == "t" and "t:*:" .. id or slice_name, slice_name
end

-- `name` is that of the part's entry, without the link.
function shares.note(journal_key, name, link, before, after)
  local field = name .. "\n" .. link
  local noted = redis.call("HGET", journal_key, field)
  if noted then
    noted = noted:sub(1, LENGTH_BYTES + struct.unpack(LENGTH_FORMAT, noted))
  else
    noted = struct.pack(LENGTH_FORMAT, #before) .. before
  end
  redis.call("HSET", journal_key, field, noted .. after)
end

-- Takes a part from the parents of the link `from`, and gives it to those of `to`. Either may be
-- false.
function shares.move(journal_key, name, image, from, to)
  if from then
    shares.note(journal_key, name, from, image, NOTHING)
  end
  if to then
    shares.note(journal_key, name, to, NOTHING, image)
  end
end

-- The same for each slice that a record has in `keys`. `names` is {days, suffix}.
function shares.move_slices(journal_key, names, placement, keys, place, from, to)
  for position, key in ipairs(keys) do
    local image = placement.slice_image(key, place)
    if image then
      shares.move(journal_key, names.days[position] .. names.suffix, image, from, to)
    end
  end
end

return shares
