-- The open reservations of one limiter, and what each of them could still give back.
--
-- A book has two keys, which expire with the last of its reservations:
--
--   open    a Sorted Set of their names, scored by the Unix milliseconds when each expires
--   claims  a Hash from name to a MessagePack map: for each window's name, {bucket, hits}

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

-- A claim that cannot be read gives nothing back.
local function decode(packed)
  local is_valid, claim = pcall(cmsgpack.unpack, packed or "")
  return is_valid and type(claim) == "table" and claim or {}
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
      claim[window.name] = { window.bucket, cost }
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

-- Closes a reservation, and gives back up to `hits` of what is left of its own charge.
function claims.close(book, name, windows, hits)
  if hits > 0 then
    local claim = decode(redis.call("HGET", book.claims_key, name))
    for _, window in ipairs(windows) do
      local part = claim[window.name]
      if part and part[2] > 0 then
        window.kind.refund(window, math.min(hits, part[2]), part[1])
      end
    end
  end
  redis.call("ZREM", book.open_key, name)
  redis.call("HDEL", book.claims_key, name)
  set_expiry(book)
end

-- After a refund, cuts the claims on each bucket down to the hits that it still has. Otherwise a
-- reservation could give back hits that others are charged there later.
function claims.cut_to_fit(book, windows)
  local unclaimed = {}
  for _, window in ipairs(windows) do
    unclaimed[window] = {}
  end

  local function cut(claim, window)
    local part = claim[window.name]
    if not part then
      return false
    end
    local bucket, hits = part[1], part[2]
    local available = unclaimed[window][bucket] or window.kind.hits_in(window, bucket)
    part[2] = math.min(hits, available)
    unclaimed[window][bucket] = available - part[2]
    return part[2] < hits
  end

  -- A refund takes the newest hits, so the reservations that expire first keep theirs.
  local first = "(" .. decimal(book.now)
  for _, name in ipairs(redis.call("ZRANGE", book.open_key, first, "+inf", "BYSCORE")) do
    local claim = decode(redis.call("HGET", book.claims_key, name))
    local is_cut = false
    for _, window in ipairs(windows) do
      is_cut = cut(claim, window) or is_cut
    end
    if is_cut then
      redis.call("HSET", book.claims_key, name, cmsgpack.pack(claim))
    end
  end
end

return claims
