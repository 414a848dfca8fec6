-- For wrk: reserves what one chat request uses, and settles each reservation that comes back.
-- luacheck: globals request response done, read globals wrk

local IDS = 10000
local CHECKS = '{"checks":[{"id":ID,"policy":"requests"},{"id":ID,"policy":"tokens","cost":900},'
  .. '{"id":ID,"policy":"streams"}],"ttl_seconds":5}'

local unsettled = {}
local turn = 0

function request()
  local reservation = table.remove(unsettled)
  if reservation then
    local path = "/_/reservations/" .. reservation .. "/settle"
    return wrk.format("POST", path, nil, '{"costs":[1,400,1]}')
  end
  turn = turn + 1
  local body = CHECKS:gsub("ID", 1000000 + turn * 7919 % IDS)
  return wrk.format("POST", "/_/reservations", nil, body)
end

function response(_, _, body)
  unsettled[#unsettled + 1] = body:match('"reservation":"(.-)"')
end

function done(summary)
  print(summary.duration, summary.errors.status)
end
