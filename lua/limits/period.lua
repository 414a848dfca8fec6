-- Reads and writes a calendar window: the period that is open, and the finished ones that are kept.
--
-- Its value lists the periods, latest first, with commas between. Each is decimal numbers with
-- spaces between: when it begins and ends, in Unix milliseconds; its hits; and for a month, its
-- billing date. The first month also has the `keep` that the key's expiry was worked out with. Only
-- the first period may be empty. It is then there for its date alone.
--
-- Format 2 has a key for each billing date, with one month in it. Those are read until the id has
-- a key of this form, and its first write moves them there. So several months can be open at once.

local decimal = require("lib/decimal")

local USED_MAX = 2 ^ 53 - 1
local DATES = 31
-- The date of a period that is no billing month.
local NO_DATE = 0
local FIRST_PERIOD = "^(%d+) (%d+) (%d+) ?(%d*) ?(%d*),?(.*)$"

local period = {}

-- `span` is a map of:
--
--   name
--   keep        how many finished periods are kept
--   keep_ms     for how long after its end a period is kept even beyond that count. So a period
--               that a new date or zone has cut short does not push out one that is still unbilled
--   most_kept   how many are kept for either reason
--   has_dates   whether it is a billing month
--   date        the billing date that the request names, if any
--   calendar    by date, for the period that it now is: {starts, ends, when it is kept no longer}.
--               It has only the likeliest date, unless the policy has `every_date`
function period.new(span, now)
  return { kind = period, name = span.name, span = span, now = now }
end

