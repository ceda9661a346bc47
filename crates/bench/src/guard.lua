#!lua name=guard
-- The guard's main answers on top of RedisBloom, written for speed alone: no limits, counters or
-- format rules, and the caller draws the token and the jittered TTL.
-- It is a function because FCALL costs less than EVALSHA.

local call -- redis.call, which does not exist yet while the library loads

-- Builds no table. The caller tells a value from a placeholder ("\0" and a token while pending,
-- "\0" alone once confirmed). 0 is BLOCKED and 1 is MISS.
redis.register_function('get', function(keys, args)
  call = call or redis.call
  local value = call('GET', keys[2])
  if value then return value end
  if call('BF.EXISTS', keys[1], args[1]) == 0 then return 0 end
  call('SET', keys[2], args[2], 'PX', args[3])
  return 1
end)

-- The same decision, with the reply of GUARD.GET: a word and a payload.
local NULL, BUSY, BLOCKED = {'NULL', false}, {'BUSY', 10}, {'BLOCKED', false}
redis.register_function('words', function(keys, args)
  call = call or redis.call
  local value = call('GET', keys[2])
  if value == '\0' then return NULL end
  if value then return value:byte() == 0 and BUSY or {'HIT', value} end
  if call('BF.EXISTS', keys[1], args[1]) == 0 then return BLOCKED end
  call('SET', keys[2], args[2], 'PX', args[3])
  return {'MISS', args[2]}
end)

-- Stores a value if the token still holds the key.
redis.register_function('fill', function(keys, args)
  if call('GET', keys[1]) ~= args[1] then return 0 end
  call('SET', keys[1], args[2], 'EX', args[3])
  return 1
end)
