-- Turns away a writer who does not know the layout's present turn. src/records/store/fence.rs says
-- why.
--
-- A fence is a String: a turn, a space, and the Unix milliseconds until which writers are to wait.

local fence = {}

local function read(key)
  local stored = redis.pcall("GET", key)
  if type(stored) == "string" then
    return stored:match("^(%d+) (%d+)$")
  end
end

-- Opens every script that changes records. It takes the first of ARGV, which has the writer's turn
-- and any changes to note, and the last of KEYS: the fence, and the Hash for those changes. In a
-- moving slot, a fence that does not exist is named as KEYS[1].
--
-- Returns {"fenced", its turn, the milliseconds left to wait}; or nil, and the fence's key or
-- false.
function fence.pass()
  local turn, changes = cmsgpack.unpack(table.remove(ARGV, 1))
  local changes_key = changes and table.remove(KEYS)
  local key = table.remove(KEYS)
  key = key ~= KEYS[1] and key
  if key then
    local fence_turn, waits_until = read(key)
    if fence_turn and tonumber(fence_turn) > turn then
      return { "fenced", tonumber(fence_turn), waits_until - require("lib/clock").now_ms() }
    end
  end
  for position = 1, changes and #changes or 0 do
    redis.call("HSET", changes_key, changes[position], "")
  end
  return nil, key
end

-- A fence is never lowered.
function fence.raise(key, turn, wait_ms)
  if tonumber(read(key) or 0) < turn then
    local decimal = require("lib/decimal")
    redis.call("SET", key, decimal(turn) .. " " .. decimal(require("lib/clock").now_ms() + wait_ms))
  end
end

return fence
