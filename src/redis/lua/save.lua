-- Writes the states that changed, and replies.
--
-- They are set to expire together, once every allowance is whole again. A node that is giving up their slot
-- runs no script that has only some of its keys there.

local function set(key, value, at)
  if at then redis.call('SET', key, value, 'PXAT', at) else redis.call('SET', key, value) end
end

local reply = struct.pack('<ddddd', outcome, refused_by - 1, turn > now and turn - clock or 0, cost, turn)
local expires, changed = now, false

for index = 1, count do
  local limit = limits[index]
  local ledger = limit.ledger
  local idle, used = max(now, paused, limit.latest, (ledger.falls_to(0))), ledger.owed()
  local remaining = available(limit, used, now, paused)
  -- A bucket's level includes the gap before a charge for a later time, which no one has used.
  if limit.rule == BUCKET and select(3, ledger.state()) > now then
    local whole, parts = queued(limit.a, limit.b, now, ledger.state())
    used = whole + min(parts, 1)
  end
  reply = reply .. struct.pack('<dddddd', used, remaining, idle > now and idle - clock or 0,
    limit.born, limit.mark, limit.mark_rest or 0)
  expires = max(expires, idle, limit.waiting > 0 and limit.waiting_until or 0)
end

local at = expires < math.huge and expiry(expires)
for index = 1, count do
  local limit = limits[index]
  if limit.changed then
    changed, last_born = true, max(last_born, limit.born)
    if expires == now then
      redis.call('UNLINK', keys[index])
      on_log('UNLINK', limit.log)
    else
      set(keys[index], struct.pack(LAYOUT, VERSION, limit.rule, limit.a, limit.b, limit.born, now, paused,
        limit.latest, limit.waiting, limit.waiting_until, limit.ledger.state()), at)
    end
  end
end

-- The account outlives the states of every plan, since a reset is known only to it.
if account_expires > expires then at = account_expires < math.huge and expiry(account_expires) end
account_expires = max(account_expires, expires)
if account_key and changed and account_expires > now then
  set(account_key, struct.pack(ACCOUNT_LAYOUT, VERSION, valid_from, last_born, paused, account_expires), at)
end

return reply
