-- Idempotency markers.
--
-- A marker holds the digest of a request and then the answer that it got, as "<word> <details>".
-- `idempotency` is {digest, seconds}. Without seconds, the marker stays for ever.

local decimal = require("lib/decimal")

local marker = {}

-- Returns nil if the key is unused. Otherwise it returns {"replayed", word, details}, or
-- {"mismatch"} if the key was used for another request.
function marker.recall(key, idempotency)
  local stored = redis.pcall("GET", key)
  if not stored then
    return nil
  end
  local digest = idempotency.digest
  if type(stored) ~= "string" or stored:sub(1, #digest) ~= digest then
    return { "mismatch" }
  end
  local word, details = stored:match("^([^ ]*) ?(.*)$", #digest + 1)
  return { "replayed", word, details }
end

-- `answer` is {word, details}, and the details may be absent.
function marker.remember(key, idempotency, answer)
  local stored = idempotency.digest .. answer[1] .. " " .. (answer[2] or "")
  if idempotency.seconds then
    redis.call("SET", key, stored, "EX", decimal(idempotency.seconds))
  else
    redis.call("SET", key, stored)
  end
end

return marker
