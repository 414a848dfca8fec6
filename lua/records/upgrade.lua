#!lua
-- Repacks one total, slice or page as the latest version of its layout.
--
-- KEYS   the key
-- ARGV   one MessagePack map, written by src/records/store/upgrader.rs:
--        latest  the key's shape in the latest version
--        older   {shape, moves} for each earlier version
--        A move is {from, from_width, signed, count, to, width}, and they come in order of `to`.
-- Reply  {word, the fingerprint found or 0}, where the word is "upgraded", "current" (also for a
--        key that does not exist), "unknown" or "malformed"

local BitWriter = require("lib/bit_writer")
local bit_draft = require("lib/bit_draft")
local bits = require("lib/bits")
local placement_of = require("records/placement")

local FINGERPRINT_BYTES = 4

local key = KEYS[1]
local arguments = cmsgpack.unpack(ARGV[1])
local latest = arguments.latest

local function find_older(fingerprint)
  for _, version in ipairs(arguments.older) do
    if version.shape.fingerprint == fingerprint then
      return version
    end
  end
end

local function copy(writer, old, from, length)
  for offset = from, from + length - 1, 32 do
    local width = math.min(from + length - offset, 32)
    writer:append(bits.unsigned(old.image, offset, width), width)
  end
end

local function resize(writer, old, from, move)
  local range = { width = move.from_width, signed = move.signed }
  for index = 0, move.count - 1 do
    local high, low = bit_draft.get(old, range, from + index * move.from_width)
    if move.width > 32 then
      writer:append(high, move.width - 32)
    end
    writer:append(low, math.min(move.width, 32))
  end
end

local function repack_record(writer, old, version, index)
  local from = (version.shape.header_bytes + index * version.shape.bytes) * 8
  local to = index * latest.bytes * 8
  for _, move in ipairs(version.moves) do
    writer:pad_to(to + move.to)
    if move.width == move.from_width then
      copy(writer, old, from + move.from, move.count * move.width)
    else
      resize(writer, old, from + move.from, move)
    end
  end
end

local function repack(image, version)
  local old = bit_draft.start({}, image)
  local placement = placement_of(latest)
  local writer = BitWriter.new()
  for index = 0, latest.records - 1 do
    -- A record that does not exist is all zeros, which the padding supplies.
    if placement.holds(image, index) then
      repack_record(writer, old, version, index)
    end
  end
  writer:pad_to(latest.records * latest.bytes * 8)
  local rest_of_header = image:sub(FINGERPRINT_BYTES + 1, latest.header_bytes)
  return struct.pack(">I4", latest.fingerprint) .. rest_of_header .. writer:finish()
end

local old = redis.pcall("GET", key)
if not old then
  return { "current", 0 }
elseif type(old) ~= "string" or #old < FINGERPRINT_BYTES then
  return { "malformed", 0 }
end

local fingerprint = struct.unpack(">I4", old)
if fingerprint == latest.fingerprint then
  if #old ~= latest.key_bytes then
    return { "malformed", fingerprint }
  end
  return { "current", fingerprint }
end

local version = find_older(fingerprint)
if not version then
  return { "unknown", fingerprint }
elseif #old ~= version.shape.key_bytes then
  return { "malformed", fingerprint }
end

redis.call("SET", key, repack(old, version), "KEEPTTL")
if latest.expires_at then
  redis.call("EXPIREAT", key, latest.expires_at)
end
return { "upgraded", fingerprint }
