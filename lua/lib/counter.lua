-- The usual write: one increment to a narrow field of a record that exists, which meets no bound.
-- It rewrites the few whole bytes around the field with SETRANGE, which costs less than BITFIELD.
local counter
do
  local call, try, pack, read = redis.call, redis.pcall, struct.pack, struct.unpack

  -- The field lies in the bytes that `format` reads at `offset`, where its lowest bit is worth
  -- `unit`. The function returns the key's string and those bytes anew, if this is the usual case.
  local function decider(fingerprint, length, offset, format, unit, span, signed, min, max)
    local at, first_negative = offset + 1, signed and span / 2 or span
    return function(key, amount)
      local image = try("GET", key)
      if image and #image == length and read(">I4", image) == fingerprint then
        local around = read(format, image, at)
        local bits = (around - around % unit) / unit % span
        local value = bits >= first_negative and bits - span or bits
        local sum = value + amount
        if value >= min and value <= max and sum >= min and sum <= max then
          return image, pack(format, around + (sum % span - bits) * unit)
        end
      end
    end, offset
  end

  -- `spot` and `slice_spot` are the arguments of `decider`. The function returns the record as it
  -- was, or nil if it has written nothing. The second result is whether it takes a slice's key.
  function counter(amount, spot, slice_spot)
    local decide, offset = decider(unpack(spot))
    local decide_slice, slice_offset
    if slice_spot then
      decide_slice, slice_offset = decider(unpack(slice_spot))
    end
    return function(times, key, slice_key)
      local image, bytes = decide(key, amount * times)
      if not image then
        return nil
      elseif decide_slice then
        local _, slice_bytes = decide_slice(slice_key, amount * times)
        if not slice_bytes then
          return nil
        end
        call("SETRANGE", slice_key, slice_offset, slice_bytes)
      end
      call("SETRANGE", key, offset, bytes)
      return image
    end, slice_spot ~= nil
  end
end
