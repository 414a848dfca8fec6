-- The open reservations of one limiter, and the charge that each of them could still give back.
--
-- They have two keys, which expire with the last of them:
--
--   names    a Sorted Set of their names, scored by the Unix milliseconds when each expires
--   charges  a Hash from name to a MessagePack map: for the name of each window, such as
--            "60" or "month", {the bucket, the hits, how many the bucket had before them}
--
-- A refund lowers the charges that it takes hits from. With many open, that takes several calls, so
-- `charges` also has the latest such refund, as a map under the empty name:
--
--   number    counts these refunds. A charge that has it as `refund` is not to be lowered by it
--   from, to  it is still to be deducted from those that expire after `from`, and by `to`
--   windows   by each window's name, and then by bucket: {the hits taken, the hits left}

local decimal = require("lib/decimal")

-- Each new reservation clears away this many that have expired, so they cannot pile up.
local PRUNED_MAX = 32
-- One call deducts a refund from about this many charges, which takes a few milliseconds at most.
local DEDUCTED_PER_CALL = 256
local REFUND_FIELD = ""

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
    open.count = open_count -- Some may have expired.
    return open
  end
end

-- When the last of them expires, or nil if there is none.
local function last_expiry(open)
  return tonumber(redis.call("ZRANGE", open.names_key, -1, -1, "WITHSCORES")[2])
end

local function set_expiry(open)
  local last = last_expiry(open)
  if last then
    local expires = decimal(last)
    redis.call("PEXPIREAT", open.names_key, expires)
    redis.call("PEXPIREAT", open.charges_key, expires)
  else
    redis.call("UNLINK", open.charges_key)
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
  if not is_valid or type(charge) ~= "table" then
    return nil
  end
  -- Format 2 names a month with its billing date, as in "month15".
  for name, part in pairs(charge) do
    if name:find("^month%d") then
      charge[name], charge.month = nil, part
      break
    end
  end
  return charge
end

local function name_of(window)
  return tostring(window.name)
end

local function load_refund(open)
  return open.count > 0 and decode(redis.call("HGET", open.charges_key, REFUND_FIELD)) or nil
end

-- Lowers a charge by the hits that a refund took from it, and returns whether there were any.
-- A refund takes a bucket's newest hits. So if the bucket had 10 hits before a charge of 5, and
-- was left with 12, then 2 of the charge are left.
local function deduct(charge, refund)
  if charge.refund == refund.number then
    return false
  end
  local has_changed = false
  for name, buckets in pairs(refund.windows) do
    local part = charge[name]
    local bucket = part and buckets[part[1]]
    if bucket then
      local hits, earlier, taken, left = part[2], part[3], bucket[1], bucket[2]
      part[2] = hits - math.max(math.min(earlier + hits - left, taken, hits), 0)
      has_changed = has_changed or part[2] < hits
    end
  end
  return has_changed
end

-- The charge of the reservation that expires at `expires`, less every refund so far. Returns the
-- latest refund too.
local function load_charge(open, name, expires)
  local charge = decode(redis.call("HGET", open.charges_key, name))
  local refund = charge and load_refund(open)
  if refund and refund.from < expires and expires <= refund.to then
    deduct(charge, refund)
  end
  return charge, refund
end

-- The milliseconds until fewer than `most` are open, or nil if that is so now.
function open_reservations.wait_for_room(open, most)
  if open.count < most then
    return nil
  end
  local rank = decimal(open.count - most)
  local expires = tonumber(redis.call("ZRANGE", open.names_key, rank, rank, "WITHSCORES")[2])
  return expires > open.now and expires - open.now or nil
end

-- Opens a reservation whose `cost` has just been charged to `windows`.
function open_reservations.add(open, name, expires, windows, cost)
  local refund = load_refund(open)
  if open.count > 0 then
    prune(open)
  end
  local charge = { refund = refund and refund.number }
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
function open_reservations.renew(open, name, old_expires, expires)
  local charge, refund = load_charge(open, name, old_expires)
  if refund then
    charge.refund = refund.number
    redis.call("HSET", open.charges_key, name, cmsgpack.pack(charge))
  end
  redis.call("ZADD", open.names_key, "XX", decimal(expires), name)
  set_expiry(open)
end

-- Closes a reservation that was charged `reserved`, and has each window count `cost` for it.
-- If you reserve 500 and settle for 200, the other 300 come off the bucket or the period that was
-- charged. If that is no longer stored, or a refund or a reset has taken the 500, there is
-- nothing to give back.
function open_reservations.close(open, name, expires, windows, reserved, cost)
  local charge = load_charge(open, name, expires)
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

-- Deducts a refund from the next charges that it has yet to reach, and moves its `from` past them.
local function deduct_from_some(open, refund)
  local key, after, to = open.names_key, "(" .. decimal(refund.from), decimal(refund.to)
  local last = redis.call(
    "ZRANGE", key, after, to, "BYSCORE", "LIMIT", DEDUCTED_PER_CALL, 1, "WITHSCORES"
  )
  refund.from = tonumber(last[2]) or refund.to
  for _, name in ipairs(redis.call("ZRANGE", key, after, decimal(refund.from), "BYSCORE")) do
    local charge = decode(redis.call("HGET", open.charges_key, name))
    if charge and deduct(charge, refund) then
      redis.call("HSET", open.charges_key, name, cmsgpack.pack(charge))
    end
  end
end

-- Returns whether the latest refund has reached every charge, so that another may begin. With
-- `may_continue`, it first takes that refund a step further.
function open_reservations.finish_refund(open, may_continue)
  local refund = load_refund(open)
  if refund and refund.from < refund.to and may_continue then
    deduct_from_some(open, refund)
    redis.call("HSET", open.charges_key, REFUND_FIELD, cmsgpack.pack(refund))
  end
  return not refund or refund.from >= refund.to
end

-- Lowers the charges by what a refund has taken, so that it is not given back twice. `taken` has,
-- for each window, the hits by bucket.
function open_reservations.begin_refund(open, windows, taken)
  local earlier = load_refund(open)
  local refund = {
    number = earlier and earlier.number + 1 or 1,
    from = open.now,
    to = last_expiry(open),
    windows = {},
  }
  for index, window in ipairs(windows) do
    local buckets = {}
    for bucket, hits in pairs(taken[index]) do
      buckets[bucket] = hits > 0 and { hits, window.kind.hits_in(window, bucket) } or nil
    end
    refund.windows[name_of(window)] = buckets
  end
  deduct_from_some(open, refund)
  -- Once stored, it stays, so that no number is used twice.
  if earlier or refund.from < refund.to then
    redis.call("HSET", open.charges_key, REFUND_FIELD, cmsgpack.pack(refund))
  end
end

return open_reservations
