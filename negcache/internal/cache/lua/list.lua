-- Returns the remaining TTL in milliseconds and the first bytes of each live record in the hash KEYS[1].
local all, reply = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #all, 2 do
  if string.sub(all[i], 1, 1) ~= 'L' and read_expiry(all[i + 1]) > now then
    reply[#reply + 1] = format_int(read_expiry(all[i + 1]) - now)
    reply[#reply + 1] = string.sub(all[i + 1], 14, 23)
  end
end
return reply
