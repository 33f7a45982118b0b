-- KEYS: points (stream), reports (hash), seen (sorted set)
-- ARGV: cursor, most entries, ms within which an instance must have published
-- Returns the new cursor, the number of entries, an instance and its points for each entry,
-- and then the reports.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local entries = redis.call('XRANGE', KEYS[1], '(' .. ARGV[1], '+', 'COUNT', ARGV[2])
local reply = {ARGV[1], tostring(#entries)}
for _, entry in ipairs(entries) do
  reply[1] = entry[1]
  reply[#reply + 1] = entry[2][1]
  reply[#reply + 1] = entry[2][2]
end
if #entries < tonumber(ARGV[2]) then
  for _, instance in ipairs(redis.call('ZRANGEBYSCORE', KEYS[3], now - ARGV[3], '+inf')) do
    reply[#reply + 1] = redis.call('HGET', KEYS[2], instance) or nil
  end
end
return reply
