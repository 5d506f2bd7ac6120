-- The verbs, each written once over the ledgers. script.rs has the meaning of their arguments.

local TAKE, CHARGE, CREDIT, CANCEL, PAUSE, RESET, UNDO = 1, 2, 3, 4, 5, 6, 7
local PASSED, RATE_EXCEEDED, PAUSED, QUEUE_FULL = 0, 1, 2, 3
-- Live waiters renew `waiting` more often than this, so it expires only if their processes have crashed.
local WAITING_LAPSE = 2000000

local function available(limit, owed, now, paused)
  if paused > now or limit.latest > now or owed > limit.size or limit.leaky and owed > 0 then return 0 end
  return limit.size - owed
end

-- Whether the state was written under another rule than the caller's.
local function is_foreign(limit)
  return limit.rule ~= limit.own_rule or limit.a ~= limit.own_a or limit.b ~= limit.own_b
end

-- Starts a ledger under the caller's rule. A new `born` keeps the old one's bookings from being taken for its own.
local function renew(limit, now, s1, s2, s3, s4)
  limit.rule, limit.a, limit.b, limit.born = limit.own_rule, limit.own_a, limit.own_b, max(now, limit.born + 1)
  limit.ledger = open(limit.log, limit.rule, limit.a, limit.b, now, now, limit.latest, s1, s2, s3, s4)
end

local outcome, refused_by, turn, cost = PASSED, 1, now, 0

if verb == TAKE then
  local least, most, max_wait, waiting_change, lease_life = x1, x2, x3, x4, x5
  local from = max(now, paused)
  cost = most

  for index = 1, count do
    local limit = limits[index]
    -- The stored bucket has another rate. If its level is within the caller's burst, switch to the caller's rate.
    if limit.rule == BUCKET and limit.own_rule == BUCKET and is_foreign(limit) and limit.ledger.owed() <= limit.size then
      local owed, drained, starts, backlog = limit.ledger.state()
      drained, backlog = muldiv(drained, limit.own_b, 0, limit.b), muldiv(backlog, limit.own_b, 0, limit.b)
      renew(limit, now, owed, drained, starts, backlog)
      limit.changed = most > 0
    end

    local ledger, at, refusal = limit.ledger, now, PASSED
    if least > 0 then at = max(from, limit.latest, (ledger.falls_to(limit.leaky and 0 or limit.size - least))) end
    if at > now then
      if at - clock > max_wait then refusal = paused > now and PAUSED or RATE_EXCEEDED end
      if limit.leaky and waiting_change >= 0 then
        local level = limit.rule == BUCKET and queued(limit.a, limit.b, now, ledger.state()) or ledger.owed()
        if level + limit.waiting + least > limit.size then refusal = QUEUE_FULL end
      end
    end
    if refusal ~= PASSED and (outcome == PASSED or at > limits[refused_by].ready) then outcome, refused_by = refusal, index end
    limit.ready, turn = at, max(turn, at)
    if cost > least then cost = max(least, min(cost, available(limit, ledger.owed(), now, paused))) end
  end
  if outcome ~= PASSED then cost = 0 end

  for index = 1, count do
    local limit = limits[index]
    if limit.leaky and (waiting_change < 0 or waiting_change > 0 and outcome == PASSED) then
      if outcome == PASSED then limit.waiting = max(limit.waiting + waiting_change, 0) end
      limit.waiting_until, limit.changed = now + WAITING_LAPSE, true
    end

    if cost > 0 then
      -- A call that another limit holds back comes to this one at its turn, as if after a pause.
      local start = limit.ready < turn and turn or from
      -- The caller's rule replaces a foreign one only on a grant, when what that still counts fits the new limit.
      if is_foreign(limit) then
        local carried = limit.leaky and 0 or min(limit.ledger.owed(), limit.size - cost)
        start, limit.latest = turn, turn > now and turn or 0
        renew(limit, now, 0, 0, 0, 0)
        limit.ledger.charge(carried, start, turn)
      end
      -- A lease, which only a lone bucket gives, may be spent at the very end of its life. So it is charged as of then.
      if lease_life > 0 then
        limit.ledger.charge(0, now + lease_life)
        cost = max(least, min(cost, limit.size - limit.ledger.owed()))
      end
      if limit.rule ~= BUCKET and turn > now then limit.latest = turn end
      limit.changed, limit.mark, limit.mark_rest = true, limit.ledger.charge(cost, start, turn)
    end
  end
else
  if verb == PAUSE then paused = max(paused, now + x1) end
  if verb == RESET then paused, valid_from = 0, max(now, last_born + 1) end

  for index = 1, count do
    local limit = limits[index]
    limit.changed = true
    if verb == CHARGE then
      local extra, horizon = x1, x2
      -- A state outlives its debt while the plan's other limits have some. Its rate has no say then.
      if is_foreign(limit) and limit.ledger.owed() == 0 then renew(limit, now, 0, 0, 0, 0) end
      local _, _, most_debt = limit.ledger.corrections()
      limit.ledger.charge(max(min(extra, most_debt(limit.size, horizon)), 0), now, max(now, limit.latest))
    elseif verb == CREDIT or verb == CANCEL or verb == UNDO then
      local amount, its_turn, its_born, its_mark, its_rest = x1, x2, struct.unpack('<ddd', ARGV[1], limit.marks)
      local credit, cancel = limit.ledger.corrections()
      if verb == CREDIT and (its_born == limit.born or limit.rule == BUCKET) then credit(amount, its_mark) end
      if verb == CANCEL and its_born == limit.born and now < its_turn then cancel(amount, its_mark, its_rest) end
      if verb == UNDO and its_born == limit.born and not cancel(amount, its_mark, its_rest) and limit.rule == BUCKET then
        -- Others are booked behind it. What has refilled in its place might have spilled over, so only the part
        -- that is still owed comes back; and nothing, if a turn that is still to come may have counted on it.
        local has_turns = limit.leaky or paused > now or limit.ledger.owed() > limit.size
        if not has_turns then credit(min(amount, (muldiv(max(its_mark - now, 0), limit.a, 0, limit.b)))) end
      end
    elseif verb == RESET then
      limit.latest, limit.waiting = 0, 0
      renew(limit, now, 0, 0, 0, 0)
    end
  end
end
