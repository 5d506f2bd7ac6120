-- script.rs joins this file and the others into one script, which ends with load.lua, verbs.lua and save.lua.
-- Each run allocates every function, and every variable that one captures, again. That is much of its cost,
-- so those three files are mostly straight-line code.
--
-- Lua has only doubles. Every number here is a whole one below 2^53, which a double holds exactly.
-- Times are microseconds since 1970.

local min, max = math.min, math.max

-- The quotient and remainder of (a * b + carry) / divisor, exact even where the product is not.
-- The divisor is at most 2^52.
local function muldiv(a, b, carry, divisor)
  local product = a * b + carry
  if product < 2 ^ 53 then
    local rest = product % divisor
    return (product - rest) / divisor, rest
  end
  local rest, b_rest = carry % divisor, b % divisor
  local quotient, b_quotient = (carry - rest) / divisor, (b - b_rest) / divisor
  while a > 0 do
    local bit = a % 2
    quotient, rest = quotient + bit * b_quotient, rest + bit * b_rest
    if rest >= divisor then quotient, rest = quotient + 1, rest - divisor end
    a, b_quotient, b_rest = (a - bit) / 2, b_quotient * 2, b_rest * 2
    if b_rest >= divisor then b_quotient, b_rest = b_quotient + 1, b_rest - divisor end
  end
  return quotient, rest
end

-- Without this, some servers would write a round number with an exponent.
local function digits(number)
  return string.format('%d', number)
end

-- Expiry is in milliseconds, and must not come early.
local function expiry(time)
  return digits(muldiv(time, 1, 999, 1000))
end

-- A ledger is what one rule counts, as four numbers of state and these steps:
--   owed()                    the units that count now, rounded up
--   falls_to(level)           when no more than `level` will count (any past time if that is so now)
--   charge(cost, from, turn)  books a call that is ready at `from`; returns a mark that finds it again
--   state()                   the four numbers
--   corrections()             credit(amount, mark), cancel(cost, mark) and most_debt(limit, horizon)
