-- Reads and writes a key's state. docs/distributed.md gives the stored form.
--
-- The state names the rule by which it drains (`rule`, `a`, `b`), so a caller with another policy can
-- read it. The rule's ledger offers:
--   owed()                    the units that count now, rounded up
--   falls_to(level)           when no more than `level` will count (any past time if that is so now)
--   charge(cost, from, turn)  books a call that could have run at `from` but for the ledger; gives its mark
--   credit(amount, mark), cancel(cost, mark...), most_debt(limit, horizon), state()

local VERSION, LAYOUT = 1, '<BBdddddddddddd'
local BUCKET, SLIDING_LOG, SLIDING_WINDOW, FIXED_WINDOW, WEIGHTED_WINDOW = 1, 2, 3, 4, 5

local verb, leaky, own_rule, own_a, own_b, limit, x1, x2, x3, x4, x5 = struct.unpack('<BBBdddddddd', ARGV[1])

local time = redis.call('TIME')
local clock = time[1] * 1000000 + time[2]

local rule, a, b, born, seen = own_rule, own_a, own_b, clock, clock
local paused, latest, waiting, waiting_until, s1, s2, s3, s4 = 0, 0, 0, 0, 0, 0, 0, 0
local stored = redis.call('GET', KEYS[1])
if stored then
  local version, known = stored:byte(1, 2)
  if #stored ~= 98 or version ~= VERSION or known < BUCKET or known > WEIGHTED_WINDOW then
    return redis.error_reply('ERR the key does not hold ratesluice state of version 1')
  end
  version, rule, a, b, born, seen, paused, latest, waiting, waiting_until, s1, s2, s3, s4 =
    struct.unpack(LAYOUT, stored)
end

-- If the clock has stepped back, time stands still until it catches up: nothing is refilled twice.
local now = max(clock, seen)
if waiting_until <= now then waiting = 0 end

local function open(...)
  if rule == BUCKET then return bucket(a, b, seen, now, ...) end
  -- No call can run before a window's latest turn, so what has left by then is of no account.
  local at = max(now, latest)
  if rule == WEIGHTED_WINDOW then return weighted(a, at, ...) end
  return window(function(turn, waited)
    if rule == SLIDING_WINDOW then return slot_leaves(a, b, turn, waited) end
    return turn + a - (rule == FIXED_WINDOW and turn % a or 0)
  end, at, ...)
end

local ledger = open(s1, s2, s3, s4)
local changed = ledger.trimmed

local function is_foreign()
  return rule ~= own_rule or a ~= own_a or b ~= own_b
end

-- Starts a ledger under the caller's rule. Earlier bookings lose their claim on it.
local function adopt(...)
  rule, a, b, born, seen = own_rule, own_a, own_b, max(now, born + 1), now
  ledger = open(...)
end

local function save(idle)
  if waiting > 0 then idle = max(idle, waiting_until) end
  if idle <= now then return redis.call('UNLINK', KEYS[1], KEYS[2]) end
  local state = struct.pack(LAYOUT, VERSION, rule, a, b, born, now, paused, latest, waiting, waiting_until,
    ledger.state())
  if idle == NEVER then return redis.call('SET', KEYS[1], state) end
  redis.call('SET', KEYS[1], state, 'PXAT', expiry(idle))
end
