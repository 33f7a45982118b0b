-- Stores an instance's news and returns the fleet's.
--
-- KEYS  1 meta (epoch, seq, count)   2 records by seq   3 records by expiry   4 model history
-- ARGV  1 the instance's epoch       2 its cursor       3 an unused epoch     4 channel
--       5 most records kept          6 most returned    7 its model revision  8 its model history, or ''
--       9... pairs of a record and its life in milliseconds
-- Reply epoch, cursor, model revision, model history if newer, records...
local meta, by_seq, by_expiry, models = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local function whole(n) return string.format('%.0f', n) end

local head = redis.call('HMGET', meta, 'epoch', 'seq', 'count')
local epoch, seq, count = head[1], tonumber(head[2]) or 0, tonumber(head[3]) or 0
local cursor = epoch == ARGV[1] and tonumber(ARGV[2]) or 0
local news = false

-- Lost keys or an older copy of the data start an epoch, in which every instance sends all it has.
-- With no records there is nothing to lose, so an idle fleet stores nothing.
if epoch and (cursor > seq or redis.call('ZCARD', by_seq) ~= count or redis.call('ZCARD', by_expiry) ~= count) then
  redis.call('DEL', meta)
  epoch, cursor = false, 0
end

if #ARGV > 8 then
  if not epoch then
    redis.call('DEL', by_seq, by_expiry)
    epoch = ARGV[3]
  end
  local time = redis.call('TIME')
  local micros = time[1] * 1000000 + time[2]
  local now = math.floor(micros / 1000)
  -- Sequence numbers follow the clock, so that none is used twice after a failover.
  seq = math.max(seq, micros)
  for i = 9, #ARGV, 2 do
    if redis.call('ZADD', by_seq, 'NX', whole(seq + 1), ARGV[i]) == 1 then
      redis.call('ZADD', by_expiry, whole(now + ARGV[i + 1]), ARGV[i])
      seq, news = seq + 1, true
    end
  end
  local expired = redis.call('ZCOUNT', by_expiry, '-inf', whole(now))
  local drop = math.max(math.min(expired, 2 * ARGV[6]), redis.call('ZCARD', by_seq) - ARGV[5])
  if drop > 0 then
    local records = redis.call('ZRANGE', by_expiry, 0, drop - 1)
    redis.call('ZREM', by_seq, unpack(records))
    redis.call('ZREM', by_expiry, unpack(records))
  end
  redis.call('HSET', meta, 'epoch', epoch, 'seq', whole(seq), 'count', redis.call('ZCARD', by_seq))
  local last = redis.call('ZRANGE', by_expiry, -1, -1, 'WITHSCORES')[2]
  for i = 1, 3 do redis.call('PEXPIREAT', KEYS[i], whole(tonumber(last) or now)) end
end

local revision, history = redis.call('HGET', models, 'revision') or '0', ''
if tonumber(revision) > tonumber(ARGV[7]) then
  history = redis.call('HGET', models, 'history') or ''
elseif tonumber(revision) < tonumber(ARGV[7]) and ARGV[8] ~= '' then
  redis.call('HSET', models, 'revision', ARGV[7], 'history', ARGV[8])
  revision, news = ARGV[7], true
end

if news then redis.pcall('PUBLISH', ARGV[4], '') end -- an ACL may forbid it; polling then does the job

local reply = {epoch or '', whole(cursor), revision, history}
if epoch and seq > cursor then
  local found = redis.call('ZRANGEBYSCORE', by_seq, '(' .. whole(cursor), '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[6])
  for i = 1, #found, 2 do reply[#reply + 1] = found[i] end
  reply[2] = whole(#found < 2 * ARGV[6] and seq or tonumber(found[#found]))
end
return reply
