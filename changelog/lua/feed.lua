-- Manages a change feed's consumer lease and its latest heartbeat, and returns both.
-- KEYS, after the common two: the feed's hash.
-- ARGV, after the common three: the consumer's name, the action, and for the action 'heartbeat'
-- the heartbeat's time on this server's clock and the epoch in which that clock was read.
local feed, consumer, action = KEYS[3], ARGV[4], ARGV[5]

local lease = redis.call('HMGET', feed, 'consumer', 'expiry')
local holder = tonumber(lease[2] or '0') > now and lease[1] or ''

if action == 'release' and holder == consumer then
  holder = ''
  redis.call('HDEL', feed, 'consumer', 'expiry')
elseif holder == consumer or holder == '' and action == 'acquire' then
  holder = consumer
  redis.call('HSET', feed, 'consumer', consumer, 'expiry', format_int(now + head.lease))
  redis.call('PEXPIRE', feed, 10 * head.lease)
  -- Another epoch may be on another server, whose clock the heartbeat's time does not refer to.
  if action == 'heartbeat' and ARGV[7] == head.epoch then
    redis.call('HSET', feed, 'time', ARGV[6], 'epoch', head.epoch, 'seq', format_int(head.seq))
  end
end

local heartbeat = redis.call('HMGET', feed, 'time', 'epoch', 'seq')
return {format_int(now), head.epoch, holder, heartbeat[1] or '0', heartbeat[2] or '', heartbeat[3] or '0'}
