-- A ledger: counts that expire, oldest first.
--
-- The value is 'L', the sum, the places of the first and last live entry, and 16 bytes for each entry.
-- Only its start is fetched at first, so a call's work does not depend on its length. In a state,
-- entry i has its expiry at [2i - 1] and its count at [2i].

local Ledger = {}
local LEDGER_HEAD, ENTRY, PAGE = 17, 16, 64

function Ledger.load(key)
  local start = call('GETRANGE', key, '0', '272')
  -- Room for a second entry saves growing the table.
  local ledger = { false, false, false, false, key = key, start = start, sum = 0, first = 1, last = 0, changed = false }
  if start ~= '' then
    local letter
    letter, ledger.sum, ledger.first, ledger.last = unpack_from('<c1dI4I4', start)
    local whole = #start == 273 or #start >= LEDGER_HEAD + ledger.last * ENTRY
    assert(whole and letter == 'L' and ledger.sum >= 0 and ledger.sum <= MAX_COUNT and ledger.first >= 1, 'not a ledger')
  end
  return ledger
end

local function entry_bytes(ledger, from, to)
  local offset, stop = LEDGER_HEAD + (from - 1) * ENTRY, LEDGER_HEAD + to * ENTRY
  if stop <= #ledger.start or to < from then
    return ledger.start:sub(offset + 1, stop)
  end
  return call('GETRANGE', ledger.key, format('%d', offset), format('%d', stop - 1))
end

local function entry(ledger, i)
  if not ledger[2 * i] then
    if LEDGER_HEAD + i * ENTRY <= #ledger.start then
      ledger[2 * i - 1], ledger[2 * i] = unpack_from('<dd', ledger.start, LEDGER_HEAD + 1 + (i - 1) * ENTRY)
    else
      -- A walk from the front gets a page at a time.
      local page = entry_bytes(ledger, i, ledger[2 * i - 2] and min(ledger.last, i + PAGE) or i)
      for j = i, i + floor(#page / ENTRY) - 1 do
        if not ledger[2 * j] then
          ledger[2 * j - 1], ledger[2 * j] = unpack_from('<dd', page, 1 + (j - i) * ENTRY)
        end
      end
    end
  end
  return ledger[2 * i - 1], ledger[2 * i]
end

local function set_entry(ledger, i, expires, count, before)
  ledger[2 * i - 1], ledger[2 * i] = expires, count
  ledger.sum, ledger.changed = ledger.sum + (count - before), ledger.changed and min(ledger.changed, i) or i
end

local function newest(ledger)
  if ledger.last >= ledger.first then
    return entry(ledger, ledger.last)
  end
end

-- When a count that is added now expires.
local function expiry(op, open)
  local rule, length = op.rule, op.length
  if rule == EXPIRY_AFTER then
    return now + length
  elseif rule == EXPIRY_WITH_OPEN_ENTRY then
    return open or now + length
  elseif rule == EXPIRY_ALIGNED then
    local elapsed, slices = fmod(now, length), op.slices
    if slices == 1 then
      return now - elapsed + length
    end
    local start, remainder = scale((scale(elapsed, slices, length)), length, slices)
    return now - elapsed + start + (remainder > 0 and 1 or 0) + length
  end
  local boundary = op.boundary
  return now < boundary and boundary or now - fmod(now - boundary, length) + length
end

function Ledger.advance(ledger)
  while ledger.first <= ledger.last do
    local expires, count = entry(ledger, ledger.first)
    if expires > now then
      return
    end
    ledger.first, ledger.sum, ledger.changed = ledger.first + 1, ledger.sum - count, ledger.changed or ledger.last + 1
  end
end

function Ledger.is_empty(ledger)
  return ledger.sum == 0
end

-- A count fades from twice the capacity at most.
function Ledger.used(ledger, op)
  if op.fade > 0 and ledger.first <= ledger.last then
    local expires, count = entry(ledger, ledger.first)
    if expires - now <= op.fade then
      return ledger.sum - count + scale(min(count, 2 * op.capacity), expires - now, op.fade)
    end
  end
  return ledger.sum
end

function Ledger.fits(ledger, op, ahead)
  return Ledger.used(ledger, op) + ahead + op.cost <= op.capacity
end

function Ledger.add(ledger, op, cost)
  local count = min(cost, MAX_COUNT - ledger.sum)
  if count == 0 then
    return 0
  end
  local open, before = newest(ledger)
  local expires = expiry(op, open) + op.fade
  if open and open >= expires then
    set_entry(ledger, ledger.last, open, before + count, before)
    return open
  end
  ledger.last = ledger.last + 1
  set_entry(ledger, ledger.last, expires, count, 0)
  return expires
end

-- Takes back the newest counts first; with `only`, just from the entry that expires then.
function Ledger.remove(ledger, _, amount, only)
  for i = ledger.last, ledger.first, -1 do
    local expires, count = entry(ledger, i)
    local taken = (not only or expires == only) and min(amount, count) or 0
    set_entry(ledger, i, expires, count - taken, count)
    amount = amount - taken
    if count == taken and i == ledger.last then
      ledger.last = i - 1
    elseif amount == 0 or only and expires < only then
      break
    end
  end
  return true
end

function Ledger.standing(ledger, op)
  local open = newest(ledger)
  local reset = open and open - op.fade > now and open - op.fade or expiry(op)
  return Ledger.used(ledger, op), reset - now
end

function Ledger.ready_in(ledger, op, ahead)
  local room, newer, ready = op.capacity - ahead - op.cost, ledger.sum, now
  if room < 0 then
    return NEVER
  end
  for i = ledger.first, ledger.last do
    if newer <= room then
      break
    end
    local count
    ready, count = entry(ledger, i)
    newer = newer - count
    if op.fade > 0 and newer <= room then
      local early, remainder = scale(room - newer + 1, op.fade, max(min(count, 2 * op.capacity), 1))
      ready = ready - (remainder > 0 and early or early - 1)
    end
  end
  return max(ready - now, 0)
end

local function pack_entries(ledger, from, to)
  if from == to then
    return pack('<dd', entry(ledger, to))
  end
  local parts = {}
  for i = from, to do
    parts[i - from + 1] = pack('<dd', entry(ledger, i))
  end
  return table.concat(parts)
end

function Ledger.save(ledger)
  local first, last = ledger.first, ledger.last
  if not ledger.changed then
    return
  elseif last < first then
    return call('DEL', ledger.key)
  end
  local changed = min(max(ledger.changed, first), last + 1)
  local tail = pack_entries(ledger, changed, last)
  local live, lifetime = last - first + 1, milliseconds_until((entry(ledger, last)))
  -- A long value is rewritten only once half of it is dead.
  if #ledger.start < 273 or first > live then
    local kept = changed > first and entry_bytes(ledger, first, changed - 1) or ''
    return call('SET', ledger.key, pack('<c1dI4I4', 'L', ledger.sum, 1, live) .. kept .. tail, 'PX', lifetime)
  end
  call('SETRANGE', ledger.key, format('%d', LEDGER_HEAD + (changed - 1) * ENTRY), tail)
  call('SETRANGE', ledger.key, '0', pack('<c1dI4I4', 'L', ledger.sum, first, last))
  call('PEXPIRE', ledger.key, lifetime)
end
