//! The running command's view of the server: flags, replies, replication and blocking.

use super::{Str, commands, find_api};
use cacheguard_core::filter::Origin;
use cacheguard_core::protocol::reply::Payload;
use cacheguard_core::protocol::{Error, Reply};
use redis_module::{RedisLockIndicator, raw};
use std::ffi::{CStr, CString, c_int, c_long, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

/// Proof that the server's lock is held. The pointer is null in callbacks that get no context,
/// which may ask for the flags and the memory and nothing else.
pub struct Ctx(*mut raw::RedisModuleCtx);

// SAFETY: `Ctx::new` asks for the lock.
unsafe impl RedisLockIndicator for Ctx {}

pub struct Memory {
    pub used_bytes: u64,
    pub max_bytes: u64,
    pub evicts: bool,
}

const EXHAUSTED_RATIO: f32 = 1.05;

type MustObey = unsafe extern "C" fn(*mut raw::RedisModuleCtx) -> c_int;

/// Valkey's test for a replay, which unlike the flags also covers the import of a slot.
static MUST_OBEY: LazyLock<Option<MustObey>> = LazyLock::new(|| {
    // SAFETY: that is the function's type.
    find_api(c"ValkeyModule_MustObeyClient")
        .map(|function| unsafe { std::mem::transmute::<*mut c_void, MustObey>(function) })
});

impl Ctx {
    /// # Safety
    /// The server's lock is held, and the pointer is null or live, for as long as the result is.
    pub(super) unsafe fn new(raw: *mut raw::RedisModuleCtx) -> Self {
        Self(raw)
    }

    pub(super) fn raw(&self) -> *mut raw::RedisModuleCtx {
        self.0
    }

    fn flags(&self) -> u32 {
        // SAFETY: the context is live or null.
        unsafe { api!(RedisModule_GetContextFlags)(self.0) as u32 }
    }

    fn has(&self, any_of: u32) -> bool {
        self.flags() & any_of != 0
    }

    pub fn origin(&self) -> Origin {
        let is_replay = if self.0.is_null() {
            // There is no client to ask about, and on a replica only the primary writes.
            self.has(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_SLAVE)
        } else {
            self.has(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_REPLICATED)
                // SAFETY: the context is live.
                || MUST_OBEY.is_some_and(|must_obey| unsafe { must_obey(self.0) } != 0)
        };
        if is_replay { Origin::Replay } else { Origin::Client }
    }

    pub fn is_replica(&self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_SLAVE)
    }

    /// Not inside MULTI or a script.
    pub fn may_block(&self) -> bool {
        !self.has(raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING)
    }

    /// Whether a timer may replicate. During CLIENT PAUSE or FAILOVER that would kill the server.
    pub fn may_write_unasked(&self) -> bool {
        // SAFETY: it takes nothing.
        !self.is_replica() && unsafe { api!(RedisModule_AvoidReplicaTraffic)() } == 0
    }

    /// The OOM flag alone also shows, now and then, on a healthy cache that is about to evict.
    pub fn memory_is_full(&self) -> bool {
        self.flags() & (raw::REDISMODULE_CTX_FLAGS_OOM | raw::REDISMODULE_CTX_FLAGS_EVICT)
            == raw::REDISMODULE_CTX_FLAGS_OOM
    }

    /// Full, or so far over the limit that eviction is not keeping up, or has nothing left to take.
    /// A placeholder would then be evicted at once, and every reader would load.
    pub fn memory_is_exhausted(&self) -> bool {
        // SAFETY: it takes nothing.
        let ratio = || unsafe { api!(RedisModule_GetUsedMemoryRatio)() };
        self.has(raw::REDISMODULE_CTX_FLAGS_OOM)
            && (self.memory_is_full() || ratio() > EXHAUSTED_RATIO)
    }

    /// `None` without `maxmemory`.
    pub fn memory(&self) -> Option<Memory> {
        if !self.has(raw::REDISMODULE_CTX_FLAGS_MAXMEMORY) {
            return None;
        }
        // SAFETY: the data is read before it is freed, and belongs to no context.
        let (max_bytes, ratio) = unsafe {
            let info = api!(RedisModule_GetServerInfo)(null_mut(), c"memory".as_ptr());
            let max_bytes = api!(RedisModule_ServerInfoGetFieldUnsigned)(
                info,
                c"maxmemory".as_ptr(),
                null_mut(),
            );
            api!(RedisModule_FreeServerInfo)(null_mut(), info);
            (max_bytes, api!(RedisModule_GetUsedMemoryRatio)())
        };
        let used_bytes = (max_bytes as f64 * f64::from(ratio)) as u64;
        Some(Memory { used_bytes, max_bytes, evicts: self.has(raw::REDISMODULE_CTX_FLAGS_EVICT) })
    }

    pub(super) fn db(&self) -> i32 {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetSelectedDb)(self.0) }
    }

    /// For the timer, whose context is no client's.
    pub fn select(&self, db: i32) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_SelectDb)(self.0, db) };
    }

    #[inline(always)]
    pub fn reply(&self, reply: &Reply) {
        // SAFETY: the context is live, and the server copies what it is given.
        unsafe {
            match *reply {
                Reply::Bool(yes) => _ = api!(RedisModule_ReplyWithBool)(self.0, yes.into()),
                Reply::Integer(number) => self.reply_with(Payload::Integer(number)),
                Reply::Answer(word, payload) => {
                    api!(RedisModule_ReplyWithArray)(self.0, 2);
                    api!(RedisModule_ReplyWithSimpleString)(self.0, word.as_ptr());
                    self.reply_with(payload);
                }
                _ => self.reply_at_length(reply),
            }
        }
    }

    #[inline(always)]
    fn reply_with(&self, payload: Payload) {
        // SAFETY: as for `reply`.
        unsafe {
            let bytes = |bytes: &[u8]| {
                api!(RedisModule_ReplyWithStringBuffer)(self.0, bytes.as_ptr().cast(), bytes.len())
            };
            match payload {
                Payload::Nil => api!(RedisModule_ReplyWithNull)(self.0),
                Payload::Value(value) => bytes(value),
                Payload::Token(token) => bytes(&token),
                Payload::Integer(number) => api!(RedisModule_ReplyWithLongLong)(
                    self.0,
                    number.try_into().unwrap_or(i64::MAX),
                ),
            };
        }
    }

    /// Starts an array of `len` replies, and gives the function that adds a boolean to it.
    #[inline(always)]
    pub fn reply_with_bools(&self, len: usize) -> impl FnMut(bool) {
        let ctx = self.0;
        // SAFETY: as for `reply`, while the function keeps `self` borrowed.
        unsafe {
            api!(RedisModule_ReplyWithArray)(ctx, len as c_long);
            let reply_with_bool = api!(RedisModule_ReplyWithBool);
            move |yes| _ = reply_with_bool(ctx, yes.into())
        }
    }

    /// The replies that are not on a hot path, or that nest.
    fn reply_at_length(&self, reply: &Reply) {
        // SAFETY: as for `reply`. Each array or map is followed by as many replies as it announces.
        unsafe {
            let array = |len: usize| api!(RedisModule_ReplyWithArray)(self.0, len as c_long);
            match reply {
                Reply::Bool(_) | Reply::Integer(_) | Reply::Answer(..) => self.reply(reply),
                Reply::Nil => self.reply_with(Payload::Nil),
                Reply::Bytes(bytes) => self.reply_with(Payload::Value(bytes)),
                Reply::Text(text) => self.reply_with(Payload::Value(text.as_bytes())),
                Reply::Word(word) => {
                    _ = api!(RedisModule_ReplyWithSimpleString)(self.0, word.as_ptr())
                }
                Reply::Double(number) => _ = api!(RedisModule_ReplyWithDouble)(self.0, *number),
                Reply::Bools(answers, error) => {
                    let len = answers.len() + usize::from(error.is_some());
                    answers.iter().copied().for_each(self.reply_with_bools(len));
                    error.iter().for_each(|error| self.reply_with_error(error));
                }
                Reply::Array(replies) => {
                    array(replies.len());
                    replies.iter().for_each(|reply| self.reply_at_length(reply));
                }
                Reply::Fields(pairs) if !self.has(raw::REDISMODULE_CTX_FLAGS_RESP3) => {
                    array(pairs.len());
                    pairs.iter().for_each(|(_, value)| self.reply_at_length(value));
                }
                Reply::Map(pairs) | Reply::Fields(pairs) => {
                    api!(RedisModule_ReplyWithMap)(self.0, pairs.len() as c_long);
                    pairs
                        .iter()
                        .flat_map(|(name, value)| [name, value])
                        .for_each(|reply| self.reply_at_length(reply));
                }
            }
        }
    }

    #[cold]
    pub(super) fn reply_with_error(&self, error: &Error) {
        // Users' bytes reach an error only through `quoted`, so it holds no NUL or line end.
        let text = CString::new(error.to_string()).unwrap_or_else(|_| c"ERR".into());
        // SAFETY: as for `reply`.
        unsafe { api!(RedisModule_ReplyWithError)(self.0, text.as_ptr()) };
    }

    #[inline]
    pub fn replicate_verbatim(&self) {
        // SAFETY: the context is a running command's.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.0) };
    }

    pub fn replicate(&self, command: &CStr, args: &[Str]) {
        // SAFETY: the format takes an array of strings and its length. The server retains them.
        replicated(unsafe {
            api!(RedisModule_Replicate)(
                self.0,
                command.as_ptr(),
                c"v".as_ptr(),
                args.as_ptr(),
                args.len(),
            )
        });
    }

    /// Parks the caller until [`Ctx::wake`] or the timeout; from 7.2, also until the key goes.
    pub fn block_on(&self, name: &Str, timeout_ms: u64) {
        let (wake, mut names) = (Some(commands::wake as _), [name.0]);
        let (names, timeout_ms) = (names.as_mut_ptr(), timeout_ms as i64);
        // SAFETY: the context is a running command's, and the server retains the one name.
        unsafe {
            match raw::RedisModule_BlockClientOnKeysWithFlags {
                Some(block) => block(
                    self.0,
                    wake,
                    wake,
                    None,
                    timeout_ms,
                    names,
                    1,
                    null_mut(),
                    raw::REDISMODULE_BLOCK_UNBLOCK_DELETED as c_int,
                ),
                None => api!(RedisModule_BlockClientOnKeys)(
                    self.0,
                    wake,
                    wake,
                    None,
                    timeout_ms,
                    names,
                    1,
                    null_mut(),
                ),
            };
        }
    }

    pub fn wake(&self, name: &Str) {
        // SAFETY: the context and the name are live.
        unsafe { api!(RedisModule_SignalKeyAsReady)(self.0, name.0) };
    }
}

/// Replication fails only where `rename-command` has taken a name away.
pub(super) fn replicated(status: c_int) {
    if status != super::OK {
        super::warn(
            "a change was not replicated: SET, DEL and the module's commands must keep their names",
        );
    }
}
