-- The ledger of the weighted window. `current` is the count of the window that `ends`, and `previous`,
-- the count of the one before, weighs as much as is left of the current one. A booking's mark is
-- the end of its window.
local function weighted(period, at, ends, current, previous)
  local function advance(time)
    if time < ends then return end
    previous, current = time < ends + period and current or 0, 0
    at, ends = time, time - time % period + period
  end

  advance(at)

  return {
    state = function() return ends, current, previous, 0 end,
    owed = function() return current + muldiv(previous, ends - at, period - 1, period) end,

    falls_to = function(level)
      if current > level then return ends + period - muldiv(level, period, 0, current) end
      if current + previous <= level then return 0 end
      return ends - muldiv(level - current, period, 0, previous)
    end,

    charge = function(cost, _, turn)
      advance(turn)
      current = current + cost
      return ends
    end,

    corrections = function()
      local function credit(amount, mark)
        if mark == ends then current = max(current - amount, 0) end
        if mark == ends - period then previous = max(previous - amount, 0) end
      end
      return credit, credit, function() return 2 ^ 32 - 1 - current end
    end,
  }
end
