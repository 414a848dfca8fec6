-- Notes in the journal what a record has to add to its parents.
--
-- A share is the entry for one total or slice of a record that has parents. It has two sides: the
-- record's link and the part's image as the parents last heard of them, and as they are now. A
-- later change replaces only the second side. So a hot record has one entry, and a parent that is
-- on both sides gets only the difference.

local shares = {}

local NOTHING = ""
local LENGTH_FORMAT = ">I4"
local LENGTH_BYTES = 4
local LINK_LENGTH_FORMAT = ">I2"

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

local function side(link, image)
  return link and struct.pack(LINK_LENGTH_FORMAT, #link) .. link .. image or NOTHING
end

-- Notes that a part has gone from one link and image to another. `name` is that of its ordinary
-- entry. A link is false if the record has none, or the part is gone.
function shares.note(journal_key, name, from, before, to, after)
  local field = name .. "\n"
  local noted = redis.call("HGET", journal_key, field)
  if noted then
    noted = noted:sub(1, LENGTH_BYTES + struct.unpack(LENGTH_FORMAT, noted))
  else
    local first = side(from, before)
    noted = struct.pack(LENGTH_FORMAT, #first) .. first
  end
  redis.call("HSET", journal_key, field, noted .. side(to, after))
end

-- Notes a change of link for each slice that a record has in `keys`. `names` is {days, suffix}.
function shares.move_slices(journal_key, names, placement, keys, place, from, to)
  for position, key in ipairs(keys) do
    local image = placement.slice_image(key, place)
    if image then
      shares.note(journal_key, names.days[position] .. names.suffix, from, image, to, image)
    end
  end
end

return shares
