-- The ledger of the token bucket and the leaky bucket: a level that drains by `units` every `interval`.
--
-- The level is `owed - drained / interval`, so polling loses no fraction. A booking's mark is the
-- moment at which it left the bucket due to be empty: any booking behind it puts that moment later.
-- A charge for a later time adds to the level all that drains until it `starts`.
local function bucket(units, interval, seen, now, owed, drained, starts)
  local function lower(by)
    owed = owed - by
    if owed <= 0 then owed, drained = 0, 0 end
  end

  -- The second result orders moments that round up to the same microsecond.
  local function falls_to(level)
    if owed <= level then return now, 0 end
    if units == 0 then return NEVER, 0 end
    local wait, rest = muldiv(owed - level - 1, interval, interval - drained + units - 1, units)
    return now + wait, rest
  end

  local whole
  whole, drained = muldiv(now - seen, units, drained, interval)
  lower(whole)

  return {
    state = function() return owed, drained, starts, 0 end,
    owed = function() return owed end,
    falls_to = falls_to,

    -- The whole units that stand in a leaky bucket's queue.
    queued = function()
      local gone, part = muldiv(max(starts - now, 0), units, drained, interval)
      return max(owed - gone - min(part, 1), 0)
    end,

    charge = function(cost, from)
      if from > now and falls_to(0) <= from then
        owed, drained = muldiv(from - now, units, interval - 1, interval)
        drained, starts = interval - 1 - drained, from
      end
      owed = owed + cost
      return falls_to(0)
    end,

    most_debt = function(limit, horizon)
      return (units > 0 and limit + muldiv(horizon, units, 0, interval) or EXACT) - owed
    end,

    credit = lower,

    cancel = function(cost, mark, mark_rest)
      local empty, rest = falls_to(0)
      if empty < mark or empty == mark and rest <= mark_rest then lower(cost) end
    end,
  }
end
