-- A meter: a level that drains by `drain` hits every `per` microseconds. `max_wait` is -1 for none.
--
-- The value is 'M', the level as whole hits and a part in units of 1/per, when it was last updated, and
-- when it is empty. Of a level that is more than a window behind, `stored` has the whole.

local Meter = {}
local LONGEST_DRAIN = 6307200000000000

local function time_to_drain(op, whole, part)
  if whole == 0 and part == 0 then
    return 0
  elseif op.drain == 0 then
    return LONGEST_DRAIN
  end
  local time, remainder = scale(whole, op.per, op.drain)
  return min(time + divide_up(remainder + part, op.drain), LONGEST_DRAIN)
end

local function below(whole, part, other_whole, other_part)
  return whole < other_whole or whole == other_whole and part < other_part
end

-- Never below empty.
local function subtract(op, whole, part, less_whole, less_part)
  if below(whole, part, less_whole, less_part) then
    return 0, 0
  elseif part < less_part then
    return whole - less_whole - 1, part + op.per - less_part
  end
  return whole - less_whole, part - less_part
end

local function set_level(meter, op, whole, part)
  meter.whole, meter.part, meter.updated, meter.expires = whole, part, now, now + time_to_drain(op, whole, part)
  meter.stored = false
end

local function restore(meter)
  if meter.stored then
    meter.whole, meter.part, meter.updated = unpack(meter.stored)
    meter.stored = false
  end
end

local function left(meter, op)
  return subtract(op, meter.whole, meter.part, scale(max(now - meter.updated, 0), op.drain, op.per))
end

-- Shows as much of the level as drains before it expires.
local function show_part(meter, op)
  meter.stored = { meter.whole, meter.part, meter.updated }
  local whole, part = left(meter, op)
  local most, most_part = scale(meter.expires - now, op.drain, op.per)
  if op.drain > 0 and below(most, most_part, whole, part) then
    whole, part = most, most_part
  end
  meter.whole, meter.part = whole, part
end

function Meter.load(key)
  local value = call('GETRANGE', key, '0', '33')
  local meter = { key = key, whole = 0, part = 0, updated = 0, expires = 0, stored = false, changed = false }
  if value ~= '' then
    local letter
    letter, meter.whole, meter.part, meter.updated, meter.expires = unpack_from('<c1dddd', value)
    assert(letter == 'M' and #value == 33 and meter.whole >= 0 and meter.part >= 0 and meter.updated >= 0, 'not a meter')
  end
  return meter
end

function Meter.advance(meter, op)
  restore(meter)
  if now >= meter.expires then
    return set_level(meter, op, 0, 0)
  end
  -- A new rate applies from the last call, so even a refusal is written down.
  meter.changed = true
  -- A lowered limit leaves the meter at most a window behind, or as long as it was going to be.
  local window_behind = op.capacity + op.drain
  if below(window_behind, 0, meter.whole, meter.part) then
    local planned, planned_part = scale(max(meter.expires - meter.updated, 0), op.drain, op.per)
    if below(planned, planned_part, meter.whole, meter.part) then
      meter.expires = max(meter.expires, meter.updated + time_to_drain(op, window_behind, 0))
      return show_part(meter, op)
    end
  end
  set_level(meter, op, left(meter, op))
end

function Meter.is_empty(meter)
  return meter.expires <= now
end

function Meter.used(meter)
  return meter.whole
end

-- The highest level at which the cost fits behind `ahead`, if there is one.
local function highest_level(op, ahead)
  local whole, part = op.capacity - op.cost, 0
  if op.max_wait >= 0 and op.cost > 0 then
    local in_time, in_time_part = scale(op.max_wait, op.drain, op.per)
    if in_time < whole then
      whole, part = in_time, in_time_part
    end
  end
  return whole >= ahead and whole - ahead, part
end

function Meter.fits(meter, op, ahead)
  local whole, part = highest_level(op, ahead)
  return whole and not below(whole, part, meter.whole, meter.part)
end

local function raised(whole, part, cost, most)
  if cost >= most - whole then
    return most, 0
  end
  return whole + cost, part
end

function Meter.add(meter, op, cost)
  if cost > 0 then
    set_level(meter, op, raised(meter.whole, meter.part, cost, MAX_COUNT))
    meter.changed = true
  end
  return 0
end

-- Only the part up to the ceiling is waited for, but all of it is stored, since it may be refunded.
function Meter.add_debt(meter, op, cost)
  meter.expires = now + time_to_drain(op, raised(meter.whole, meter.part, cost, min(op.ceiling, MAX_COUNT)))
  restore(meter)
  meter.whole, meter.part = raised(meter.whole, meter.part, cost, MAX_COUNT)
  show_part(meter, op)
  meter.changed = true
  return 0
end

function Meter.remove(meter, op, amount)
  restore(meter)
  meter.whole, meter.part = subtract(op, meter.whole, meter.part, amount, 0)
  Meter.advance(meter, op)
  return true
end

function Meter.standing(meter)
  return meter.part > 0 and meter.whole + 1 or meter.whole, meter.expires - now
end

function Meter.ready_in(meter, op, ahead)
  local whole, part = highest_level(op, ahead)
  return whole and time_to_drain(op, subtract(op, meter.whole, meter.part, whole, part)) or NEVER
end

function Meter.save(meter)
  restore(meter)
  if meter.changed and meter.expires <= now then
    call('DEL', meter.key)
  elseif meter.changed then
    local value = pack('<c1dddd', 'M', meter.whole, meter.part, meter.updated, meter.expires)
    call('SET', meter.key, value, 'PX', milliseconds_until(meter.expires))
  end
end
