-- The start of every script. In an ID's hash, a field holds an expiry and then a record; the same
-- name after an 'L' holds an expiry and then a lock's token. Expiries are 13 digits of Redis's time.
-- A record's stamp is bytes 15 to 22 of its field, and its kind is byte 23.
local clock = redis.call('TIME')
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)
-- Stored instead of a token after a load whose result was not stored.
local PASS = 'pass'

local function format_int(n) return string.format('%d', n) end

local function read_expiry(value) return value and tonumber(string.sub(value, 1, 13)) or 0 end

local function extend_ttl(key, ms)
  if redis.call('PTTL', key) < ms then redis.call('PEXPIRE', key, format_int(ms)) end
end

local function put_field(key, field, ms, value)
  redis.call('HSET', key, field, string.format('%013d', now + ms) .. value)
  extend_ttl(key, ms)
end

local function owns_lock(key, field, token)
  local lock = redis.call('HGET', key, 'L' .. field)
  return lock and string.sub(lock, 14) == token
end

