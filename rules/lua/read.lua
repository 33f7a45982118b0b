-- Returns the whole hash, or nil if its token is still ARGV[1].
if (redis.call('HGET', KEYS[1], 'token') or '') == ARGV[1] then return false end
return redis.call('HGETALL', KEYS[1])
