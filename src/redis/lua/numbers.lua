-- The files of this directory are joined into one script: this one, the three ledgers, state.lua, verbs.lua.
--
-- Lua has only doubles. Every number here is a whole one below 2^53, which a double holds exactly.
-- Times are microseconds since 1970.

local min, max, NEVER = math.min, math.max, math.huge
local EXACT = 2 ^ 53

-- The quotient and remainder of (a * b + carry) / divisor, exact even where the product is not.
-- The divisor is at most 2^52.
local function muldiv(a, b, carry, divisor)
  local product = a * b + carry
  if product < EXACT then
    local rest = product % divisor
    return (product - rest) / divisor, rest
  end
  local quotient, rest = muldiv(0, 0, carry, divisor)
  local b_quotient, b_rest = muldiv(0, 0, b, divisor)
  while a > 0 do
    local bit = a % 2
    quotient, rest = quotient + bit * b_quotient, rest + bit * b_rest
    if rest >= divisor then quotient, rest = quotient + 1, rest - divisor end
    a, b_quotient, b_rest = (a - bit) / 2, b_quotient * 2, b_rest * 2
    if b_rest >= divisor then b_quotient, b_rest = b_quotient + 1, b_rest - divisor end
  end
  return quotient, rest
end

local function muldiv_up(a, b, divisor)
  return (muldiv(a, b, divisor - 1, divisor))
end

-- Left to themselves, some servers write a round number with an exponent.
local function digits(number)
  return string.format('%d', number)
end

-- Expiry is in milliseconds, and must not come early.
local function expiry(time)
  return digits(muldiv_up(time, 1, 1000))
end
