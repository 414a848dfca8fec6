-- The open reservations of one limiter, and what each of them could still give back.
--
-- A book has two keys, which expire with the last of its reservations:
--
--   open    a Sorted Set of their names, scored by the Unix milliseconds when each expires
--   claims  a Hash from name to a MessagePack map: for the end of each window's key, such as
--           "60" or "month15", {the bucket, the hits, how many the bucket had before them}

local decimal = require("lib/decimal")

-- Each new reservation clears away this many that have expired, so they cannot pile up.
local PRUNED_MAX = 32

local claims = {}

-- The book whose keys start at `first_key`, or nil if one of them is of another type.
function claims.book(snapshot, first_key)
  local book = {
    open_key = snapshot.keys[first_key],
    claims_key = snapshot.keys[first_key + 1],
    now = snapshot.now,
  }
  local open_count = redis.pcall("ZCARD", book.open_key)
  local claim_count = redis.pcall("HLEN", book.claims_key)
  if type(open_count) == "number" and type(claim_count) == "number" then
    book.is_empty = open_count == 0
    return book
  end
end

local function set_expiry(book)
  local last = redis.call("ZRANGE", book.open_key, -1, -1, "WITHSCORES")[2]
  if last then
    local expires = decimal(tonumber(last))
    redis.call("PEXPIREAT", book.open_key, expires)
    redis.call("PEXPIREAT", book.claims_key, expires)
  end
end

local function prune(book)
  local now = decimal(book.now)
  local names = redis.call("ZRANGE", book.open_key, "-inf", now, "BYSCORE", "LIMIT", 0, PRUNED_MAX)
  if #names > 0 then
    redis.call("ZREM", book.open_key, unpack(names))
    redis.call("HDEL", book.claims_key, unpack(names))
  end
end

-- Returns nil for a claim that a reset has removed, or that cannot be read.
local function decode(packed)
  local is_valid, claim = pcall(cmsgpack.unpack, packed or "")
  return is_valid and type(claim) == "table" and claim or nil
end

local function name_of(window)
  return window.key:match("[^:]+$")
end

-- Opens a reservation whose `cost` has just been charged to `windows`.
function claims.open(book, name, expires, windows, cost)
  if not book.is_empty then
    prune(book)
  end
  local claim = {}
  for _, window in ipairs(windows) do
    if window.takes_one then
      window.used = window.used + 1
    else
      local earlier = window.kind.hits_in(window, window.bucket) - cost
      claim[name_of(window)] = { window.bucket, cost, earlier }
    end
  end
  redis.call("ZADD", book.open_key, decimal(expires), name)
  redis.call("HSET", book.claims_key, name, cmsgpack.pack(claim))
  set_expiry(book)
end

-- A reservation that a reset has closed stays closed.
function claims.renew(book, name, expires)
  redis.call("ZADD", book.open_key, "XX", decimal(expires), name)
  set_expiry(book)
end

-- Closes a reservation that was charged `reserved`, and has each window count `cost` for it. Only
-- what is left of its own charge is given back.
function claims.close(book, name, windows, reserved, cost)
  local claim = decode(redis.call("HGET", book.claims_key, name))
  for _, window in ipairs(windows) do
    local part = claim and claim[name_of(window)]
    -- A window that a reload has added was not charged.
    local charged = claim and not part and 0 or reserved
    if cost > charged then
      window.kind.charge(window, cost - charged)
    elseif part and part[2] > 0 and cost < charged then
      window.kind.refund(window, math.min(charged - cost, part[2]), part[1])
    end
  end
  redis.call("ZREM", book.open_key, name)
  redis.call("HDEL", book.claims_key, name)
  set_expiry(book)
end

-- A refund takes a bucket's newest hits, so it has taken those of a claim that lay above what is
-- left. Returns whether it took any.
local function cut_part(part, window, taken_from)
  local bucket, hits, earlier = part[1], part[2], part[3]
  local taken = taken_from[bucket] or 0
  if taken == 0 then
    return false
  end
  local above_the_rest = earlier + hits - window.kind.hits_in(window, bucket)
  part[2] = hits - math.max(math.min(above_the_rest, taken, hits), 0)
  return part[2] < hits
end

-- Takes out of the claims what a refund has taken, so that it is not given back twice. `taken` has,
-- for each window, the hits by bucket.
function claims.cut(book, windows, taken)
  local first = "(" .. decimal(book.now)
  for _, name in ipairs(redis.call("ZRANGE", book.open_key, first, "+inf", "BYSCORE")) do
    local claim = decode(redis.call("HGET", book.claims_key, name)) or {}
    local is_cut = false
    for index, window in ipairs(windows) do
      local part = claim[name_of(window)]
      is_cut = part and cut_part(part, window, taken[index]) or is_cut
    end
    if is_cut then
      redis.call("HSET", book.claims_key, name, cmsgpack.pack(claim))
    end
  end
end

return claims
