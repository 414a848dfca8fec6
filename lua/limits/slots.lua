-- Counts the open reservations of one limiter, as if they were a window.
-- open_reservations.lua writes them.

local decimal = require("lib/decimal")

local slots = {}

function slots.new(name, now)
  return { kind = slots, name = name, now = now, seconds = 0, bucket = 0, takes_one = true }
end

local function after_now(window)
  return "(" .. decimal(window.now)
end

-- Returns false if the key is of another type.
function slots.load(window, key)
  window.key = key
  window.used = redis.pcall("ZCOUNT", key, after_now(window), "+inf")
  return type(window.used) == "number"
end

-- A cost takes no slot, and gives none back.
function slots.charge() end
function slots.refund()
  return {}
end

-- The milliseconds until `count` reservations have expired, or 0 if fewer are open.
function slots.wait_ms(window, count)
  local first = after_now(window)
  local found = redis.call(
    "ZRANGE", window.key, first, "+inf", "BYSCORE", "LIMIT", decimal(count - 1), 1, "WITHSCORES"
  )
  return found[2] and found[2] - window.now or 0
end

function slots.buckets()
  return {}
end

return slots
