-- Extends the locks that the caller still owns.
-- KEYS: each lock's hash. ARGV: the token, the locks' TTL, then each lock's field.
local token, ttl = ARGV[1], tonumber(ARGV[2])
for i, key in ipairs(KEYS) do
  if owns_lock(key, ARGV[i + 2], token) then put_field(key, 'L' .. ARGV[i + 2], ttl, token) end
end
return 1
