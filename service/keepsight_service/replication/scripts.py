"""What Redis holds, and the Lua scripts that change it.

A session is a hash:

    data, seq   Its snapshot, and the frame that it is as of. Absent until one has been stored.
    owner       The replica that has it, or "" if the last one has let it go.
    epoch       Raised by every takeover. A write with an older epoch is refused, so a former
                owner cannot overwrite its successor.
    saves       How many saves other replicas have asked for and got.
    refusals    How many saves Redis has had no room for.

A closed session has empty `data`, and an epoch above any owner's.

Each replica listens on a channel of its own for "release ID", "save ID" and "close ID", and on one
that all share for "closed ID", "claimed ID" after a takeover, and "dropped ID", which answers
"close". For watchers, "watch ID REPLICA SEQ" goes to a session's owner, and "result ID JSON" comes
back. A replica that does not listen is dead, unless it keeps up a key that says it is unsubscribed.

A session's scripts take its key, and as their first arguments the replica and the session's id.
"""

KEY = "keepsight:session:"
HEARTBEAT_KEY = "keepsight:heartbeat"
UNSUBSCRIBED_KEY = "keepsight:unsubscribed:"
CHANNEL = "keepsight:replica:"
EVERY_REPLICA = CHANNEL + "all"
TAKEN_OVER, DROPPED = "claimed", "dropped"

# A full Redis lets a script write once it has deleted something. The key outlasts two heartbeats.
MARK_UNSUBSCRIBED = """
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], 1, 'PX', 3000)
"""

_COMMON = f"""
local key, replica, id = KEYS[1], ARGV[1], ARGV[2]
local held = redis.call('HMGET', key, 'epoch', 'owner', 'seq', 'saves', 'refusals')
local epoch, owner, seq = tonumber(held[1]) or -1, held[2] or '', tonumber(held[3]) or -1
local saves, refusals = tonumber(held[4]) or 0, tonumber(held[5]) or 0
local size = redis.call('HSTRLEN', key, 'data')
local closed = size == 0 and redis.call('HEXISTS', key, 'data') == 1
local elsewhere = owner ~= '' and owner ~= replica

-- A full Redis lets a script finish once it has deleted something. So who owns a session, and
-- that it is closed, can always be written.
local function set_even_if_full(...)
  redis.call('HDEL', key, '')
  redis.call('HSET', key, ...)
end

local function owner_is_unsubscribed()
  return redis.call('EXISTS', '{UNSUBSCRIBED_KEY}' .. owner) == 1
end

-- Returns whether the owner is listening.
local function tell_owner(request, ...)
  return redis.call('PUBLISH', '{CHANNEL}' .. owner, table.concat({{request, id, ...}}, ' ')) > 0
end
"""

# Arguments: the epoch, the next owner, the lifetime in ms; then to store a snapshot: its seq, its
# data, and 1 if another replica asked for it.
# Returns "owned", "full", "moved" or "closed", and the seq that is stored or -1.
WRITE = (
    _COMMON
    + """
local mine, next_owner, lifetime = tonumber(ARGV[3]), ARGV[4], ARGV[5]
if closed then return {'closed', -1} end
if epoch > mine or (epoch == mine and owner ~= replica) then return {'moved', -1} end
if #ARGV == 5 then
  if epoch < mine or next_owner ~= replica then
    set_even_if_full('epoch', ARGV[3], 'owner', next_owner)
    if epoch < 0 then redis.call('PEXPIRE', key, lifetime) end
  end
  return {'owned', seq}
end
if epoch == mine and seq > tonumber(ARGV[6]) then return {'owned', seq} end
local reply = redis.pcall('HSET', key, 'epoch', ARGV[3], 'owner', next_owner, 'seq', ARGV[6],
                          'data', ARGV[7], 'saves', saves + ARGV[8])
local failed = type(reply) == 'table'
if failed then
  if not string.find(reply.err, 'OOM') then return reply end
  set_even_if_full('epoch', ARGV[3], 'owner', replica, 'refusals', refusals + 1)
end
redis.call('PEXPIRE', key, lifetime)
if failed then return {'full', seq} end
return {'owned', tonumber(ARGV[6])}
"""
)

# Returns the length of the session's snapshot, or "closed" or "unknown".
MEASURE = (
    _COMMON
    + """
if closed then return 'closed' end
if epoch < 0 then return 'unknown' end
return size
"""
)

# Argument: the last seq that this replica's watchers have, or "".
# Returns "told", "unheard" if no other replica is there to answer, "closed" or "unknown".
WATCH = (
    _COMMON
    + """
if closed then return 'closed' end
if epoch < 0 then return 'unknown' end
return elsewhere and tell_owner('watch', replica, ARGV[3]) and 'told' or 'unheard'
"""
)

# Arguments: "release" or "save", the epoch whose owner is overdue, and the saves and refusals
# that the last call returned, or -1.
# Returns {"wait", epoch, saves, refusals}, {"found", epoch, data}, {"unsaved"} or {"missing"}.
FETCH = (
    _COMMON
    + """
local request, overdue = ARGV[3], tonumber(ARGV[4]) == epoch
local saves_seen, refusals_seen = tonumber(ARGV[5]), tonumber(ARGV[6])
if closed or epoch < 0 then return {'missing'} end
if elsewhere and not (request == 'save' and saves_seen >= 0 and saves ~= saves_seen) then
  if refusals_seen >= 0 and refusals ~= refusals_seen then return {'unsaved'} end
  if overdue and size == 0 then return {'unsaved'} end
  if not overdue and tell_owner(request) then return {'wait', epoch, saves, refusals} end
  if owner_is_unsubscribed() then return {'unsaved'} end
end
if size == 0 then return {'missing'} end
if request == 'release' then
  epoch = epoch + 1
  set_even_if_full('epoch', epoch, 'owner', replica)
end
return {'found', epoch, redis.call('HGET', key, 'data')}
"""
)

# Arguments: the lifetime in ms, and why: "asked" for a session that must be in Redis, "held" for
# one that this replica holds, "again" for one that Redis may have forgotten is closed, or the
# epoch of an owner that has seen it expire.
# Returns "missing" or "closed"; for another replica's session "told", or "unheard" if it is dead.
CLOSE = (
    _COMMON
    + f"""
local why, mine = ARGV[4], tonumber(ARGV[4])
if closed or (why == 'asked' and epoch < 0) then return 'missing' end
if mine and (epoch > mine or (epoch == mine and owner ~= replica)) then return 'missing' end
redis.call('DEL', key)
set_even_if_full('epoch', '9007199254740991', 'owner', '', 'data', '')
redis.call('PEXPIRE', key, ARGV[3])
if why ~= 'again' or epoch >= 0 then redis.call('PUBLISH', '{EVERY_REPLICA}', 'closed ' .. id) end
if not elsewhere then return 'closed' end
return (tell_owner('close') or owner_is_unsubscribed()) and 'told' or 'unheard'
"""
)
