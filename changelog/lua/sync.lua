-- Records a member's cursor, renews its lease and returns the entries after the cursor.
-- syncReply in member.go describes the reply.
-- ARGV, after the prelude's three: the member's ID, epoch, seq and token, and whether its lease expired.
local member_id, epoch, seq, token, lease_expired = ARGV[4], ARGV[5], tonumber(ARGV[6]), ARGV[7], ARGV[8] == '1'

local function get_start_time(epoch_name) return tonumber(string.match(epoch_name, '^%d+') or '0') end

-- Returns nil and 'trimmed' or 'diverged' if the member's cursor is not in the stream.
local function read_after_cursor()
  if seq == head.seq and token == head.token then return {}, seq, token end
  local changes, next_seq, next_token = read_page(stream, seq, token)
  if changes and #changes == 0 then return nil, 'diverged' end
  return changes, next_seq, next_token
end

-- After an epoch change, a member still receives the entries that remain in the stream, because a
-- scan of a lagging source would not include their IDs.
local function read_across_epochs()
  local changes, next_seq, next_token = read_after_cursor()
  if changes then return changes, next_seq, next_token end
  local first = redis.call('XRANGE', stream, '1-0', '1-0')[1]
  if first then return read_page(stream, 1, first[2][4]) end
end

-- Returns a lower bound of the milliseconds since the last change. A log whose keys were absent, on
-- a server that has never evicted a key, is assumed to have had no change. The caller rules out a
-- flush; see skipStartupWait.
local function get_time_since_change()
  local stats = were_keys_absent and redis.pcall('INFO', 'stats')
  if type(stats) == 'string' and string.match(stats, '\nevicted_keys:(%d+)') == '0' then
    redis.call('HSET', meta, 'created', format_int(now), 'changed', '1 0')
  end
  local changed_seq, changed_at = string.match(redis.call('HGET', meta, 'changed') or '', '^(%d+) (%d+)$')
  if tonumber(changed_seq or '') == head.seq then return now - tonumber(changed_at) end
  redis.call('HSET', meta, 'changed', format_int(head.seq) .. ' ' .. format_int(now))
  return 0
end

-- A member with an epoch from before `created` disproves that assumption.
local function has_predecessor()
  return epoch ~= '' and get_start_time(epoch) < tonumber(redis.call('HGET', meta, 'created') or '0')
end

local changes, next_seq, next_token
if head.alive < now then
  start_epoch(configured_lease) -- all leases expired: changes may have been lost with the processes that queued them
elseif epoch ~= head.epoch then
  local was_rolled_back = get_start_time(epoch) > get_start_time(head.epoch)
  if was_rolled_back or has_predecessor() then recreate_log() end
elseif lease_expired and server_id == '' then
  recreate_log() -- without INFO, a failover cannot be ruled out
else
  changes, next_seq, next_token = read_after_cursor()
  if next_seq == 'diverged' then recreate_log() end
end

local is_reset = not changes
if is_reset then
  if epoch ~= '' and epoch ~= head.epoch then changes, next_seq, next_token = read_across_epochs() end
  if not changes then changes, next_seq, next_token = {}, head.seq, head.token end
  seq = 0 -- the member has not discarded its state yet, so it acknowledges no entry
  prune_members()
end
local expiry = format_int(now + head.lease + 1)
redis.call('HSET', meta, 'm:' .. member_id, format_int(seq) .. ' ' .. expiry, 'alive', expiry)

local reply = {head.epoch, next_token, format_int(next_seq), format_int(head.seq), format_int(head.lease),
  format_int(math.max(head.settled - now, 0)), is_reset and '1' or '0', server_id,
  format_int(epoch == '' and get_time_since_change() or 0)}
for i = 1, #changes do reply[#reply + 1] = changes[i] end
return reply
