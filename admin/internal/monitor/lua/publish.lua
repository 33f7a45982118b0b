-- KEYS: points (stream), reports (hash), seen (sorted set)
-- ARGV: instance, points, report, ms until an instance is forgotten, ms of history,
--       most instances, most stream entries
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

for _, gone in ipairs(redis.call('ZRANGEBYSCORE', KEYS[3], '-inf', now - ARGV[4])) do
  redis.call('HDEL', KEYS[2], gone)
  redis.call('ZREM', KEYS[3], gone)
end
if redis.call('ZSCORE', KEYS[3], ARGV[1]) or redis.call('ZCARD', KEYS[3]) < tonumber(ARGV[6]) then
  -- The set may have been evicted alone; reports that it does not name would never be removed.
  if redis.call('EXISTS', KEYS[3]) == 0 then redis.call('DEL', KEYS[2]) end
  redis.call('ZADD', KEYS[3], now, ARGV[1])
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
  redis.call('PEXPIRE', KEYS[2], ARGV[4])
  redis.call('PEXPIRE', KEYS[3], ARGV[4])
end

redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[7], '*', ARGV[1], ARGV[2])
redis.call('XTRIM', KEYS[1], 'MINID', string.format('%d', now - ARGV[5]))
redis.call('PEXPIRE', KEYS[1], ARGV[5])
return 1
