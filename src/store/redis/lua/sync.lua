-- Syncs the replicas of one controller. One leads for as long as it keeps syncing: it gets the
-- followers' reports, and leaves its state for them.
--
-- KEYS: the leader, its state, its inbox. ARGV: the replica, its report, its state as the leader.
-- Returns whether the replica leads, the state that it found, and if it leads the inbox.

local leader, state, inbox = KEYS[1], KEYS[2], KEYS[3]
local replica, report, new_state = ARGV[1], ARGV[2], ARGV[3]

if report ~= '' then
  redis.call('RPUSH', inbox, report)
  redis.call('LTRIM', inbox, -1000, -1)
  redis.call('PEXPIRE', inbox, 3000)
end
local leading, found = redis.call('GET', leader), redis.call('GET', state) or ''
if leading and leading ~= replica then
  return { 0, found, {} }
end
redis.call('SET', leader, replica, 'PX', 1500)
if leading and new_state ~= '' then
  redis.call('SET', state, new_state, 'PX', 600000)
end
local received = redis.call('LRANGE', inbox, 0, -1)
redis.call('DEL', inbox)
-- A leader that was one before has no need of its own state.
return { 1, leading and '' or found, received }
