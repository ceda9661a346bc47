#!lua flags=no-writes,allow-cross-slot-keys
-- Publishes cacheguard's figures through redis_exporter:
--
--   redis_exporter --script cacheguard.lua
--
-- The exporter turns each pair that this returns into redis_script_values{key="..."}, and
-- rules.yml gives those their names. `no-writes` lets it run on a replica or a full server.

-- Filters to publish one by one, beside the server's totals. On a cluster list every shard,
-- '{users:0}' and so on: each node skips those that are not its own.
local filters = { 'users' }

local figures = {}

local function publish(key, value)
  if tonumber(value) then
    figures[#figures + 1] = key
    figures[#figures + 1] = tostring(value)
  end
end

for name, value in redis.call('INFO', 'cacheguard'):gmatch('\n(cacheguard_[%w_]+):([^\r]*)') do
  publish(name, value)
end

for _, filter in ipairs(filters) do
  local reply = redis.pcall('GUARD.STATS', filter)
  if not reply.err then
    local stats = {}
    for i = 1, #reply, 2 do
      stats[reply[i]] = reply[i + 1]
    end
    local figure = { missing = 1 }
    -- A missing filter shows the counters of all missing filters, which are not its own.
    if stats.state ~= 'missing' then
      figure = stats
      figure.missing = 0
      figure.enforcing = stats.state == 'enforcing' and 1 or 0
      figure.has_advice = stats.advice ~= '' and 1 or 0
      figure.build = stats.build and 1 or 0
    end
    for name, value in pairs(figure) do
      publish('cacheguard_filter_' .. name .. ':' .. filter, value)
    end
  end
end

return figures
