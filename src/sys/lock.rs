//! What can be asked of the server wherever its lock is held: flags, memory and INFO.

use super::base::find_api;
use super::string::Str;
use redis_module::{RedisLockIndicator, raw};
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::LazyLock;

/// Proof that the server's lock is held. The pointer is null in callbacks that get no context.
pub struct Lock(pub(super) *mut raw::RedisModuleCtx);

// SAFETY: `Lock::new` asks for the lock.
unsafe impl RedisLockIndicator for Lock {}

type MustObey = unsafe extern "C" fn(*mut raw::RedisModuleCtx) -> c_int;
type KeySlot = unsafe extern "C" fn(*mut raw::RedisModuleString) -> c_uint;
type CanAccessSlot = unsafe extern "C" fn(c_int) -> c_int;

/// Valkey's test for a replay, which unlike the flags also covers the import of a slot.
static MUST_OBEY: LazyLock<Option<MustObey>> = LazyLock::new(|| {
    // SAFETY: that is the function's type.
    find_api(c"ValkeyModule_MustObeyClient").map(|it| unsafe { transmute::<*mut c_void, _>(it) })
});

/// These came with Redis's atomic slot migration.
static SLOT_ACCESS: LazyLock<Option<(KeySlot, CanAccessSlot)>> = LazyLock::new(|| {
    let slot = find_api(c"RedisModule_ClusterKeySlot")?;
    let can_access = find_api(c"RedisModule_ClusterCanAccessKeysInSlot")?;
    // SAFETY: those are the functions' types.
    Some(unsafe {
        (
            transmute::<*mut c_void, KeySlot>(slot),
            transmute::<*mut c_void, CanAccessSlot>(can_access),
        )
    })
});

impl Lock {
    /// # Safety
    /// The server's lock is held, and the pointer is null or live, for as long as the result is.
    pub(super) unsafe fn new(raw: *mut raw::RedisModuleCtx) -> Self {
        Self(raw)
    }

    #[inline]
    fn flags(&self) -> u32 {
        // SAFETY: the context is live or null.
        unsafe { api!(RedisModule_GetContextFlags)(self.0) as u32 }
    }

    #[inline]
    pub(super) fn has(&self, any_of: u32) -> bool {
        self.flags() & any_of != 0
    }

    pub fn is_loading(&self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_ASYNC_LOADING)
    }

    /// Whether what is running comes from a primary or a file.
    pub fn is_replay(&self) -> bool {
        if self.0.is_null() {
            // There is no client to ask about, and on a replica only the primary writes.
            return self.has(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_SLAVE);
        }
        self.has(raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_REPLICATED)
            // SAFETY: the context is live.
            || MUST_OBEY.is_some_and(|must_obey| unsafe { must_obey(self.0) } != 0)
    }

    /// Whether no client can reach a key yet, so that what writes it is the import of its slot.
    pub fn is_importing(&self, name: &Str) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_CLUSTER)
            // SAFETY: the name is live, and a key's slot is in range.
            && SLOT_ACCESS.is_some_and(|(slot, can)| unsafe { can(slot(name.0) as c_int) } == 0)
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

    /// The used share of `maxmemory`, or zero without one.
    #[inline]
    pub fn used_memory_ratio(&self) -> f32 {
        // SAFETY: it takes nothing.
        unsafe { api!(RedisModule_GetUsedMemoryRatio)() }
    }

    pub fn evicts(&self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_EVICT)
    }

    /// The OOM flag alone also shows, now and then, on a healthy cache that is about to evict.
    pub fn is_full_and_does_not_evict(&self) -> bool {
        self.flags() & (raw::REDISMODULE_CTX_FLAGS_OOM | raw::REDISMODULE_CTX_FLAGS_EVICT)
            == raw::REDISMODULE_CTX_FLAGS_OOM
    }

    /// The selected database, or without a context the first.
    #[inline]
    pub fn db(&self) -> i32 {
        // SAFETY: the context is live.
        if self.0.is_null() { 0 } else { unsafe { api!(RedisModule_GetSelectedDb)(self.0) } }
    }

    /// One section of INFO, which takes some microseconds.
    pub fn info(&self, section: &CStr) -> ServerInfo {
        // SAFETY: the data belongs to no context.
        ServerInfo(unsafe { api!(RedisModule_GetServerInfo)(null_mut(), section.as_ptr()) })
    }
}

pub struct ServerInfo(*mut raw::RedisModuleServerInfoData);

impl ServerInfo {
    pub fn field(&self, name: &CStr) -> Option<&str> {
        // SAFETY: the server gives null or a string that lives as long as the data.
        unsafe {
            let text = api!(RedisModule_ServerInfoGetFieldC)(self.0, name.as_ptr());
            text.as_ref().and_then(|_| CStr::from_ptr(text).to_str().ok())
        }
    }
}

impl Drop for ServerInfo {
    fn drop(&mut self) {
        // SAFETY: the data is ours, and is not used again.
        unsafe { api!(RedisModule_FreeServerInfo)(null_mut(), self.0) };
    }
}
