-- When the fixed window that holds `time` ends. Windows of one `period` start `phase` after each multiple of it.
-- A negative `phase` stands for calendar months, and is their offset less 28 days.
local function window_end(period, phase, time)
  if phase >= 0 then return time - (time - phase) % period + period end

  -- Years start in March here, so the leap day comes last and the months repeat 153 days in every five.
  -- Counted in quarters of a day, centuries and years each have one length.
  local DAY, DAYS_BEFORE_1970, floor = 86400000000, 719468, math.floor
  local offset = phase + 28 * DAY
  local quarters = 4 * (floor((time - offset) / DAY) + DAYS_BEFORE_1970) + 3
  local in_century = 4 * floor(quarters % 146097 / 4) + 3
  local year = 100 * floor(quarters / 146097) + floor(in_century / 1461)
  local next_month = floor((5 * floor(in_century % 1461 / 4) + 2) / 153) + 1
  if next_month == 12 then year, next_month = year + 1, 0 end
  local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
  return (365 * year + leap_days + floor((153 * next_month + 2) / 5) - DAYS_BEFORE_1970) * DAY + offset
end
