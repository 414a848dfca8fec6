-- Reads and writes the count of one calendar period.
--
-- Its value is three decimal numbers with spaces between: when the period begins and ends, in Unix
-- milliseconds, and its hits. The key expires when the period ends.

local USED_MAX = 2 ^ 53 - 1

local period = {}

-- `span` is {name, starts, ends}, for the period that it now is.
function period.new(span, now)
  return { kind = period, name = span.name, span = span, now = now }
end

-- Fills the window from a key's value, which is false if the key is absent. Returns false if the
-- value is not a period's.
function period.load(window, key, value)
  window.key = key
  window.bucket = window.span.starts
  window.ends = window.span.ends
  window.used = 0
  if not value then
    return true
  elseif type(value) ~= "string" then
    return false
  end

  local starts, ends, used = value:match("^(%d+) (%d+) (%d+)$")
  if not starts then
    return false
  end
  if tonumber(ends) > window.now then
    window.used = tonumber(used)
    -- After a change of zone, these hits keep the name by which reservations know them.
    window.bucket = tonumber(starts)
  end
  -- A clock that steps back must not free any room.
  if tonumber(starts) > window.now then
    window.ends = tonumber(ends)
  end
  return true
end

local function save(window)
  if window.used == 0 then
    redis.call("UNLINK", window.key)
    return
  end
  local value = string.format("%d %d %d", window.bucket, window.ends, window.used)
  redis.call("SET", window.key, value, "PXAT", string.format("%d", window.ends))
end

function period.charge(window, cost)
  window.used = math.min(window.used + cost, USED_MAX)
  save(window)
end

-- A period is one bucket, which is named by its first moment.
function period.hits_in(window, bucket)
  return bucket == window.bucket and window.used or 0
end

-- Takes back up to `cost` hits, unless `only_bucket` names another period. Returns how many it
-- took, by bucket.
function period.refund(window, cost, only_bucket)
  local taken = math.min(cost, period.hits_in(window, only_bucket or window.bucket))
  if taken > 0 then
    window.used = window.used - taken
    save(window)
  end
  return { [window.bucket] = taken }
end

-- All of its hits leave together.
function period.wait_ms(window)
  return window.ends - window.now
end

function period.buckets()
  return {}
end

return period
