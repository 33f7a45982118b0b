-- Stores the records whose IDs have not been published since the caller's position, and releases
-- the caller's locks. Returns the "epoch:id", field and expiry of each record that it evicted from an
-- index; their hashes are not in KEYS, so the caller passes them to evict.lua.
-- KEYS: meta, stream, the index of present records, the index of absent ones, each lock's hash, each
-- record's hash.
-- ARGV: the locks' token; whether the load succeeded; epoch and seq; the two indexes' budgets; the
-- number of locks; each lock's field; then for each record its ID, field, index (0 or 1), weight, ttl
-- and bytes.
local token, has_succeeded, epoch, seq, lock_count = ARGV[1], ARGV[2] == '1', ARGV[3], ARGV[4], tonumber(ARGV[7])
local evicted = {}
-- Absent records may take only half of one ID's fields.
local indexes = {
  ['0'] = {key = KEYS[3], budget = tonumber(ARGV[5]), fields = 256},
  ['1'] = {key = KEYS[4], budget = tonumber(ARGV[6]), fields = 128},
}
local PASS_TTL, MAX_EVICTIONS, ABSENT_KIND = 250, 64, 1

-- An index scores "weight:field:epoch:id" by expiry. Its member 'total' holds the weights' sum,
-- negated, so that the sum is lost only together with what it counts.
local function make_room(index, weight)
  local total = -tonumber(redis.call('ZSCORE', index.key, 'total') or 0)
  for _ = 1, MAX_EVICTIONS do
    local oldest = redis.call('ZRANGEBYSCORE', index.key, 1, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
    local expiry = tonumber(oldest[2] or '')
    if not expiry or expiry > now and total + weight <= index.budget then break end
    local old_weight, field, name = string.match(oldest[1], '^(%d+):(%x+):(.*)$')
    redis.call('ZREM', index.key, oldest[1])
    total = -tonumber(redis.call('ZINCRBY', index.key, old_weight or 0, 'total'))
    if old_weight then
      for _, value in ipairs({name, field, format_int(expiry)}) do evicted[#evicted + 1] = value end
    end
  end
  return total + weight <= index.budget
end

local function store(key, id, field, index, weight, ttl, record)
  if weight > index.budget or not unchanged(KEYS[1], KEYS[2], epoch, seq, id) or not make_room(index, weight) then return false end
  if redis.call('HEXISTS', key, field) == 0 and redis.call('HLEN', key) >= index.fields then return false end
  if redis.call('ZADD', index.key, format_int(now + ttl), format_int(weight) .. ':' .. field .. ':' .. epoch .. ':' .. id) == 1 then
    redis.call('ZINCRBY', index.key, format_int(-weight), 'total')
  end
  extend_ttl(index.key, ttl)
  put_field(key, field, ttl, record)
  return true
end

-- Records go first: a script that has begun to write is allowed past maxmemory.
local stored = {}
for n = 1, #KEYS - 4 - lock_count do
  local i = 2 + lock_count + 6 * n
  local ok, done = pcall(store, KEYS[4 + lock_count + n], ARGV[i], ARGV[i + 1], indexes[ARGV[i + 2]], tonumber(ARGV[i + 3]), tonumber(ARGV[i + 4]), ARGV[i + 5])
  stored[ARGV[i + 1]] = ok and done
end
for n = 1, lock_count do
  local key, field = KEYS[4 + n], ARGV[7 + n]
  if owns_lock(key, field, token) then
    redis.call('HDEL', key, 'L' .. field)
    if has_succeeded and not stored[field] then
      -- The origin has superseded an absent record with a response that was not stored.
      if string.byte(redis.call('HGET', key, field) or '', 23) == ABSENT_KIND then redis.call('HDEL', key, field) end
      put_field(key, 'L' .. field, PASS_TTL, PASS)
    end
  end
end
return evicted
