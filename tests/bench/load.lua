-- For wrk: cycles through prepared requests, and ends with one line of figures.
-- Arguments: method, path with ID for the id, how many ids, and optionally the size of a batch.
-- A path with ACTOR is made anew for each request, with a random id, actor and VOTE.
-- luacheck: globals init request done, read globals wrk

local requests, turn = {}, 0

local VOTES = { "up", "up", "up", "up", "down" }
local THREE_CHECKS = '{"checks":[{"id":ID},{"id":ID,"policy":"second"},{"id":ID,"policy":"third"}]}'

local function batch(first, size, ids)
  local updates = {}
  for offset = 1, size do
    updates[offset] = ('{"id":%d,"incr":{"likes":1}}'):format(1000000 + (first * size + offset) % ids)
  end
  return '{"updates":[' .. table.concat(updates, ",") .. "]}"
end

function init(arguments)
  local method, path, ids, size = arguments[1], arguments[2], tonumber(arguments[3]), tonumber(arguments[4])
  if path:find("ACTOR") then
    math.randomseed(os.time())
    request = function()
      local words = { ID = 999999 + math.random(ids), ACTOR = math.random(1000000), VOTE = VOTES[math.random(#VOTES)] }
      return wrk.format(method, (path:gsub("%u+", words)))
    end
    return
  end
  for index = 1, ids / (size or 1) do
    -- A prime stride, so that requests in flight together do not name neighbours.
    local id = 1000000 + index * 7919 % ids
    local body = size and batch(index, size, ids)
    if path == "/ratelimit" then
      body = THREE_CHECKS:gsub("ID", id)
    end
    requests[index] = wrk.format(method, (path:gsub("ID", id)), nil, body)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), errors.status, broken)
end
