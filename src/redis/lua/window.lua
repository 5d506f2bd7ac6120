-- When the booking of a turn leaves a sliding window, or a sliding log, which has no slots.
local function slides_out(period, slots, turn, waited)
  local elapsed = turn % period
  -- A turn that waited for room is a slot's boundary already, though rounded up to the microsecond.
  if slots == 0 or waited then return turn + period end
  local boundary = muldiv(elapsed, slots, period - 1, period)
  return turn - elapsed + muldiv(boundary, period, slots - 1, slots) + period
end

local function add_entry(leave, cost)
  redis.call('ZADD', KEYS[2], digits(leave), struct.pack('<dd', leave, cost))
end

-- Walks the entries from the oldest, in pages that double, and gives the time of the first that is `found`.
local function first_entry(found)
  local rank = 0
  repeat
    local page = redis.call('ZRANGE', KEYS[2], digits(rank), digits(2 * rank + 1))
    for _, member in ipairs(page) do
      local leave, cost = struct.unpack('<dd', member)
      if found(leave, cost) then return leave end
    end
    rank = 2 * rank + 2
  until #page == 0
end

-- The ledger of the sliding log, the sliding window and the fixed window: bookings that each leave at one
-- time, `leaves(a, b, turn, waited)`, which is also their mark.
--
-- The newest booking is in the state, so calls within one slot touch nothing else. Older ones are entries
-- of the sorted set, scored by the time they leave. None there leaves before `oldest`, which is 0 if the
-- set is not in use. `used` is the sum of them all. The second result says that the set was trimmed, so
-- that the state must be saved.
local function window(leaves, a, b, at, used, oldest, newest, newest_cost)
  local trims = 0 < oldest and oldest <= at
  if newest <= at then
    if trims then redis.call('UNLINK', KEYS[2]) end
    used, oldest, newest_cost = 0, 0, 0
  elseif trims then
    oldest = first_entry(function(leave, cost)
      if leave <= at then used = used - cost end
      return leave > at
    end)
    if not oldest then used, oldest = newest_cost, 0 end
    redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', digits(at))
  end

  return {
    owed = function() return used end,
    state = function() return used, oldest, newest, newest_cost end,

    falls_to = function(level)
      if used <= level then return 0 end
      if newest_cost > level then return newest end
      if level == 0 then
        local last = redis.call('ZRANGE', KEYS[2], '-1', '-1')[1]
        return last and struct.unpack('<d', last) or newest
      end
      local left = used
      return first_entry(function(_, cost)
        left = left - cost
        return left <= level
      end) or newest
    end,

    charge = function(cost, from, turn)
      local leave = leaves(a, b, turn, turn > from)
      if leave > newest then
        if newest_cost > 0 then
          if oldest == 0 then
            redis.call('UNLINK', KEYS[2])
            oldest = newest
          end
          add_entry(newest, newest_cost)
          redis.call('PEXPIREAT', KEYS[2], expiry(newest))
        end
        newest, newest_cost = leave, 0
      end
      used, newest_cost = used + cost, newest_cost + cost
      return newest
    end,

    corrections = function()
      local function credit(amount, leave)
        if leave == newest then
          amount = min(amount, newest_cost)
          used, newest_cost = used - amount, newest_cost - amount
        elseif oldest > 0 then
          local member = redis.call('ZRANGEBYSCORE', KEYS[2], digits(leave), digits(leave))[1]
          if not member then return end
          local _, cost = struct.unpack('<dd', member)
          if cost > amount then add_entry(leave, cost - amount) end
          redis.call('ZREM', KEYS[2], member)
          used = used - min(amount, cost)
        end
      end
      return credit, credit, function() return 2 ^ 32 - 1 - used end
    end,
  }, trims
end
