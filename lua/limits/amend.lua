#!lua flags=allow-oom
-- Replaces an id's plan or its override, and leaves the other. A damaged key is replaced whole.
--
-- KEYS   the id's terms, as terms.lua describes
-- ARGV   one MessagePack map, with one of these. It is removed if its map is empty
--        plan      {tier, date}
--        override  {limits, ms}
-- Reply  {"done"}

local clock = require("lib/clock")
local terms = require("limits/terms")

local key = KEYS[1]
local call = cmsgpack.unpack(ARGV[1])
local now = clock.now_ms()

local value = redis.pcall("GET", key)
local old = type(value) == "string" and terms.decode(value, now) or {}

local plan = call.plan or old
local override = call.override
  or { limits = old.limits, ms = old.limits and terms.override_ms(old, key, now) }

terms.save(key, (plan.tier or plan.date) and plan, override.limits and override, now)
return { "done" }
