#!lua flags=no-writes
-- Reads a page of a Hash: a bucket, or another that records share.
--
-- KEYS   the Hash
-- ARGV   for lib/hash_scan: the cursor, the server that gave it, and about how many fields to read
-- Reply  {a bucket's header or nil, the next cursor or 0, this server, {field, value...}}, where
--        the header may come among the fields too

local scan = require("lib/hash_scan")

local HEADER = ""

local key = KEYS[1]

local header = redis.pcall("HGET", key, HEADER)
if type(header) == "table" then
  return header
end
local page = scan(key, unpack(ARGV))
return { header, page.cursor, page.server, page.fields }
