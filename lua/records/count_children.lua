#!lua
-- Adds to some parents' counts of children, once for each batch.
--
-- KEYS   the counts of each parent; the batch's receipts
-- ARGV   a MessagePack list of (id, amount); the Unix milliseconds until which the call is in time
-- Reply  the keys that are damaged, and were left as they are | nil, if the call is late
--
-- records/fence comes first, with its own keys, argument and reply.

local decimal = require("lib/decimal")

local fenced = require("records/fence").pass()
if fenced then
  return fenced
end

local changes = cmsgpack.unpack(ARGV[1])

local names = {}
for step, change in ipairs(changes) do
  names[step] = "c:" .. change[1]
end
local receipts = require("records/receipts")(KEYS, false, #KEYS, tonumber(ARGV[2]), names)

-- After a move of the children's layout, a loss can come before its gain.
local function add(key, id, amount)
  local count = tonumber(redis.pcall("HGET", key, id) or 0)
  if count and count + amount ~= 0 then
    redis.call("HSET", key, id, decimal(count + amount))
  elseif count then
    redis.call("HDEL", key, id)
  end
  return count
end

local damaged_keys = {}
for step, change in ipairs(changes) do
  local refusal = receipts.refusal(step)
  if refusal and refusal[1] == "late" then
    return nil
  elseif not refusal and not add(KEYS[step], unpack(change)) then
    table.insert(damaged_keys, KEYS[step])
  end
end
return damaged_keys
