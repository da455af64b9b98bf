-- Lua's numbers are exact up to 2^53. Each count and time fits, but their products do not.

local MAX_COUNT, NEVER = 9007199254740991, math.huge
local floor, fmod, max, min = math.floor, math.fmod, math.max, math.min
local call, format, pack, unpack_from = redis.call, string.format, struct.pack, struct.unpack

local function divide(a, b)
  local remainder = fmod(a, b)
  return (a - remainder) / b, remainder
end

local function divide_up(a, b)
  local quotient, remainder = divide(a, b)
  return remainder > 0 and quotient + 1 or quotient
end

-- The quotient and remainder of a * b / c. A quotient above 2^53 is only approximate.
local function scale(a, b, c)
  if a * b < MAX_COUNT then
    return divide(a * b, c)
  end
  local whole, part = divide(a, c)
  local quotient, remainder, bit, rest = 0, 0, 2 ^ 52, b
  local function add(amount)
    if remainder >= c - amount then
      quotient, remainder = quotient + 1, remainder - (c - amount)
    else
      remainder = remainder + amount
    end
  end
  while bit >= 1 do
    quotient = quotient * 2
    add(remainder)
    if rest >= bit then
      rest = rest - bit
      add(part)
    end
    bit = bit / 2
  end
  return whole * b + quotient, remainder
end

-- ARGV[2] stands in for Redis's clock in tests. Keys must then outlive the test's pauses.
local now, slack = tonumber(ARGV[2]), 3600000
if not now then
  local time = redis.call('TIME')
  now, slack = time[1] * 1000000 + time[2], 1000
end

-- Formatting is slow, and the keys of a batch often expire together.
local last_time, last_text
local function milliseconds_until(time)
  if time ~= last_time then
    last_time, last_text = time, format('%d', floor((time - now) / 1000) + slack)
  end
  return last_text
end
