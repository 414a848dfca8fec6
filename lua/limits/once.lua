-- Does a script's work once for an idempotency key, and gives each repeat the first reply.
--
-- `idempotency` is for lib/marker, or nil for a request without a key. `work` returns the reply,
-- and whether it is to be remembered. A repeat gets {"replayed", the first reply}, and another
-- request with the same key {"mismatch"}.

return function(key, idempotency, work)
  if not idempotency then
    return (work())
  end
  local marker = require("lib/marker")
  local recalled = marker.recall(key, idempotency)
  if recalled then
    return recalled[1] == "replayed" and { "replayed", cmsgpack.unpack(recalled[3]) } or recalled
  end
  local reply, is_done = work()
  if is_done then
    marker.remember(key, idempotency, { "", cmsgpack.pack(reply) })
  end
  return reply
end
