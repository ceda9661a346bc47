#!lua flags=no-writes,allow-cross-slot-keys
-- Publishes cacheguard's figures through redis_exporter:
--
--   redis_exporter --script cacheguard.lua
--
-- The exporter turns each pair that this returns into redis_script_values{key="..."}, and
-- rules.yml gives those their names. `no-writes` lets it run on a replica or a full server.

-- Each filter or shard makes some fifty series and takes the server's time, so only this many are
-- published one by one. The server's totals cover all.
local MAX_FILTERS = 500

local figures = {}

local function publish(key, value)
  if tonumber(value) then
    figures[#figures + 1] = key
    figures[#figures + 1] = tostring(value)
  end
end

-- A key can be any bytes, and a label cannot.
local function label(filter, db)
  local text = filter:gsub('[^ -$&-?A-~]', function(byte)
    return string.format('%%%02X', byte:byte())
  end)
  return db == '0' and text or text .. '@' .. db
end

local function publish_filter(filter, db)
  -- The user may have no right to it, or its slot may be leaving.
  local reply = redis.pcall('GUARD.STATS', filter)
  if reply.err then
    return
  end
  local stats = {}
  for i = 1, #reply, 2 do
    stats[reply[i]] = reply[i + 1]
  end
  stats.enforcing = stats.state == 'enforcing' and 1 or 0
  stats.has_advice = stats.advice ~= '' and 1 or 0
  stats.build = stats.build and 1 or 0
  stats.follower_behind = stats.follower == 'behind' and 1 or 0
  local suffix = ':' .. label(filter, db)
  for name, value in pairs(stats) do
    publish('cacheguard_filter_' .. name .. suffix, value)
  end
end

for name, value in redis.call('INFO', 'cacheguard'):gmatch('\n(cacheguard_[%w_]+):([^\r]*)') do
  publish(name, value)
end

local listed = 0
for db in redis.call('INFO', 'keyspace'):gmatch('\ndb(%d+):') do
  redis.call('SELECT', db)
  local filters = redis.call('GUARD.LIST')
  table.sort(filters)
  for i = 1, math.min(#filters, MAX_FILTERS - listed) do
    publish_filter(filters[i], db)
  end
  listed = listed + #filters
end
publish('cacheguard_filters_unpublished', math.max(listed - MAX_FILTERS, 0))

return figures
