-- What stands in a leaky bucket's queue, from a bucket's state: whole units, and `interval`ths of one.
local function queued(units, interval, now, owed, drained, starts, backlog)
  local gone, part = muldiv(max(starts - now, 0), units, drained, interval)
  local parts = backlog - part
  local whole = owed - gone + math.floor(parts / interval)
  if whole < 0 then return 0, 0 end
  return whole, parts % interval
end

-- The ledger of the token bucket and the leaky bucket: a level that drains by `units` every `interval`.
--
-- The level is `owed - drained / interval`, so polling loses no fraction. A booking's mark is the moment
-- at which it left the bucket due to be empty: any booking behind it puts that moment later.
--
-- A charge for a later time, `starts`, raises the level by a gap that drains until then. The gap is no part
-- of a queue, but the `backlog` before it is, which counts in `interval`ths of a unit.
local function bucket(units, interval, seen, now, owed, drained, starts, backlog)
  local gone
  gone, drained = muldiv(now - seen, units, drained, interval)
  owed = owed - gone
  if owed <= 0 then owed, drained = 0, 0 end
  if backlog > 0 then backlog = max(min(backlog - (now - seen) * units, (starts - now) * units), 0) end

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
    state = function() return owed, drained, starts, backlog end,

    charge = function(cost, from)
      if from > now and falls_to(0) <= from then
        local whole, parts = queued(units, interval, now, owed, drained, starts, backlog)
        owed, drained = muldiv(from - now, units, interval - 1, interval)
        drained, starts, backlog = interval - 1 - drained, from, whole * interval + parts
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
        local is_last = empty < mark or empty == mark and rest <= mark_rest
        if is_last then credit(cost) end
        return is_last
      end
      local function most_debt(limit, horizon)
        return (units > 0 and limit + muldiv(horizon, units, 0, interval) or 2 ^ 53) - owed
      end
      return credit, cancel, most_debt
    end,
  }
end
