-- Where the replicas of one controller meet. One leads for as long as it keeps coming back: it gets
-- what the others have seen, and leaves its decision for them.
--
-- KEYS: the leader, its decision, its inbox. ARGV: the replica, what it has seen, its decision.
-- Returns whether the replica leads, the decision that it found, and if it leads the inbox.

local leader, decision, inbox = KEYS[1], KEYS[2], KEYS[3]
local replica, news, decided = ARGV[1], ARGV[2], ARGV[3]

if news ~= '' then
  redis.call('RPUSH', inbox, news)
  redis.call('LTRIM', inbox, -1000, -1)
  redis.call('PEXPIRE', inbox, 3000)
end
local leading, found = redis.call('GET', leader), redis.call('GET', decision) or ''
if leading and leading ~= replica then
  return { 0, found, {} }
end
redis.call('SET', leader, replica, 'PX', 1500)
if leading and decided ~= '' then
  redis.call('SET', decision, decided, 'PX', 600000)
end
local received = redis.call('LRANGE', inbox, 0, -1)
redis.call('DEL', inbox)
-- A leader that was one before has no need of its own decision.
return { 1, leading and '' or found, received }
