-- The ledger of the token bucket and the leaky bucket: a level that drains by `units` every `interval`.
--
-- The level is `owed - drained / interval`, so polling loses no fraction. A charge for a later time adds
-- to it all that drains until that time, `starts`. A booking's mark is the moment at which it left the
-- bucket due to be empty: any booking behind it puts that moment later.
local function bucket(units, interval, seen, now, owed, drained, starts)
  local gone
  gone, drained = muldiv(now - seen, units, drained, interval)
  owed = owed - gone
  if owed <= 0 then owed, drained = 0, 0 end

  -- The second result orders moments that round up to the same microsecond.
  local function falls_to(level)
    if owed <= level then return now, 0 end
    if units == 0 then return math.huge, 0 end
    local wait, rest = muldiv(owed - level - 1, interval, interval - drained + units - 1, units)
    return now + wait, rest
  end

  return {
    falls_to = falls_to,
    owed = function() return owed end,
    state = function() return owed, drained, starts, 0 end,

    charge = function(cost, from)
      if from > now and falls_to(0) <= from then
        owed, drained = muldiv(from - now, units, interval - 1, interval)
        drained, starts = interval - 1 - drained, from
      end
      owed = owed + cost
      return falls_to(0)
    end,

    corrections = function()
      local function credit(amount)
        if amount < owed then owed = owed - amount else owed, drained = 0, 0 end
      end
      local function cancel(cost, mark, mark_rest)
        local empty, rest = falls_to(0)
        if empty < mark or empty == mark and rest <= mark_rest then credit(cost) end
      end
      local function most_debt(limit, horizon)
        return (units > 0 and limit + muldiv(horizon, units, 0, interval) or 2 ^ 53) - owed
      end
      return credit, cancel, most_debt
    end,
  }
end

-- The whole units that stand in a leaky bucket's queue, from a bucket's state.
local function queued(units, interval, now, owed, drained, starts)
  local gone, part = muldiv(max(starts - now, 0), units, drained, interval)
  return max(owed - gone - min(part, 1), 0)
end
