-- Reads the call, the time and the state of each limit. docs/distributed.md gives the stored form.
--
-- A call applies a plan: one limit or several. Its keys are each limit's state; then, for quotas, the account,
-- which has what holds under every plan; then each limit's log.

local VERSION, LAYOUT, ACCOUNT_LAYOUT = 1, '<BBdddddddddddd', '<Bdddd'
local BUCKET, SLIDING_LOG, SLIDING_WINDOW, FIXED_WINDOW, WEIGHTED_WINDOW = 1, 2, 3, 4, 5
local UNREADABLE = 'ERR the key does not hold ratesluice state of version 1'

local function open(log, rule, a, b, seen, now, latest, s1, s2, s3, s4)
  if rule == BUCKET then return bucket(a, b, seen, now, s1, s2, s3, s4) end
  -- No call can run before a window's latest turn, so bookings that leave by then no longer count.
  local at = max(now, latest)
  if rule == WEIGHTED_WINDOW then return weighted(a, at, s1, s2, s3) end
  return window(log, rule == FIXED_WINDOW and window_end or slides_out, a, b, at, s1, s2, s3, s4)
end

local verb, count, accounts, has_logs, x1, x2, x3, x4, x5, position = struct.unpack('<BBBBddddd', ARGV[1])

-- A node that is importing the slot lets a script declare one key. The others then come as arguments.
local keys = KEYS
if #KEYS < count + accounts + has_logs * count then keys = { KEYS[1], unpack(ARGV, 2) } end

local time = redis.call('TIME')
local clock = time[1] * 1000000 + time[2]

-- If the clock has stepped back, time stands still until it catches up: nothing is refilled twice.
local now, paused = clock, 0

-- A reset cannot name the states of other plans, so it voids all that were born before `valid_from`.
local account_key, valid_from, last_born, account_expires = accounts == 1 and keys[count + 1], 0, 0, 0
local account = account_key and redis.call('GET', account_key)
if account then
  if #account ~= 33 or account:byte() ~= VERSION then return redis.error_reply(UNREADABLE) end
  valid_from, last_born, paused, account_expires = select(2, struct.unpack(ACCOUNT_LAYOUT, account))
end

local states = {}
for index = 1, count do
  local state = redis.call('GET', keys[index])
  if state then
    if #state ~= 98 then return redis.error_reply(UNREADABLE) end
    local version, rule, _, _, born, seen, its_pause = struct.unpack('<BBddddd', state)
    if version ~= VERSION or rule < BUCKET or rule > WEIGHTED_WINDOW then return redis.error_reply(UNREADABLE) end
    if born >= valid_from then states[index], now, paused = state, max(now, seen), max(paused, its_pause) end
  end
end

-- A state names its own algorithm and parameters (`rule`, `a`, `b`), so that a caller with another policy
-- can read it. `born` is when the stored rule began counting. `size` is the burst, the capacity or the count.
local limits = {}
for index = 1, count do
  local leaky, own_rule, own_a, own_b, size, marks
  leaky, own_rule, own_a, own_b, size, marks = struct.unpack('<BBddd', ARGV[1], position)
  position = marks + 24

  local _, rule, a, b, born, seen = nil, own_rule, own_a, own_b, max(clock, valid_from), now
  local latest, waiting, waiting_until, s1, s2, s3, s4 = 0, 0, 0, 0, 0, 0, 0
  if states[index] then
    _, rule, a, b, born, seen, _, latest, waiting, waiting_until, s1, s2, s3, s4 = struct.unpack(LAYOUT, states[index])
  end

  local log = has_logs == 1 and keys[count + accounts + index]
  local ledger, changed = open(log, rule, a, b, seen, now, latest, s1, s2, s3, s4)
  limits[index] = {
    leaky = leaky == 1, own_rule = own_rule, own_a = own_a, own_b = own_b, size = size, marks = marks,
    rule = rule, a = a, b = b, born = born, latest = latest, log = log, ledger = ledger, changed = changed,
    waiting = waiting_until > now and waiting or 0, waiting_until = waiting_until,
    -- The verbs fill these in: when it has room for the call, and the mark of its booking.
    ready = now, mark = 0, mark_rest = 0,
  }
end
