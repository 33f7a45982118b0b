-- Merges part of an instance's set into the fleet's copy, a hash of ID to record. The fields that
-- describe the copy start with a tab, and share its key so that they are evicted with it.
-- ARGV: the copy's name as the caller knows it, a random name, the caller's cap, its two marks,
-- the epoch (or ''), seq and token up to which it has now sent everything, then pairs of ID and
-- record; a negative record drops the ID.
-- Returns the copy's name, whether this call created it, and the IDs that it lacked.
local key = KEYS[1]

-- As in the change log, a script that has begun to write may finish past maxmemory.
if type(redis.pcall('HDEL', key, '')) ~= 'number' then redis.call('DEL', key) end

local function number(field) return tonumber(redis.call('HGET', key, field) or '') or 0 end

local function raise(field, value)
  if tonumber(value) > number(field) then redis.call('HSET', key, field, value) end
end

-- Instances that died may have left IDs that nobody drops. The live ones fill the copy again.
if redis.call('HLEN', key) > 3 * math.max(number('\tcap'), tonumber(ARGV[3])) + 1000 then redis.call('UNLINK', key) end

local created = redis.call('HSETNX', key, '\tname', ARGV[2])
local reply = {redis.call('HGET', key, '\tname'), tostring(created)}
if reply[1] ~= ARGV[1] then return reply end

raise('\tcap', ARGV[3])
raise('\tlost', ARGV[4])
raise('\thorizon', ARGV[5])
for i = 9, #ARGV, 2 do
  local id, record = ARGV[i], tonumber(ARGV[i + 1])
  local held = number(id)
  if record > held then
    redis.call('HSET', key, id, ARGV[i + 1])
    if held == 0 then reply[#reply + 1] = id end
  elseif -record >= held then
    redis.call('HDEL', key, id)
  end
end

if ARGV[6] ~= '' and (ARGV[6] ~= redis.call('HGET', key, '\tepoch') or tonumber(ARGV[7]) > number('\tseq')) then
  redis.call('HSET', key, '\tepoch', ARGV[6], '\tseq', ARGV[7], '\ttoken', ARGV[8])
end
return reply
