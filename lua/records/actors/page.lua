#!lua flags=no-writes
-- Reads some of a record's actors: first any plain fields of formats 1 and 2, and then the chunks.
--
-- KEYS   as for records/actors/read
-- ARGV   the record's id; the number of the first chunk; and for lib/hash_scan, the cursor, the
--        server that gave it, and about how many actors to read
-- Reply  {plain fields and values, chunks, the next chunk's number or nil at the end, the next
--        cursor, this server, how many chunks the list's own Hash has} | nil, if a key is damaged

local actor_list = require("records/actors/list")

-- An actor whose id is a number of seven digits takes this much.
local ITEM_BYTES = 6
local NO_FIELD = ""

local list = actor_list.of_keys(KEYS, ARGV[1])
local number, wanted = tonumber(ARGV[2]), tonumber(ARGV[5])

local count = actor_list.open(list.key, NO_FIELD)
if not count then
  return nil
end

local plain = {}
local chunk_fields = count > 1 and count + 1 or count
if number == 0 and list.key and redis.call("HLEN", list.key) > chunk_fields then
  local page = require("lib/hash_scan")(list.key, unpack(ARGV, 3))
  for position = 1, #page.fields, 2 do
    if not page.fields[position]:find("^\t") then
      table.insert(plain, page.fields[position])
      table.insert(plain, page.fields[position + 1])
    end
  end
  if page.cursor ~= "0" then
    return { plain, {}, 0, page.cursor, page.server, count }
  end
end

local chunks, bytes = {}, 0
if count == 0 and list.shared_key then
  local chunk = redis.pcall("HGET", list.shared_key, list.id)
  if type(chunk) == "table" then
    return nil
  end
  chunks[1] = chunk or nil
end
while number < count and bytes < wanted * ITEM_BYTES do
  local chunk = redis.call("HGET", list.key, actor_list.chunk_field(number))
  if not chunk then
    return nil
  end
  table.insert(chunks, chunk)
  number, bytes = number + 1, bytes + ITEM_BYTES + #chunk
end
return { plain, chunks, number < count and number, 0, "", count }
