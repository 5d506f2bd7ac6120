-- The log: a sorted set of a window's older bookings, each scored by the time at which it leaves.

-- The server runs nothing else meanwhile, so no walk may be longer. It covers a window's 3,600 slots.
local LONGEST_WALK = 4094

-- Runs a command on the log, or gives nil if the log is out of reach. That happens while a cluster moves its
-- slot: the caller then names no log, or the node that gives up the slot refuses to create one.
local function on_log(command, log, ...)
  if not log then return end
  local reply = redis.pcall(command, log, ...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if not string.find(reply.err, 'non local key', 1, true) then error(reply) end
end

local function add_entry(log, leave, cost)
  return on_log('ZADD', log, digits(leave), struct.pack('<dd', leave, cost))
end

-- When the entry of this rank leaves, if there is one.
local function leave_of(log, rank)
  local page = on_log('ZRANGE', log, digits(rank), digits(rank))
  return page and page[1] and struct.unpack('<d', page[1])
end

-- Walks the entries from the oldest, in pages that double. Gives the time of the first that is `found`.
-- Failing that, it gives nil and how many it saw, or nothing if the log is out of reach.
local function first_entry(log, found)
  local rank = 0
  repeat
    local page = on_log('ZRANGE', log, digits(rank), digits(2 * rank + 1))
    if not page then return end
    for _, member in ipairs(page) do
      local leave, cost = struct.unpack('<dd', member)
      if found(leave, cost) then return leave end
    end
    rank = rank + #page
  until #page == 0 or rank >= LONGEST_WALK
  return nil, rank
end
