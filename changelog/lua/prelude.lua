-- The start of every script that writes: loads the meta hash into `head`, and recreates the log if
-- it is missing, corrupt or was written on another server.
-- KEYS: meta, stream. ARGV: a nonce, the caller's configured lease in ms, the lease it last saw, ...
--
-- Fields of the meta hash. Times are Unix milliseconds by the server's clock.
--   v, server     the format version, and the run_id of the server that created the log
--   epoch         changes whenever all instances must discard their state
--   seq, token    the position of the newest entry
--   lease         the lease duration of this epoch
--   quiet         until then, leases that the hash does not list may be valid, so publishes wait
--   settled       until then, outboxes may hold changes from an outage, so no lease is valid
--   alive         when the newest lease expires
--   bytes         the total size of all entries ever appended
--   trimmed       the part of `bytes` that has been trimmed
--   changed       optional: "<seq> <time>"; no entry up to seq was appended after that time
--   created       optional: when the log was created, if it was assumed to have no predecessor
--   m:<member>    "<cursor> <lease expiry>"
local VERSION = '1'
local meta, stream = KEYS[1], KEYS[2]
local nonce, configured_lease, last_seen_lease = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local function format_int(n) return string.format('%d', n) end

-- A no-op write. Redis lets a script that has already written continue past maxmemory. The log is
-- small and bounded, and must keep working when a cache has filled the server.
redis.pcall('HDEL', meta, '')

local clock = redis.call('TIME')
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)

-- server_id is empty if an ACL forbids INFO.
local info = redis.pcall('INFO', 'server')
local server_id = type(info) == 'string' and string.match(info, 'run_id:(%w+)') or ''

local fields = redis.pcall('HMGET', meta, 'v', 'server', 'epoch', 'token', 'seq', 'lease', 'quiet', 'settled', 'alive', 'bytes', 'trimmed')
if type(fields) ~= 'table' then fields = {} end
local head = {
  epoch = fields[3], token = fields[4], seq = tonumber(fields[5] or ''), lease = tonumber(fields[6] or ''),
  quiet = tonumber(fields[7] or ''), settled = tonumber(fields[8] or ''), alive = tonumber(fields[9] or ''),
  bytes = tonumber(fields[10] or ''), trimmed = tonumber(fields[11] or ''),
}

local function generate_epoch() return format_int(now) .. '-' .. nonce end

-- Starts an epoch with a settling period, in which writers that were disconnected drain their outboxes.
local function start_epoch(lease)
  head.epoch, head.lease, head.settled, head.alive = generate_epoch(), lease, now + lease + math.min(lease, 1000), now + lease
  redis.call('HSET', meta, 'epoch', head.epoch, 'lease', format_int(lease), 'settled', format_int(head.settled), 'alive', format_int(head.alive))
end

-- Replaces both keys. The list of members is lost with them, so publishes wait until `quiet`.
-- Writers time that wait by the lease, which therefore must not become shorter here.
local function recreate_log()
  local lease = math.max(configured_lease, last_seen_lease, head.lease or 0)
  head = {token = nonce, seq = 1, quiet = now + lease, bytes = 0, trimmed = 0}
  redis.call('DEL', meta, stream)
  redis.call('XADD', stream, '1-0', 'prev', '', 'token', nonce, 'changes', '', 'offset', '0')
  redis.call('HSET', meta, 'v', VERSION, 'server', server_id, 'token', nonce, 'seq', '1', 'quiet', format_int(head.quiet), 'bytes', '0', 'trimmed', '0')
  start_epoch(lease)
end

local has_all_fields = head.epoch and head.token and head.seq and head.lease and head.quiet and head.settled and head.alive and head.bytes and head.trimmed
local is_same_server = fields[2] == server_id or server_id == '' or fields[2] == ''
local entry_count = redis.pcall('XLEN', stream)
local were_keys_absent = entry_count == 0 and redis.call('EXISTS', meta, stream) == 0
if not (fields[1] == VERSION and has_all_fields and is_same_server and type(entry_count) == 'number' and entry_count > 0) then
  recreate_log()
elseif fields[2] == '' and server_id ~= '' then
  redis.call('HSET', meta, 'server', server_id)
end

-- Deletes the members whose leases have expired, and returns the lowest cursor of the others.
local function prune_members()
  local hash, min_cursor = redis.call('HGETALL', meta), head.seq
  for i = 1, #hash, 2 do
    if string.sub(hash[i], 1, 2) == 'm:' then
      local cursor, expiry = string.match(hash[i + 1], '^(%d+) (%d+)$')
      if not cursor or tonumber(expiry) < now then
        redis.call('HDEL', meta, hash[i])
      else
        min_cursor = math.min(min_cursor, tonumber(cursor))
      end
    end
  end
  return min_cursor
end
