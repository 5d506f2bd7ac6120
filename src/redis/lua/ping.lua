#!lua
-- A script of its own, which fails if the other would. A replica or a full server refuses to start one that has
-- the line above, so what is left to check is the ACL.

local KEY = 'ratesluice:{ping}'
local COMMANDS = {
  { 'EVALSHA', '', '0' }, { 'TIME' }, { 'GET', KEY }, { 'SET', KEY, '' }, { 'UNLINK', KEY }, { 'PEXPIREAT', KEY, '0' },
  { 'ZADD', KEY, '0', '' }, { 'ZREM', KEY, '' }, { 'ZRANGE', KEY, '0', '0' }, { 'ZCOUNT', KEY, '0', '0' },
  { 'ZRANGEBYSCORE', KEY, '0', '0' }, { 'ZREMRANGEBYSCORE', KEY, '0', '0' },
}

local denied = {}
for _, command in ipairs(COMMANDS) do
  if not redis.acl_check_cmd(unpack(command)) then table.insert(denied, command[1]) end
end
if #denied > 0 then
  return redis.error_reply('NOPERM the ACL must allow ' .. table.concat(denied, ', ') .. ' on the keys ratesluice:*')
end
