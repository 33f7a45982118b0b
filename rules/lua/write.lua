-- Replaces fields, each only if it still holds what the caller last saw.
-- ARGV: format, version, token, channel, then field, old value and new value ('' for none).
-- Returns the token that was replaced, or nil for a hash of another format.
local key = KEYS[1]
local head = redis.call('HMGET', key, 'format', 'version', 'token')
if head[1] and head[1] ~= ARGV[1] then return false end
local version = math.max(tonumber(head[2] or '0') or 0, tonumber(ARGV[2]))
redis.call('HSET', key, 'format', ARGV[1], 'version', string.format('%d', version), 'token', ARGV[3])
for i = 5, #ARGV, 3 do
  if (redis.call('HGET', key, ARGV[i]) or '') == ARGV[i + 1] then
    if ARGV[i + 2] == '' then
      redis.call('HDEL', key, ARGV[i])
    else
      redis.call('HSET', key, ARGV[i], ARGV[i + 2])
    end
  end
end
redis.pcall('PUBLISH', ARGV[4], '1') -- an ACL may forbid it; polling still finds the change
return head[3] or ''
