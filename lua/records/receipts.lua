-- Makes sure that a parent gets each share of a batch once, however often the batch is drained.
--
-- The receipts are a Set, with a member for each part of a parent that has had its share. Once the
-- batch is finished, a String takes their place until no call for that batch can be in time.

local clock = require("lib/clock")

-- Takes the position of the receipts in `keys`, the Unix milliseconds until which the call is in
-- time, and the name of each step's receipt.
return function(keys, has_journal, position, in_time_until, names)
  local key = keys[position]
  local is_late = clock.now_ms() >= in_time_until
  -- A command that is denied, or a journal of another type, must end the script before it has
  -- written any receipt.
  local is_finished = type(redis.pcall("GET", key)) == "string"
  if not is_finished then
    redis.call("SREM", key, "")
  end
  if has_journal then
    redis.call("HLEN", keys[#keys])
  end
  local delivered = not (is_late or is_finished) and redis.call("SMISMEMBER", key, unpack(names))
  if delivered then
    redis.call("SADD", key, unpack(names))
  end

  local receipts = {}

  -- Returns nil if the step is to be applied, and otherwise its reply.
  function receipts.refusal(step)
    if is_late then
      return { "late" }
    elseif is_finished or delivered[step] == 1 then
      return { "delivered" }
    end
  end

  -- Every step has its receipt from the start. This is for one that is not applied after all.
  function receipts.give_back(step)
    redis.call("SREM", key, names[step])
  end

  return receipts
end
