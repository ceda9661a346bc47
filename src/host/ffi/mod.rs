//! The unsafe edge: the server's C API behind safe types, and the callbacks that it calls.
//!
//! `redis-module` supplies the bindings. Its wrappers are not used: they allocate for each command,
//! turn bytes into lossy text, and abort where an older server lacks an API.
//!
//! Unless it says otherwise, everything here runs on the server's main thread or under its lock.

/// One of the server's functions, all of which a server of 7.0 or later has unless a caller checks.
macro_rules! api {
    ($name:ident) => {
        redis_module::raw::$name.expect(stringify!($name))
    };
}

mod allocator;
mod background;
mod commands;
mod configs;
mod context;
mod filter_type;
mod hooks;
mod key;
mod pages;
mod placeholder_type;
mod registry;
mod string;

pub use background::{bytes_being_freed, expect_writes, free_without_stall, wait_for_frees};
pub use context::Ctx;
pub use hooks::Info;
pub use key::{CacheKey, FilterKey, Open, WrongType};
pub use pages::system_can_map;
pub use placeholder_type::placeholders;
pub use registry::{SLOT_BYTES, each_filter, total_filter_bytes};
pub use string::{OwnedStr, Str};

use crate::host::MODULE;
use redis_module::raw;
use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

const OK: c_int = raw::REDISMODULE_OK as c_int;
const ERR: c_int = raw::REDISMODULE_ERR as c_int;
/// Valkey's word that a module can follow its atomic slot migration. Redis uses the bit otherwise.
const VALKEY_HANDLES_SLOT_MIGRATION: u32 = 1 << 5;

/// The entry point.
///
/// # Safety
/// Only a server may call it, with its own context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn RedisModule_OnLoad(
    ctx: *mut raw::RedisModuleCtx,
    _: *mut *mut raw::RedisModuleString,
    argc: c_int,
) -> c_int {
    let part = |part: &str| part.parse().unwrap_or(0);
    let version: c_int =
        env!("CARGO_PKG_VERSION").split('.').fold(0, |version, next| version * 100 + part(next));
    // SAFETY: the context is the server's. Nothing has been allocated yet, so the allocator can
    // change over to the server's.
    let ctx = unsafe {
        if raw::Export_RedisModule_Init(
            ctx,
            c"cacheguard".as_ptr(),
            version,
            raw::REDISMODULE_APIVER_1 as c_int,
        ) != OK
        {
            return ERR;
        }
        Ctx::new(ctx)
    };
    match shield(|| load(&ctx, argc)) {
        Some(Ok(())) => OK,
        Some(Err(reason)) => {
            warn(&format!("cannot load: {reason}"));
            ERR
        }
        None => ERR,
    }
}

fn load(ctx: &Ctx, argc: c_int) -> Result<(), String> {
    if find_api(c"RedisModule_LoadConfigs").is_none() {
        return Err("cacheguard needs Redis 7.0 or later, or Valkey".into());
    }
    if argc > 0 {
        return Err("cacheguard takes no arguments; set cacheguard.NAME in redis.conf, or use MODULE LOADEX with CONFIG".into());
    }
    set_options(ctx, false);
    configs::register(ctx)?;
    commands::register(ctx, MODULE.lock(ctx).config.bf_aliases)?;
    filter_type::register(ctx)?;
    placeholder_type::register(ctx)?;
    hooks::register(ctx)
}

/// With `signal_on_close`, closing a key that is open for writing fails WATCH and invalidates
/// client-side caches. That is off but for the moment in which a changed key closes: so a hit
/// signals nothing, and a change saves the second lookup that `SignalModifiedKey` would make.
#[inline]
fn set_options(ctx: &Ctx, signal_on_close: bool) {
    static IS_VALKEY: LazyLock<bool> = LazyLock::new(|| find_api(c"ValkeyModule_Alloc").is_some());
    let options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
        | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD
        | if signal_on_close { 0 } else { raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED }
        | if *IS_VALKEY { VALKEY_HANDLES_SLOT_MIGRATION } else { 0 };
    // SAFETY: the context is live.
    unsafe { api!(RedisModule_SetModuleOptions)(ctx.raw(), options as c_int) };
}

/// A function that not every server has.
fn find_api(name: &CStr) -> Option<*mut c_void> {
    let mut function: *mut c_void = std::ptr::null_mut();
    // SAFETY: the server writes one pointer to the address given.
    let status = unsafe { api!(RedisModule_GetApi)(name.as_ptr(), (&raw mut function).cast()) };
    (status == OK).then_some(function)
}

fn check(status: c_int, failure: impl FnOnce() -> String) -> Result<(), String> {
    if status == OK { Ok(()) } else { Err(failure()) }
}

/// Keeps a panic from unwinding into the server, and logs it.
#[inline(always)]
fn shield<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| log_panic(&*panic)).ok()
}

#[cold]
fn log_panic(panic: &dyn std::any::Any) {
    let message = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    warn(&format!(
        "cacheguard met a bug and went on; please report it: {}",
        message.unwrap_or("panic").escape_default()
    ));
}

/// Writes a line to the server's log.
pub fn warn(line: &str) {
    let length = c_int::try_from(line.len()).unwrap_or(c_int::MAX);
    // SAFETY: the format takes a length and that many bytes. A log line needs no context.
    unsafe {
        api!(RedisModule_Log)(
            std::ptr::null_mut(),
            c"warning".as_ptr(),
            c"cacheguard: %.*s".as_ptr(),
            length,
            line.as_ptr(),
        );
    }
}

/// From the server's generator, which the system seeds.
pub fn random() -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the buffer has the length given.
    unsafe { api!(RedisModule_GetRandomBytes)(bytes.as_mut_ptr(), bytes.len()) };
    u64::from_le_bytes(bytes)
}

/// The Unix time in milliseconds at which a TTL ends. Replicas get this, never the TTL.
pub fn deadline(ttl_ms: u64) -> i64 {
    // SAFETY: it takes nothing.
    unsafe { api!(RedisModule_Milliseconds)() }.saturating_add_unsigned(ttl_ms)
}
