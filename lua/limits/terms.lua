-- An id's own terms under one policy: its plan and its override. They share a key, so that a hit
-- reads both at once. src/limits/store/terms.rs reads this form too.
--
--   ,60:500,month:9000        An override: each limit follows its window's name. The key expires
--                             when the override ends
--   pro 15 0,60:500           A plan comes first: its tier or "-", its billing date or 0, and when
--                             the override ends, in Unix milliseconds, or 0. The key never expires

local terms = {}

-- Returns {has_plan, tier, date, limits, ends}, or nil if tallybit did not write the value.
-- `limits` is the override's text, unless there is none or it has ended.
function terms.decode(value, now)
  local tier, date, ends, limits = value:match("^(%S+) (%d+) (%d+)(.*)$")
  limits = limits or value
  if value == "" or limits:gsub(",%w+:%d+", "") ~= "" then
    return nil
  end
  ends = ends ~= "0" and tonumber(ends or "") or nil
  return {
    has_plan = tier ~= nil,
    tier = tier ~= "-" and tier or nil,
    date = date ~= "0" and tonumber(date or "") or nil,
    limits = limits ~= "" and (not ends or ends > now) and limits or nil,
    ends = ends,
  }
end

-- The milliseconds for which the override stays, or nil if it has no end.
function terms.override_ms(own, key, now)
  if own.has_plan then
    return own.ends and own.ends - now
  end
  local left_ms = redis.call("PTTL", key)
  return left_ms >= 0 and left_ms or nil
end

-- `plan` is {tier, date}, and `override` is {limits, ms}. Either may be nil.
function terms.save(key, plan, override, now)
  local limits = override and override.limits or ""
  local left_ms = override and override.ms
  if plan then
    local ends = left_ms and now + left_ms or 0
    local start = string.format("%s %d %d", plan.tier or "-", plan.date or 0, ends)
    redis.call("SET", key, start .. limits)
  elseif left_ms then
    redis.call("SET", key, limits, "PX", string.format("%d", math.max(left_ms, 1)))
  elseif override then
    redis.call("SET", key, limits)
  else
    redis.call("UNLINK", key)
  end
end

return terms
