-- Leaves messages for other replicas, and returns those that were left for this one.
--
-- KEYS: this replica's inbox, and then those of the others. ARGV: a message for each of the others.

for i = 2, #KEYS do
  redis.call('RPUSH', KEYS[i], ARGV[i - 1])
  redis.call('LTRIM', KEYS[i], -1000, -1)
  redis.call('PEXPIRE', KEYS[i], 3000)
end
local received = redis.call('LRANGE', KEYS[1], 0, -1)
if #received > 0 then
  redis.call('DEL', KEYS[1])
end
return received
