#!lua
-- Writes copies into a layout's next placement, unless another `migrate` has taken over.
--
-- KEYS   one for each command; then what records/fence takes
-- ARGV   what records/fence takes; a MessagePack list of shapes; then for each command, how many
--        words it has, and those words without the key. If its name is empty, it stores a total or
--        a slice, and has the number of a shape, the record's place, and a body or nothing to
--        delete it
-- Reply  "put" | the refusal of records/fence

local placement_of = require("records/placement")

local refusal = require("records/fence").pass()
if refusal then
  return refusal
end

local shapes = cmsgpack.unpack(ARGV[1])

local function put_part(key, shape_number, place, body)
  local shape = shapes[tonumber(shape_number)]
  local placement = placement_of(shape)
  local part = placement.load(key, shape, shape.records and tonumber(place) or place)
  assert(part, "a key of the new placement is damaged")
  if body then
    placement.save_body(part, body)
    if shape.expires_at and not part.exists then
      redis.call("EXPIREAT", key, shape.expires_at)
    end
  elseif part.exists then
    placement.delete(part)
  end
end

local start = 2
for _, key in ipairs(KEYS) do
  local name, last = ARGV[start + 1], start + ARGV[start]
  if name == "" then
    put_part(key, unpack(ARGV, start + 2, last))
  else
    redis.call(name, key, unpack(ARGV, start + 2, last))
  end
  start = last + 1
end
return "put"
