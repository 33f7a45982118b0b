-- Returns a state, the remaining TTL in milliseconds and a record for each key asked for, and takes the locks
-- that are free. Returns nothing if this server's log is not the one that the caller has read.
-- KEYS: meta, then each slot's hash. ARGV: a token, epoch, seq, the lock's TTL, then for each slot
-- its field and the stamp of a record that counts as a miss.
local token, epoch, seq, ttl = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local MAX_FIELDS = 512

-- A replica that was promoted while behind still holds records that a publish has deleted.
local head = redis.call('HMGET', KEYS[1], 'epoch', 'seq')
if head[1] ~= epoch or (tonumber(head[2] or '') or -1) < seq then return {} end

local function read_slot(key, field, rejected_stamp)
  local found = redis.pcall('HMGET', key, field, 'L' .. field)
  if type(found) ~= 'table' or found.err then
    redis.call('DEL', key)
    found = {}
  end
  local value, lock = found[1], found[2]
  if read_expiry(value) > now and string.sub(value, 15, 22) ~= rejected_stamp then
    return 'hit', format_int(read_expiry(value) - now), string.sub(value, 14)
  end
  if read_expiry(lock) > now then return string.sub(lock, 14) == PASS and 'miss' or 'busy' end
  if not lock and redis.call('HLEN', key) >= MAX_FIELDS then return 'miss' end
  -- A server that is out of memory can still serve what it has.
  return pcall(put_field, key, 'L' .. field, ttl, token) and 'locked' or 'miss'
end

local reply = {}
for i = 2, #KEYS do
  local state, remaining_ttl, record = read_slot(KEYS[i], ARGV[2 * i + 1], ARGV[2 * i + 2])
  reply[#reply + 1] = state
  reply[#reply + 1] = remaining_ttl or ''
  reply[#reply + 1] = record or ''
end
return reply
