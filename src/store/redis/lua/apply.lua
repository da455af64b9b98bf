-- Applies a batch of calls, each as one step. KEYS has a key for each operation, and ARGV[1] for each
-- call the number of its operations and then those. A key is read once, and written once at the end.
--
-- Names that start with KIND_, ACTION_, VOTE_, WHEN_REFUSED_ or EXPIRY_ come from opcodes.rs.

local batch, keys, at, keys_read, replied = ARGV[1], KEYS, 1, 0, 0
local states, opened, opened_kinds, ops, replies = {}, {}, {}, {}, {}

local function read_call()
  local count
  count, at = unpack_from('<I4', batch, at)
  for i = 1, count do
    -- Tables are used again, since making them is much of a call's cost.
    local op = ops[i] or {}
    local kind, first, second, third, fourth
    kind, op.action, op.vote, op.when_refused, op.if_in_use, op.descriptor, op.cost, op.capacity, op.ceiling,
      op.arrears, op.expires, first, second, third, fourth, at = unpack_from('<BBBBBHddddddddd', batch, at)
    if kind == KIND_LEDGER then
      -- No rule needs both slices and a boundary, so they share a number.
      op.kind, op.rule, op.length, op.slices, op.boundary, op.fade = Ledger, first, second, third, third, fourth
    elseif kind == KIND_METER then
      op.kind, op.drain, op.per, op.max_wait = Meter, first, second, third
    else
      op.kind, op.lifetime, op.id_high, op.id_low = Leases, first, second, third
    end
    ops[i], op.key = op, keys[keys_read + i]
  end
  keys_read = keys_read + count
  return count
end

local function open(op)
  local state = states[op.key]
  if not state then
    state = op.kind.load(op.key)
    op.kind.advance(state, op)
    states[op.key], opened[#opened + 1], opened_kinds[#opened + 1] = state, state, op.kind
  elseif op.kind == Meter then
    Meter.advance(state, op)
  end
  op.state = state
end

local function is_refused(count)
  local quota, quota_over, quotas_over = nil, true, true
  for i = 1, count do
    local op = ops[i]
    if op.vote == VOTE_REFUSE and op.over then
      return true
    elseif op.vote == VOTE_QUOTA then
      if op.descriptor ~= quota then
        quota, quotas_over, quota_over = op.descriptor, quotas_over and quota_over, false
      end
      quota_over = quota_over or op.over
    end
  end
  return quota ~= nil and quotas_over and quota_over
end

local function judge(count)
  for i = 1, count do
    open(ops[i])
  end
  for i = 1, count do
    local op = ops[i]
    if op.arrears > 0 then
      op.kind.add(op.state, op, op.arrears)
    end
    if op.if_in_use == 1 and op.kind.is_empty(op.state) then
      op.action, op.cost = ACTION_LOOK, 0
    end
    if op.action == ACTION_LOOK then
      op.over = not op.kind.fits(op.state, op, 0)
    elseif op.action ~= ACTION_CHARGE then
      op.over = not op.kind.remove(op.state, op, op.cost, op.action == ACTION_RELEASE and op.expires)
    end
  end
  local ahead = count > 1 and {}
  for i = 1, count do
    local op = ops[i]
    op.ahead = ahead and op.action == ACTION_CHARGE and ahead[op.key] or 0
    if op.action == ACTION_CHARGE then
      op.over = not op.kind.fits(op.state, op, op.ahead)
      if ahead and (not op.over or op.when_refused ~= WHEN_REFUSED_FREE and op.ceiling > 0) then
        ahead[op.key] = op.ahead + op.cost
      end
    end
  end
end

local function settle(op, refused)
  local kind, state, charge = op.kind, op.state, op.action == ACTION_CHARGE
  local turn_in, expires, ready_in = kind == Meter and state.expires - now or max(op.expires - now, 0), 0, 0
  local charged = not op.over and (not refused or op.when_refused == WHEN_REFUSED_ALWAYS)
    or op.over and op.when_refused ~= WHEN_REFUSED_FREE and kind.used(state, op) < op.ceiling
  if charge and charged then
    expires = (op.over and kind.add_debt or kind.add)(state, op, op.cost)
  end
  local used, reset_in = kind.standing(state, op)
  if (charge or op.action == ACTION_LOOK) and (refused or op.over) then
    ready_in = kind.ready_in(state, op, op.ahead)
  end
  return pack('<Bddddd', op.over and 1 or 0, used, reset_in, ready_in, turn_in, expires)
end

local function apply(count)
  judge(count)
  local refused = is_refused(count)
  if count == 1 then
    return settle(ops[1], refused)
  end
  local outcomes = {}
  -- Charges come last, as they were judged.
  for charges = 0, 1 do
    for i = 1, count do
      if (ops[i].action == ACTION_CHARGE) == (charges == 1) then
        outcomes[i] = settle(ops[i], refused)
      end
    end
  end
  return table.concat(outcomes)
end

while at <= #batch do
  local done, reply = pcall(apply, read_call())
  if not done then
    -- Trouble with the server ends the batch. A foreign value fails only the calls that meet it.
    local message = type(reply) == 'table' and reply.err or tostring(reply)
    if message:find('OOM') or message:find('READONLY') or message:find('MISCONF') or message:find('ACL') then
      return redis.error_reply(message)
    end
  end
  replies[replied + 1], replies[replied + 2], replied = done and '+' or '-', done and reply or '', replied + 2
end
for i = 1, #opened do
  opened_kinds[i].save(opened[i])
end
return table.concat(replies)
