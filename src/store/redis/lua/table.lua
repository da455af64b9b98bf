-- A small table that all replicas keep a copy of. The field 'version' changes with every write.
--
-- ARGV: a verb, a version, and fields with values.
--   read:    returns all fields, unless the version is the one given
--   put:     sets the fields
--   restore: sets the fields, if the table is gone
--   remove:  removes the fields that have these values, or any value where '' is given

local key, verb, version = KEYS[1], ARGV[1], ARGV[2]
local current, changed = redis.call('HGET', key, 'version'), 0

if verb ~= 'read' and not (verb == 'restore' and current) then
  for i = 3, #ARGV, 2 do
    if verb ~= 'remove' then
      redis.call('HSET', key, ARGV[i], ARGV[i + 1])
      changed = changed + 1
    elseif ARGV[i + 1] == '' or redis.call('HGET', key, ARGV[i]) == ARGV[i + 1] then
      changed = changed + redis.call('HDEL', key, ARGV[i])
    end
  end
  if changed > 0 then
    redis.call('HSET', key, 'version', version)
  end
end
-- It lasts for 30 days after the last replica has gone.
if (current or changed > 0) and redis.call('TTL', key) < 29 * 86400 then
  redis.call('EXPIRE', key, 30 * 86400)
end
if verb ~= 'read' then
  return changed
end
return current ~= version and redis.call('HGETALL', key)
