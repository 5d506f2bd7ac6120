-- Reads the call, the time and the key's state. docs/distributed.md gives the stored form.
--
-- The state names its own algorithm and parameters (`rule`, `a`, `b`), so that a caller with another policy
-- can read it. To such a caller the state is `foreign`. `born` is when the stored rule began counting.

local VERSION, LAYOUT = 1, '<BBdddddddddddd'
local BUCKET, SLIDING_LOG, SLIDING_WINDOW, FIXED_WINDOW, WEIGHTED_WINDOW = 1, 2, 3, 4, 5

local function open(rule, a, b, seen, now, latest, s1, s2, s3, s4)
  if rule == BUCKET then return bucket(a, b, seen, now, s1, s2, s3, s4) end
  -- No call can run before a window's latest turn, so bookings that leave by then no longer count.
  local at = max(now, latest)
  if rule == WEIGHTED_WINDOW then return weighted(a, at, s1, s2, s3) end
  return window(rule == FIXED_WINDOW and window_end or slides_out, a, b, at, s1, s2, s3, s4)
end

local verb, leaky, own_rule, own_a, own_b, limit, x1, x2, x3, x4, x5 = struct.unpack('<BBBdddddddd', ARGV[1])
leaky = leaky == 1

local time = redis.call('TIME')
local clock = time[1] * 1000000 + time[2]

local version, rule, a, b, born, seen = VERSION, own_rule, own_a, own_b, clock, clock
local paused, latest, waiting, waiting_until, s1, s2, s3, s4 = 0, 0, 0, 0, 0, 0, 0, 0
local stored = redis.call('GET', KEYS[1])
if stored and #stored == 98 then
  version, rule, a, b, born, seen, paused, latest, waiting, waiting_until, s1, s2, s3, s4 =
    struct.unpack(LAYOUT, stored)
end
if stored and (#stored ~= 98 or version ~= VERSION or rule < BUCKET or rule > WEIGHTED_WINDOW) then
  return redis.error_reply('ERR the key does not hold ratesluice state of version 1')
end

-- If the clock has stepped back, time stands still until it catches up: nothing is refilled twice.
local now = max(clock, seen)
if waiting_until <= now then waiting = 0 end

local ledger, changed = open(rule, a, b, seen, now, latest, s1, s2, s3, s4)
local foreign = rule ~= own_rule or a ~= own_a or b ~= own_b
-- Whether `ledger` has been replaced by a new one under the caller's rule.
local renewed = false
