-- The ledger of the sliding log, the sliding window and the fixed window: bookings that each leave at
-- one time, which `leaves` works out from the turn.
--
-- The newest booking is in the state, so calls within one slot touch nothing else. Older ones are in
-- the sorted set, scored by the time they leave. None there leaves before `oldest`, which is 0 if the
-- set is not in use. `used` is the sum of them all.
local function window(leaves, at, used, oldest, newest, newest_cost)
  local log, trimmed = KEYS[2], false

  local function add(leave, cost)
    redis.call('ZADD', log, digits(leave), struct.pack('<dd', leave, cost))
  end

  local function entry(member)
    return struct.unpack('<dd', member)
  end

  local function credit(amount, leave)
    if leave == newest then
      amount = min(amount, newest_cost)
      used, newest_cost = used - amount, newest_cost - amount
    elseif oldest > 0 then
      local member = redis.call('ZRANGEBYSCORE', log, digits(leave), digits(leave))[1]
      if not member then return end
      local _, cost = entry(member)
      if cost > amount then add(leave, cost - amount) end
      redis.call('ZREM', log, member)
      used = used - min(amount, cost)
    end
  end

  if newest <= at then
    used, oldest, newest_cost = 0, 0, 0
  elseif 0 < oldest and oldest <= at then
    for _, member in ipairs(redis.call('ZRANGEBYSCORE', log, '-inf', digits(at))) do
      used = used - select(2, entry(member))
    end
    redis.call('ZREMRANGEBYSCORE', log, '-inf', digits(at))
    local first = redis.call('ZRANGE', log, '0', '0')[1]
    if first then oldest = entry(first) else used, oldest = newest_cost, 0 end
    trimmed = true
  end

  return {
    trimmed = trimmed,
    state = function() return used, oldest, newest, newest_cost end,
    owed = function() return used end,

    falls_to = function(level)
      if used <= level then return 0 end
      if newest_cost > level then return newest end
      if level == 0 then
        local last = redis.call('ZRANGE', log, '-1', '-1')[1]
        return last and entry(last) or newest
      end
      local left, rank = used, 0
      repeat
        local page = redis.call('ZRANGE', log, rank, 2 * rank)
        for _, member in ipairs(page) do
          local leave, cost = entry(member)
          left = left - cost
          if left <= level then return leave end
        end
        rank = 2 * rank + 1
      until #page == 0
      return newest
    end,

    charge = function(cost, from, turn)
      local leave = leaves(turn, turn > from)
      if leave > newest then
        if newest_cost > 0 then
          if oldest == 0 then
            redis.call('UNLINK', log)
            oldest = newest
          end
          add(newest, newest_cost)
          redis.call('PEXPIREAT', log, expiry(newest))
        end
        newest, newest_cost = leave, 0
      end
      used, newest_cost = used + cost, newest_cost + cost
      return newest
    end,

    most_debt = function() return 2 ^ 32 - 1 - used end,
    credit = credit,
    cancel = credit,
  }
end

-- When a sliding window's booking leaves: a period after the first slot boundary at or after its turn.
local function slot_leaves(period, slots, turn, waited)
  -- A turn that waited for room is a boundary already, though rounded up to the microsecond.
  if waited then return turn + period end
  local elapsed = turn % period
  return turn - elapsed + muldiv_up(muldiv_up(elapsed, slots, period), period, slots) + period
end
