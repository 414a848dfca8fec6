-- Reads a Hash page by page, over several calls.
--
-- A cursor means nothing to another server process, so after a failover or a slot's move, the Hash
-- is read from its start again.

local START = "0"
local UNKNOWN_SERVER = ""

local function this_server()
  local info = redis.pcall("INFO", "server")
  return type(info) == "string" and info:match("run_id:(%x%x%x%x%x%x%x%x)") or UNKNOWN_SERVER
end

-- Takes a cursor, which starts at 0, the server that gave it, and about how many fields to read.
-- Returns {cursor, server, fields}. The cursor is 0 at the end, and `fields` is a list of names and
-- values in turn.
return function(key, cursor, cursor_server, count)
  if cursor ~= START and cursor_server ~= this_server() then
    cursor = START
  end
  local next_cursor, fields = unpack(redis.call("HSCAN", key, cursor, "COUNT", count))
  local server = next_cursor == START and UNKNOWN_SERVER or this_server()
  return { cursor = next_cursor, server = server, fields = fields }
end
