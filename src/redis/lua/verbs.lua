-- The verbs, each written once over the ledgers. script.rs has the meaning of their arguments.

local TAKE, CHARGE, CREDIT, CANCEL, PAUSE, RESET = 1, 2, 3, 4, 5, 6
local PASSED, RATE_EXCEEDED, PAUSED, QUEUE_FULL = 0, 1, 2, 3
-- Live waiters renew `waiting` more often than this, so it expires only if their processes have crashed.
local WAITING_LAPSE = 2000000

local function available(owed, limit, leaky, blocked)
  if blocked or owed > limit or leaky and owed > 0 then return 0 end
  return limit - owed
end

local outcome, turn, cost, mark, mark_rest = PASSED, now, 0, 0, 0

if verb == TAKE then
  local least, most, max_wait, waiting_change, lease_life = x1, x2, x3, x4, x5

  -- The stored bucket has another rate. If its level is within the caller's limit, switch to the caller's rate.
  if foreign and rule == BUCKET and own_rule == BUCKET and ledger.owed() <= limit then
    local owed, drained, starts, backlog = ledger.state()
    drained, backlog = muldiv(drained, own_b, 0, b), muldiv(backlog, own_b, 0, b)
    ledger = bucket(own_a, own_b, now, now, owed, drained, starts, backlog)
    a, b, foreign, renewed, changed = own_a, own_b, false, true, most > 0
  end

  local from = max(now, paused)
  if least > 0 then turn = max(from, latest, (ledger.falls_to(leaky and 0 or limit - least))) end
  if turn > now then
    if turn - clock > max_wait then outcome = paused > now and PAUSED or RATE_EXCEEDED end
    if leaky and waiting_change >= 0 then
      local level = rule == BUCKET and queued(a, b, now, ledger.state()) or ledger.owed()
      if level + waiting + least > limit then outcome = QUEUE_FULL end
    end
  end

  if waiting_change < 0 or waiting_change > 0 and outcome == PASSED then
    if outcome == PASSED then waiting = max(waiting + waiting_change, 0) end
    waiting_until, changed = now + WAITING_LAPSE, true
  end

  if outcome == PASSED then
    cost = most
    if most > least then
      cost = max(least, min(most, available(ledger.owed(), limit, leaky, max(paused, latest) > now)))
    end
  end

  if cost > 0 then
    -- The caller's rule replaces a foreign one only on a grant, when what that still counts fits the new limit.
    if foreign then
      local carried = leaky and 0 or min(ledger.owed(), limit - cost)
      from, latest, renewed = turn, turn > now and turn or 0, true
      ledger = open(own_rule, own_a, own_b, now, now, latest, 0, 0, 0, 0)
      ledger.charge(carried, from, turn)
    end
    -- A lease may be spent at the very end of its life, so it is charged as of then.
    if lease_life > 0 then
      ledger.charge(0, now + lease_life)
      cost = max(least, min(cost, limit - ledger.owed()))
    end
    if own_rule ~= BUCKET and turn > now then latest = turn end
    changed, mark, mark_rest = true, ledger.charge(cost, from, turn)
  end
else
  local credit, cancel, most_debt = ledger.corrections()
  changed = true
  if verb == CHARGE then
    local extra, horizon = x1, x2
    ledger.charge(max(min(extra, most_debt(limit, horizon)), 0), now, max(now, latest))
  elseif verb == CREDIT or verb == CANCEL then
    local amount, ledger_born, its_mark, its_rest, its_turn = x1, x2, x3, x4, x5
    if verb == CREDIT and (ledger_born == born or rule == BUCKET) then credit(amount, its_mark) end
    if verb == CANCEL and ledger_born == born and now < its_turn then cancel(amount, its_mark, its_rest) end
  elseif verb == PAUSE then
    paused = max(paused, now + x1)
  elseif verb == RESET then
    paused, latest, waiting = 0, 0, 0
    ledger = open(own_rule, own_a, own_b, now, now, latest, 0, 0, 0, 0)
  end
end
