-- Reads a page of the entries after the cursor (seq, token). Returns their changes and the cursor
-- of the last one. If they do not continue from the cursor, it returns nil and the cause:
-- 'trimmed' (the next entry is missing) or 'diverged' (it belongs to another history).
-- A page is either many small entries, so that a member with high latency reads faster than many
-- instances append, or a few large ones, so that a call on a slow link does not time out.
local function read_page(stream, seq, token)
  local MAX_PAGE_ENTRIES, MAX_PAGE_BYTES, ENTRIES_PER_READ = 1024, 262144, 16
  local changes, page_bytes = {}, 0
  repeat
    local entries = redis.call('XRANGE', stream, string.format('%d-0', seq + 1), '+', 'COUNT', ENTRIES_PER_READ)
    for _, entry in ipairs(entries) do
      -- entry[2] is {'prev', previous token, 'token', token, 'changes', changes, 'offset', bytes}.
      if entry[1] ~= string.format('%d-0', seq + 1) then return nil, 'trimmed' end
      if entry[2][2] ~= token then return nil, 'diverged' end
      seq, token, page_bytes = seq + 1, entry[2][4], page_bytes + #entry[2][6]
      changes[#changes + 1] = entry[2][6]
      if page_bytes >= MAX_PAGE_BYTES then return changes, seq, token end
    end
  until #entries < ENTRIES_PER_READ or #changes >= MAX_PAGE_ENTRIES
  return changes, seq, token
end