-- Moves one period from `window.unread` to `window.periods`. Returns nil if there is none.
local function read_next(window)
  local starts, ends, used, date, keep, rest = window.unread:match(FIRST_PERIOD)
  if not starts then
    return nil
  end
  local found = {
    starts = tonumber(starts),
    ends = tonumber(ends),
    used = tonumber(used),
    date = tonumber(date) or NO_DATE,
    keep = tonumber(keep),
  }
  window.periods[#window.periods + 1] = found
  window.unread = rest
  return found
end

-- Reads as far as the first finished period, since a hit needs no more.
local function read_open(window, value)
  if type(value) ~= "string" or not value:find("^[%d ,]*$") then
    return false
  end
  window.unread = value
  repeat
    local found = read_next(window)
    if not found then
      return false
    end
  until window.unread == "" or found.ends <= window.now
  return true
end

-- Reads the rest, and drops the finished periods that are not kept.
local function read_kept(window)
  while read_next(window) do
  end
  local span, now = window.span, window.now
  local kept, finished = {}, 0
  for index, found in ipairs(window.periods) do
    if found.ends <= now and found.used > 0 then
      finished = finished + 1
      local is_recent = now - found.ends < span.keep_ms and finished <= span.most_kept
      if finished > span.keep and not is_recent then
        found.used = 0
      end
    end
    if found.used > 0 or found.ends > now or index == 1 then
      kept[#kept + 1] = found
    end
  end
  window.periods = kept
end

local function read_dated_keys(window, snapshot, first_key)
  for date = 1, DATES do
    local key, value = snapshot.keys[first_key + date - 1], snapshot.values[first_key + date - 1]
    if value and key ~= snapshot.keys[1] then
      if not read_open(window, value) then
        return false
      end
      window.periods[#window.periods].date = date
      window.dated_keys = window.dated_keys or {}
      table.insert(window.dated_keys, key)
    end
  end
  table.sort(window.periods, function(first, second)
    return first.ends > second.ends
  end)
  return true
end

-- The period with hits that has not ended. A clock that steps back does not close it. Of several
-- months, it is the one of `date`, or else the last to end.
local function find_open(window, date)
  local open
  for _, found in ipairs(window.periods) do
    local is_better = not open or (found.date == date and open.date ~= date)
    if found.ends > window.now and found.used > 0 and is_better then
      open = found
    end
  end
  return open
end

-- The period that a hit would begin. It starts no earlier than the last one ended. Returns nil if
-- the calendar lacks its date.
local function next_period(window, wanted_date)
  local latest = window.periods[1]
  local date = window.span.has_dates and (wanted_date or latest and latest.date or 1) or NO_DATE
  local bounds = window.span.calendar[date]
  if not bounds then
    return nil
  end
  local starts = bounds[1]
  for _, found in ipairs(window.periods) do
    if found.ends <= window.now then
      starts = math.max(starts, found.ends)
    end
  end
  return { starts = starts, ends = bounds[2], used = 0, date = date, is_new = true }
end

-- Fills the window from a key's value, which is false if the key is absent. Returns false if the
-- value is not a list of periods, or false and a reply if the call has to bring more.
function period.load(window, key, value, state)
  window.key = key
  window.is_stored = value ~= false
  window.periods, window.unread, window.dated_keys = {}, "", nil
  if value then
    if not read_open(window, value) then
      return false
    end
  elseif window.span.has_dates then
    if not state.first_dated_key then
      return false, { "needs_every_date" }
    elseif not read_dated_keys(window, state.snapshot, state.first_dated_key) then
      return false
    end
  end

  -- The next write has to set the key's expiry anew.
  local latest = window.periods[1]
  local has_other_keep = latest and latest.keep and latest.keep ~= window.span.keep
  if has_other_keep and not window.span.calendar[latest.date] then
    return false, { "needs_every_date" }
  end

  local wanted_date = window.span.date or state.plan_date
  local current = find_open(window, wanted_date or 1)
  if not current then
    current = next_period(window, wanted_date)
    if not current then
      return false, { "needs_every_date" }
    end
    read_kept(window)
  end
  window.current = current
  window.bucket = current.starts
  window.ends = current.ends
  window.used = current.used
  window.seconds = math.floor((current.ends - current.starts) / 1000)
  return true
end

local function encode(window)
  local texts = {}
  for index, found in ipairs(window.periods) do
    if found.used > 0 or index == 1 then
      local format = "%d %d %d"
      if found.date ~= NO_DATE then
        format = index == 1 and "%d %d %d %d %d" or "%d %d %d %d"
      end
      local keep = window.span.keep
      texts[#texts + 1] = format:format(found.starts, found.ends, found.used, found.date, keep)
    end
  end
  texts[#texts + 1] = window.unread ~= "" and window.unread or nil
  return texts
end

-- The key expires when its latest period is kept no longer.
function period.save(window)
  local texts = encode(window)
  local latest = window.periods[1]
  local bounds = latest and window.span.calendar[latest.date]
  if not latest or (#texts == 1 and latest.used == 0 and latest.date <= 1) then
    redis.call("UNLINK", window.key)
  elseif bounds and (latest.ends > window.now or not window.is_stored) then
    local expires = decimal(math.max(bounds[3], latest.ends))
    redis.call("SET", window.key, table.concat(texts, ","), "PXAT", expires)
  else
    redis.call("SET", window.key, table.concat(texts, ","), "KEEPTTL")
  end
  if window.dated_keys then
    redis.call("UNLINK", unpack(window.dated_keys))
    window.dated_keys = nil
  end
end

function period.charge(window, cost)
  local current = window.current
  if current.is_new then
    current.is_new = nil
    table.insert(window.periods, 1, current)
  end
  current.used = math.min(current.used + cost, USED_MAX)
  window.used = current.used
  period.save(window)
end

-- A period is one bucket, which is named by its first moment.
local function find(window, bucket)
  if bucket == window.bucket then
    return window.current
  end
  read_kept(window)
  for _, found in ipairs(window.periods) do
    if found.starts == bucket then
      return found
    end
  end
end

function period.hits_in(window, bucket)
  local found = find(window, bucket)
  return found and found.used or 0
end

-- Takes back up to `cost` hits, from the open period or from the one that `only_bucket` names.
-- Returns how many it took, by bucket.
function period.refund(window, cost, only_bucket)
  local bucket = only_bucket or window.bucket
  local found = find(window, bucket)
  local taken = found and math.min(cost, found.used) or 0
  if taken > 0 then
    found.used = found.used - taken
    window.used = window.current.used
    period.save(window)
  end
  return { [bucket] = taken }
end

-- Forgets the hits of the open period, and leaves the finished ones.
function period.reset(window)
  for _, found in ipairs(window.periods) do
    if found.ends > window.now then
      found.used = 0
    end
  end
  period.save(window)
end

-- All of its hits leave together.
function period.wait_ms(window)
  return window.ends - window.now
end

function period.buckets()
  return {}
end

-- {starts, ends, hits} for each finished period that is kept, latest first.
function period.past(window)
  read_kept(window)
  local past = {}
  for _, found in ipairs(window.periods) do
    if found.ends <= window.now and found.used > 0 then
      past[#past + 1] = { found.starts, found.ends, found.used }
    end
  end
  return past
end

return period
