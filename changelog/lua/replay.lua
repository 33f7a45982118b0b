-- Returns the token and seq of the last entry of the page after a cursor, then the page's changes.
-- Returns an empty array if the cursor is no longer in the stream.
-- KEYS: stream. ARGV: seq, token.
local changes, seq, token = read_page(KEYS[1], tonumber(ARGV[1]), ARGV[2])
if not changes or #changes == 0 then return {} end
return {token, string.format('%d', seq), unpack(changes)}
