-- Writes the state, set to expire once the allowance is whole again, and replies.

-- A new `born` keeps the old ledger's bookings from being taken for this one's.
if renewed then rule, a, b, born = own_rule, own_a, own_b, max(now, born + 1) end

local idle = max(now, paused, latest, (ledger.falls_to(0)))
if changed then
  local expires = waiting > 0 and max(idle, waiting_until) or idle
  local state = struct.pack(LAYOUT, VERSION, rule, a, b, born, now, paused, latest, waiting, waiting_until,
    ledger.state())
  if expires == now then
    redis.call('UNLINK', KEYS[1], KEYS[2])
  elseif expires == math.huge then
    redis.call('SET', KEYS[1], state)
  else
    redis.call('SET', KEYS[1], state, 'PXAT', expiry(expires))
  end
end

local used = ledger.owed()
local remaining = available(used, limit, leaky, paused > now or latest > now)
-- A bucket's level includes the gap before a charge for a later time, which no one has used.
if rule == BUCKET and select(3, ledger.state()) > now then
  local whole, parts = queued(a, b, now, ledger.state())
  used = whole + min(parts, 1)
end
return struct.pack('<dddddddddd', outcome, turn > now and turn - clock or 0, cost, used, remaining,
  idle > now and idle - clock or 0, born, mark, mark_rest or 0, turn)
