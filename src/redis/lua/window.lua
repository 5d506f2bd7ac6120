-- When the booking of a turn leaves a sliding window, or a sliding log, which has no slots.
local function slides_out(period, slots, turn, waited)
  local elapsed = turn % period
  -- A turn that waited for room is a slot's boundary already, though rounded up to the microsecond.
  if slots == 0 or waited then return turn + period end
  local boundary = muldiv(elapsed, slots, period - 1, period)
  return turn - elapsed + muldiv(boundary, period, slots - 1, slots) + period
end

-- The ledger of the sliding log, the sliding window and the fixed window: bookings that each leave at one
-- time, `leaves(a, b, turn, waited)`, which is also their mark.
--
-- The newest booking is in the state, so calls within one slot touch nothing else. Older ones are in the log.
-- None there leaves before `oldest`, which is 0 if the log is not in use. `used` is the sum of them all.
-- The second result says that the log was trimmed, so that the state must be saved.
--
-- Where the log is too long to walk or out of reach, bookings count for longer than they should, never shorter.
local function window(log, leaves, a, b, at, used, oldest, newest, newest_cost)
  -- Entries that have left, but that a later call must trim. Each has a cost of at least 1.
  local untrimmed = 0
  local trims = 0 < oldest and oldest <= at
  if newest <= at then
    if trims then on_log('UNLINK', log) end
    used, oldest, newest_cost = 0, 0, 0
  elseif trims then
    local last_gone
    local first_kept, walked = first_entry(log, function(leave, cost)
      if leave <= at then used, last_gone = used - cost, leave end
      return leave > at
    end)
    if last_gone then on_log('ZREMRANGEBYSCORE', log, '-inf', digits(last_gone)) end
    if first_kept then
      oldest = first_kept
    elseif walked and walked >= LONGEST_WALK then
      untrimmed = on_log('ZCOUNT', log, '-inf', digits(at)) or 0
    elseif walked then
      used, oldest = newest_cost, 0
    end
  end

  return {
    owed = function() return max(used - untrimmed, 0) end,
    state = function() return used, oldest, newest, newest_cost end,

    falls_to = function(level)
      if used <= level then return 0 end
      if newest_cost > level then return newest end
      if level == 0 then return leave_of(log, -1) or newest end
      local excess = used - level
      local leave, walked = first_entry(log, function(_, cost)
        excess = excess - cost
        return excess <= 0
      end)
      -- Each further entry frees at least 1, so this is late enough, and exact if all costs are 1.
      if walked and walked >= LONGEST_WALK then leave = leave_of(log, walked + excess - 1) or leave_of(log, -1) end
      return leave or newest
    end,

    charge = function(cost, from, turn)
      local leave = leaves(a, b, turn, turn > from)
      if leave > newest and newest_cost > 0 then
        if oldest == 0 then on_log('UNLINK', log) end
        -- Without the log, the newest booking joins this one, unless all have left by then.
        if add_entry(log, newest, newest_cost) then
          on_log('PEXPIREAT', log, expiry(newest))
          oldest, newest_cost = oldest > 0 and oldest or newest, 0
        elseif newest <= turn then
          used, oldest, newest_cost = 0, 0, 0
        end
      end
      used, newest, newest_cost = used + cost, max(newest, leave), newest_cost + cost
      return newest
    end,

    corrections = function()
      local function credit(amount, leave)
        if leave == newest then
          amount = min(amount, newest_cost)
          used, newest_cost = used - amount, newest_cost - amount
        elseif oldest > 0 then
          local member = (on_log('ZRANGEBYSCORE', log, digits(leave), digits(leave)) or {})[1]
          if not member then return end
          local _, cost = struct.unpack('<dd', member)
          if cost > amount then add_entry(log, leave, cost - amount) end
          on_log('ZREM', log, member)
          used = used - min(amount, cost)
        end
      end
      return credit, credit, function() return 2 ^ 32 - 1 - used end
    end,
  }, trims
end
