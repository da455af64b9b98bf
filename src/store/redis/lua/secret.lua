-- Returns the secret that replicas sign their leases with. ARGV: one to use if there is none.

local key, secret = KEYS[1], redis.call('GET', KEYS[1])
if not secret or #secret ~= #ARGV[1] then
  secret = ARGV[1]
  redis.call('SET', key, secret)
end
-- It lasts for 30 days after the last replica has gone.
if redis.call('TTL', key) < 29 * 86400 then
  redis.call('EXPIRE', key, 30 * 86400)
end
return secret
