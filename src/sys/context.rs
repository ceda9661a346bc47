//! A running command's or event's view of the server: replies and replication.

use super::base::{OK, find_api, warn};
use super::lock::Lock;
use super::string::Str;
use redis_module::raw;
use std::ffi::{CStr, CString, c_int, c_long};
use std::sync::LazyLock;

/// Valkey's word that a module can follow its atomic slot migration. Redis uses the bit otherwise.
const VALKEY_HANDLES_SLOT_MIGRATION: u32 = 1 << 5;

/// Nothing that it does runs another module's code.
pub struct Ctx(Lock);

impl std::ops::Deref for Ctx {
    type Target = Lock;

    #[inline(always)]
    fn deref(&self) -> &Lock {
        &self.0
    }
}

impl Ctx {
    /// # Safety
    /// The server's lock is held, and the pointer is live, for as long as the result is.
    pub(super) unsafe fn new(raw: *mut raw::RedisModuleCtx) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Lock::new(raw) })
    }

    #[inline(always)]
    pub(super) fn raw(&self) -> *mut raw::RedisModuleCtx {
        self.0.0
    }

    /// When this is on, closing a key that is open for writing fails WATCH and invalidates
    /// client-side caches. It is off but for the moment in which a changed key closes: so a hit
    /// signals nothing, and a change saves the second lookup that `SignalModifiedKey` would make.
    #[inline]
    pub(super) fn signal_on_close(&self, is_on: bool) {
        static IS_VALKEY: LazyLock<bool> =
            LazyLock::new(|| find_api(c"ValkeyModule_Alloc").is_some());
        let options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
            | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD
            | if is_on { 0 } else { raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED }
            | if *IS_VALKEY { VALKEY_HANDLES_SLOT_MIGRATION } else { 0 };
        // SAFETY: the context is live, here and below, and the server copies what it is given.
        unsafe { api!(RedisModule_SetModuleOptions)(self.raw(), options as c_int) };
    }

    pub fn speaks_resp3(&self) -> bool {
        self.has(raw::REDISMODULE_CTX_FLAGS_RESP3)
    }

    #[inline(always)]
    pub fn reply_nil(&self) {
        // SAFETY: as for `signal_on_close`.
        unsafe { api!(RedisModule_ReplyWithNull)(self.raw()) };
    }

    #[inline(always)]
    pub fn reply_word(&self, word: &CStr) {
        // SAFETY: as for `signal_on_close`.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(self.raw(), word.as_ptr()) };
    }

    #[inline(always)]
    pub fn reply_bytes(&self, bytes: &[u8]) {
        let (start, len) = (bytes.as_ptr().cast(), bytes.len());
        // SAFETY: as for `signal_on_close`.
        unsafe { api!(RedisModule_ReplyWithStringBuffer)(self.raw(), start, len) };
    }

    #[inline(always)]
    pub fn reply_integer(&self, number: u64) {
        let number = number.try_into().unwrap_or(i64::MAX);
        // SAFETY: as for `signal_on_close`.
        unsafe { api!(RedisModule_ReplyWithLongLong)(self.raw(), number) };
    }

    pub fn reply_double(&self, number: f64) {
        // SAFETY: as for `signal_on_close`.
        unsafe { api!(RedisModule_ReplyWithDouble)(self.raw(), number) };
    }

    /// The function that replies with a boolean, which a loop can keep in registers.
    #[inline(always)]
    pub fn bool_replier(&self) -> impl FnMut(bool) {
        // SAFETY: the server's functions do not change after the load.
        let (ctx, reply) = (self.raw(), unsafe { api!(RedisModule_ReplyWithBool) });
        // SAFETY: as for `signal_on_close`, while the function keeps `self` borrowed.
        move |yes| _ = unsafe { reply(ctx, yes.into()) }
    }

    /// So many replies must follow.
    #[inline(always)]
    pub fn reply_array(&self, len: usize) {
        // SAFETY: as for `signal_on_close`.
        unsafe { api!(RedisModule_ReplyWithArray)(self.raw(), len as c_long) };
    }

    /// So many pairs of replies must follow.
    pub fn reply_map(&self, len: usize) {
        // SAFETY: as for `signal_on_close`.
        unsafe { api!(RedisModule_ReplyWithMap)(self.raw(), len as c_long) };
    }

    /// The text starts with the error's code, and holds no line end.
    #[cold]
    pub fn reply_error(&self, error: &dyn std::fmt::Display) {
        let text = CString::new(error.to_string()).unwrap_or_else(|_| c"ERR".into());
        // SAFETY: as for `signal_on_close`.
        unsafe { api!(RedisModule_ReplyWithError)(self.raw(), text.as_ptr()) };
    }

    #[inline]
    pub fn replicate_verbatim(&self) {
        // SAFETY: as for `signal_on_close`.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.raw()) };
    }

    #[inline]
    pub fn replicate<'s>(&self, command: &CStr, args: impl Iterator<Item = &'s Str>) {
        let args: smallvec::SmallVec<[_; 4]> = args.map(|arg| arg.0).collect();
        let (name, format) = (command.as_ptr(), c"v".as_ptr());
        // SAFETY: the format takes an array of strings and its length. The server retains them.
        let status = unsafe {
            api!(RedisModule_Replicate)(self.raw(), name, format, args.as_ptr(), args.len())
        };
        // That happens only where `rename-command` has taken a name away.
        if status != OK {
            warn(
                "a change was not replicated: SET, DEL and the module's commands must keep their names",
            );
        }
    }

    /// Has the callers that are parked on a key looked at, after this command.
    #[inline]
    pub fn wake(&self, name: &Str) {
        // SAFETY: the context and the name are live.
        unsafe { api!(RedisModule_SignalKeyAsReady)(self.raw(), name.0) };
    }
}
