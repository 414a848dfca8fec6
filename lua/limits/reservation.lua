-- The key that says whether a reservation is open. A reservation has one for each of its ids, in
-- that id's slot, and it lasts for the reservation's time.
--
-- Its value is a MessagePack map:
--
--   expires   in Unix milliseconds
--   charged   until it is settled: for the name of each policy that counts it, the reserved cost

local decimal = require("lib/decimal")

local reservation = {}

function reservation.new(expires)
  return { expires = expires, charged = {} }
end

-- Returns the record that the key at `position` holds, or nil if its time is over or never began.
--
-- A reservation that was given without Redis's answer may have no record. Until `adopt_until`, it
-- gets one in which nothing has been charged.
function reservation.load(snapshot, position, adopt_until)
  local is_valid, record = pcall(cmsgpack.unpack, snapshot.values[position] or "")
  if is_valid and type(record) == "table" and type(record.expires) == "number" then
    return record.expires > snapshot.now and record or nil
  elseif adopt_until and adopt_until > snapshot.now then
    return { expires = adopt_until, charged = {}, is_adopted = true }
  end
end

-- What a policy has been charged, or nil if it does not count the reservation.
function reservation.charge_of(record, policy_name)
  return record.charged[policy_name] or (record.is_adopted and 0 or nil)
end

-- The key outlasts `adopt_until`, so that the reservation is not adopted a second time.
function reservation.save(key, record, adopt_until)
  local key_expires = math.max(record.expires, adopt_until or 0)
  redis.call("SET", key, cmsgpack.pack(record), "PXAT", decimal(key_expires))
end

return reservation
