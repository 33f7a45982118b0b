-- Deletes the records that store.lua took out of an index.
-- KEYS: each record's hash. ARGV: for each record, its field and the expiry that the index had.
for i, key in ipairs(KEYS) do
  local field, expiry = ARGV[2 * i - 1], tonumber(ARGV[2 * i])
  -- With another expiry, it is a later record with its own index member.
  local value = redis.pcall('HGET', key, field)
  if type(value) == 'string' and read_expiry(value) == expiry then redis.call('HDEL', key, field) end
end
return 1
