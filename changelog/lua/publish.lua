-- Verifies that the caller's last entry is still in the stream, and appends another unless the
-- action is 'check'. Returns the epoch, the head's token and seq, the lease and the members' lowest
-- cursor. Returns an empty array if the last entry was lost, and only the epoch if KEYS were built
-- for another one.
-- KEYS, after the prelude's two: the keys of the changed IDs' cached responses.
-- ARGV, after the prelude's three: the last entry's seq (or 0) and token, the action ('check',
-- 'append' or 'rotate'), the changes, the epoch in KEYS, the wake channel, and the maximum size of
-- the stream in bytes.
local last_seq, last_token, action, changes = tonumber(ARGV[4]), ARGV[5], ARGV[6], ARGV[7]
local keys_epoch, channel, max_bytes = ARGV[8], ARGV[9], tonumber(ARGV[10])
local ENTRY_OVERHEAD_BYTES = 64

local function get_token(seq)
  if seq == head.seq then return head.token end
  local entry = redis.call('XRANGE', stream, format_int(seq) .. '-0', format_int(seq) .. '-0')[1]
  return entry and entry[2][4]
end

local function delete_cached_responses()
  local KEYS_PER_CALL = 500 -- unpack is limited by the size of the Lua stack
  for first = 3, #KEYS, KEYS_PER_CALL do
    redis.call('DEL', unpack(KEYS, first, math.min(first + KEYS_PER_CALL - 1, #KEYS)))
  end
end

-- Each entry's offset is the value of head.bytes before it was appended. Taking head.trimmed from
-- the oldest entry corrects the size after another client has trimmed the stream.
local function trim_stream()
  while head.bytes - head.trimmed > max_bytes do
    local oldest = redis.call('XRANGE', stream, '-', '+', 'COUNT', 2)
    if #oldest < 2 then break end
    redis.call('XTRIM', stream, 'MINID', oldest[2][1])
    head.trimmed = tonumber(oldest[2][2][8])
  end
end

-- Returns the message for the wake channel. It carries a small entry, which saves each member the
-- call that reads it; see applyNotification.
local function append_entry()
  local MAX_NOTIFIED_BYTES, previous_token = 1024, head.token
  delete_cached_responses()
  if action == 'rotate' then head.epoch = generate_epoch() end
  local token = nonce .. '+' -- recreate_log may have used the bare nonce in this call
  redis.call('XADD', stream, format_int(head.seq + 1) .. '-0', 'prev', head.token, 'token', token, 'changes', changes, 'offset', format_int(head.bytes))
  head.seq, head.token, head.bytes = head.seq + 1, token, head.bytes + #changes + ENTRY_OVERHEAD_BYTES
  trim_stream()
  redis.call('HSET', meta, 'epoch', head.epoch, 'seq', format_int(head.seq), 'token', token, 'bytes', format_int(head.bytes), 'trimmed', format_int(head.trimmed),
    'changed', format_int(head.seq) .. ' ' .. format_int(now))
  if action == 'rotate' or #changes > MAX_NOTIFIED_BYTES then return '' end
  return table.concat({head.epoch, previous_token, token, changes}, ' ')
end

if last_seq > 0 and get_token(last_seq) ~= last_token then return {} end
-- An epoch that this call started has no cached responses.
if action == 'append' and keys_epoch ~= head.epoch and head.epoch ~= generate_epoch() then return {head.epoch} end
if action ~= 'check' then
  local ok, result = pcall(append_entry)
  if not ok then
    -- Force a new epoch: members must not stay synchronized with a log that rejects appends.
    redis.call('DEL', meta)
    return redis.error_reply('ERR append failed: ' .. tostring(type(result) == 'table' and result.err or result))
  end
  redis.pcall('PUBLISH', channel, result)
end
return {head.epoch, head.token, format_int(head.seq), format_int(head.lease), format_int(head.quiet > now and 0 or prune_members())}
