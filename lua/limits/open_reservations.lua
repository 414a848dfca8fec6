-- The open reservations of one limiter, and the charge that each of them could still give back.
--
-- They have two keys, which expire with the last of them:
--
--   names    a Sorted Set of their names, scored by the Unix milliseconds when each expires
--   charges  a Hash from name to a MessagePack map: for the end of each window's key, such as
--            "60" or "month15", {the bucket, the hits, how many the bucket had before them}

local decimal = require("lib/decimal")

-- Each new reservation clears away this many that have expired, so they cannot pile up.
local PRUNED_MAX = 32

local open_reservations = {}

-- The open reservations whose keys start at `first_key`, or nil if a key is of another type.
function open_reservations.load(snapshot, first_key)
  local open = {
    names_key = snapshot.keys[first_key],
    charges_key = snapshot.keys[first_key + 1],
    now = snapshot.now,
  }
  local open_count = redis.pcall("ZCARD", open.names_key)
  local charge_count = redis.pcall("HLEN", open.charges_key)
  if type(open_count) == "number" and type(charge_count) == "number" then
    open.is_empty = open_count == 0
    return open
  end
end

local function set_expiry(open)
  local last = redis.call("ZRANGE", open.names_key, -1, -1, "WITHSCORES")[2]
  if last then
    local expires = decimal(tonumber(last))
    redis.call("PEXPIREAT", open.names_key, expires)
    redis.call("PEXPIREAT", open.charges_key, expires)
  end
end

local function prune(open)
  local now = decimal(open.now)
  local names = redis.call("ZRANGE", open.names_key, "-inf", now, "BYSCORE", "LIMIT", 0, PRUNED_MAX)
  if #names > 0 then
    redis.call("ZREM", open.names_key, unpack(names))
    redis.call("HDEL", open.charges_key, unpack(names))
  end
end

-- Returns nil for a charge that a reset has removed, or that cannot be read.
local function decode(packed)
  local is_valid, charge = pcall(cmsgpack.unpack, packed or "")
  return is_valid and type(charge) == "table" and charge or nil
end

local function name_of(window)
  return window.key:match("[^:]+$")
end

-- Opens a reservation whose `cost` has just been charged to `windows`.
function open_reservations.add(open, name, expires, windows, cost)
  if not open.is_empty then
    prune(open)
  end
  local charge = {}
  for _, window in ipairs(windows) do
    -- A window of concurrent slots counts reservations, whatever their cost.
    if window.takes_one then
      window.used = window.used + 1
    else
      local earlier = window.kind.hits_in(window, window.bucket) - cost
      charge[name_of(window)] = { window.bucket, cost, earlier }
    end
  end
  redis.call("ZADD", open.names_key, decimal(expires), name)
  redis.call("HSET", open.charges_key, name, cmsgpack.pack(charge))
  set_expiry(open)
end

-- A reservation that a reset has closed stays closed.
function open_reservations.renew(open, name, expires)
  redis.call("ZADD", open.names_key, "XX", decimal(expires), name)
  set_expiry(open)
end

-- Closes a reservation that was charged `reserved`, and has each window count `cost` for it.
-- If you reserve 500 and settle for 200, the other 300 become available again. If the 500 have
-- already left the window, or a refund or a reset has taken them, there is nothing to give back.
function open_reservations.close(open, name, windows, reserved, cost)
  local charge = decode(redis.call("HGET", open.charges_key, name))
  for _, window in ipairs(windows) do
    local part = charge and charge[name_of(window)]
    -- A window that a reload has added was not charged.
    local charged = charge and not part and 0 or reserved
    if cost > charged then
      window.kind.charge(window, cost - charged)
    elseif part and part[2] > 0 and cost < charged then
      window.kind.refund(window, math.min(charged - cost, part[2]), part[1])
    end
  end
  redis.call("ZREM", open.names_key, name)
  redis.call("HDEL", open.charges_key, name)
  set_expiry(open)
end

-- Lowers one window's part of a charge by the hits that a refund has taken from it, and returns
-- whether there were any. A refund takes a bucket's newest hits. So if the bucket had 10 hits
-- before a charge of 5, and has 12 now, 2 of the charge are left.
local function deduct_from_part(part, window, taken_from)
  local bucket, hits, earlier = part[1], part[2], part[3]
  local taken = taken_from[bucket] or 0
  if taken == 0 then
    return false
  end
  local missing_from_charge = earlier + hits - window.kind.hits_in(window, bucket)
  part[2] = hits - math.max(math.min(missing_from_charge, taken, hits), 0)
  return part[2] < hits
end

-- Lowers the charges by what a refund has taken, so that it is not given back twice. `taken` has,
-- for each window, the hits by bucket.
function open_reservations.deduct_refund(open, windows, taken)
  local first = "(" .. decimal(open.now)
  for _, name in ipairs(redis.call("ZRANGE", open.names_key, first, "+inf", "BYSCORE")) do
    local charge = decode(redis.call("HGET", open.charges_key, name)) or {}
    local has_changed = false
    for index, window in ipairs(windows) do
      local part = charge[name_of(window)]
      has_changed = part and deduct_from_part(part, window, taken[index]) or has_changed
    end
    if has_changed then
      redis.call("HSET", open.charges_key, name, cmsgpack.pack(charge))
    end
  end
end

return open_reservations
