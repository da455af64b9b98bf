-- A ledger whose entries can be taken out one by one: a sorted set of id and count, by expiry.
-- The member 'sum' holds the sum, negated so that it sorts first. An id comes in two halves,
-- since Lua's numbers cannot hold 64 bits.

local Leases = {}

local function count_of(member)
  return (unpack_from('<d', member, 9))
end

function Leases.load(key)
  return { key = key, sum = -(call('ZSCORE', key, 'sum') or 0), changed = false }
end

function Leases.advance(leases)
  if leases.sum > 0 then
    local time = format('%d', now)
    local expired = call('ZRANGEBYSCORE', leases.key, '(0', time)
    for _, member in ipairs(expired) do
      leases.sum, leases.changed = leases.sum - count_of(member), true
    end
    if #expired > 0 then
      call('ZREMRANGEBYSCORE', leases.key, '(0', time)
    end
  end
end

function Leases.is_empty(leases)
  return leases.sum <= 0
end

function Leases.used(leases)
  return leases.sum
end

function Leases.fits(leases, op, ahead)
  return leases.sum + ahead + op.cost <= op.capacity
end

function Leases.add(leases, op, cost)
  if cost == 0 then
    return 0
  end
  call('ZADD', leases.key, format('%d', now + op.lifetime), pack('<I4I4d', op.id_high, op.id_low, cost))
  leases.sum, leases.changed = leases.sum + cost, true
  return now + op.lifetime
end

-- Envoy sends a negative hit after a refusal too, so it must free no lease.
function Leases.remove(leases, op, amount)
  if op.action == ACTION_CLEAR then
    call('DEL', leases.key)
    leases.sum, leases.changed = 0, true
  elseif op.action == ACTION_RELEASE then
    if call('ZREM', leases.key, pack('<I4I4d', op.id_high, op.id_low, amount)) == 0 then
      return false
    end
    leases.sum, leases.changed = leases.sum - amount, true
  end
  return true
end

function Leases.standing(leases)
  leases.expires = leases.sum > 0 and tonumber(call('ZRANGE', leases.key, '-1', '-1', 'WITHSCORES')[2]) or now
  return leases.sum, max(leases.expires - now, 0)
end

function Leases.ready_in(leases, op, ahead)
  local room, left = op.capacity - ahead - op.cost, leases.sum
  if room < 0 then
    return NEVER
  elseif left <= room then
    return 0
  end
  local oldest = call('ZRANGEBYSCORE', leases.key, '(0', '+inf', 'WITHSCORES', 'LIMIT', '0', format('%d', left - room))
  for i = 1, #oldest, 2 do
    left = left - count_of(oldest[i])
    if left <= room then
      return oldest[i + 1] - now
    end
  end
  return op.lifetime
end

function Leases.save(leases)
  if leases.changed and leases.sum <= 0 then
    call('DEL', leases.key)
  elseif leases.changed then
    call('ZADD', leases.key, format('%d', -leases.sum), 'sum')
    call('PEXPIRE', leases.key, milliseconds_until(leases.expires or now))
  end
end
