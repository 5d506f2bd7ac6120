-- The verbs, each written once over the ledgers. script.rs has the meaning of their arguments.

local TAKE, CHARGE, CREDIT, CANCEL, PAUSE, RESET = 1, 2, 3, 4, 5, 6
local PASSED, RATE_EXCEEDED, PAUSED, QUEUE_FULL = 0, 1, 2, 3
-- Waiters renew their count more often than this, so only the count of crashed ones lapses.
local WAITING_LAPSE = 2000000

local function available()
  if paused > now or latest > now then return 0 end
  local owed = ledger.owed()
  if leaky == 1 and owed > 0 then return 0 end
  return max(limit - owed, 0)
end

local function time_until(moment)
  return moment > now and moment - clock or 0
end

local function queue_is_full(cost)
  return (ledger.queued or ledger.owed)() + waiting + cost > limit
end

local function take(least, most, max_wait, joining, hold)
  -- A level that the caller's bucket could have reached by itself may as well drain at the caller's rate.
  if rule == BUCKET and own_rule == BUCKET and is_foreign() and ledger.owed() <= limit then
    local owed, drained, starts = ledger.state()
    adopt(owed, muldiv(drained, own_b, 0, b), starts)
    changed = most > 0
  end

  local from = max(now, paused)
  local turn = least == 0 and now or max(from, latest, ledger.falls_to(leaky == 1 and 0 or limit - least))
  local outcome = PASSED
  if leaky == 1 and joining >= 0 and turn > now and queue_is_full(least) then
    outcome = QUEUE_FULL
  elseif time_until(turn) > max_wait then
    outcome = paused > now and PAUSED or RATE_EXCEEDED
  end

  if outcome == PASSED then waiting = max(waiting + joining, 0) end
  if joining < 0 or joining > 0 and outcome == PASSED then
    waiting_until, changed = now + WAITING_LAPSE, true
  end

  local cost = min(most, max(least, available()))
  if outcome ~= PASSED or cost == 0 then return outcome, turn, 0, 0 end

  -- Another rule gives way only here, where what it still counts at the turn fits the caller's limit.
  if is_foreign() then
    local carried = leaky == 1 and 0 or min(ledger.owed(), limit - cost)
    from, latest = turn, turn > now and turn or 0
    adopt(0, 0, 0, 0)
    ledger.charge(carried, from, turn)
  end
  -- A lease may be spent at its very end, so it is charged as of then.
  if hold > 0 then
    ledger.charge(0, now + hold)
    cost = max(least, min(cost, available()))
  end
  if rule ~= BUCKET and turn > now then latest = turn end
  changed = true
  return PASSED, turn, cost, ledger.charge(cost, from, turn)
end

local outcome, turn, cost, mark, mark_rest = PASSED, now, 0, 0
if verb == TAKE then
  outcome, turn, cost, mark, mark_rest = take(x1, x2, x3, x4, x5)
else
  changed = true
  if verb == CHARGE then
    ledger.charge(max(min(x1, ledger.most_debt(limit, x2)), 0), now, max(now, latest))
  elseif verb == CREDIT and (x2 == born or rule == BUCKET) then
    ledger.credit(x1, x3)
  elseif verb == CANCEL and x2 == born and now < x5 then
    ledger.cancel(x1, x3, x4)
  elseif verb == PAUSE then
    paused = max(paused, now + x1)
  elseif verb == RESET then
    paused, latest, waiting = 0, 0, 0
    adopt(0, 0, 0, 0)
  end
end

local idle = max(ledger.falls_to(0), paused, latest)
if changed then save(idle) end
return struct.pack('<ddddddddd', outcome, time_until(turn), cost, available(), time_until(idle),
  born, mark, mark_rest or 0, turn)
