#!lua flags=no-writes
-- Reads a page of a Hash: a bucket, or a record's actors.
--
-- A cursor means nothing to another server process, so after a failover or a slot's move, the Hash
-- is read from its start again.
--
-- KEYS   the Hash
-- ARGV   the cursor, which starts at 0; the server that gave it; and about how many fields to read
-- Reply  {a bucket's header or nil, the next cursor or 0, this server, {field, value...}}, where
--        the header may come among the fields too

local HEADER = ""
local START = "0"
local UNKNOWN_SERVER = ""

local key = KEYS[1]
local cursor = ARGV[1]
local cursor_server = ARGV[2]
local count = ARGV[3]

local function this_server()
  local info = redis.pcall("INFO", "server")
  return type(info) == "string" and info:match("run_id:(%x%x%x%x%x%x%x%x)") or UNKNOWN_SERVER
end

if cursor ~= START and cursor_server ~= this_server() then
  cursor = START
end
local page = redis.pcall("HSCAN", key, cursor, "COUNT", count)
if page.err then
  return page
end
local next_cursor, fields = unpack(page)
local server = next_cursor == START and UNKNOWN_SERVER or this_server()
return { redis.call("HGET", key, HEADER), next_cursor, server, fields }
