//! The module's entry point.

use super::base::{ERR, OK, find_api, shield, warn};
use super::context::Ctx;
use redis_module::raw;
use std::ffi::c_int;

/// Exports the function that the server calls to load the module, which runs `$load`.
macro_rules! entry_point {
    ($load:path) => {
        /// # Safety
        /// Only a server may call it, with its own context.
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn RedisModule_OnLoad(
            ctx: *mut redis_module::raw::RedisModuleCtx,
            _: *mut *mut redis_module::raw::RedisModuleString,
            argc: std::ffi::c_int,
        ) -> std::ffi::c_int {
            // SAFETY: the caller's promise.
            unsafe { $crate::sys::loading::on_load(ctx, argc, $load) }
        }
    };
}
pub(crate) use entry_point;

/// # Safety
/// The context is the one that the server loads the module with.
pub unsafe fn on_load(
    ctx: *mut raw::RedisModuleCtx,
    argc: c_int,
    load: fn(&Ctx) -> Result<(), String>,
) -> c_int {
    let part = |part: &str| part.parse().unwrap_or(0);
    let version: c_int =
        env!("CARGO_PKG_VERSION").split('.').fold(0, |version, next| version * 100 + part(next));
    let (name, api_version) = (c"cacheguard".as_ptr(), raw::REDISMODULE_APIVER_1 as c_int);
    // SAFETY: the context is the server's. Nothing has been allocated yet, so the allocator can
    // change over to the server's.
    let ctx = unsafe {
        if raw::Export_RedisModule_Init(ctx, name, version, api_version) != OK {
            return ERR;
        }
        Ctx::new(ctx)
    };
    let checked = || {
        if find_api(c"RedisModule_LoadConfigs").is_none() {
            return Err("cacheguard needs Redis 7.0 or later, or Valkey".into());
        }
        if argc > 0 {
            return Err("cacheguard takes no arguments; set cacheguard.NAME in redis.conf, or use MODULE LOADEX with CONFIG".into());
        }
        ctx.signal_on_close(false);
        load(&ctx)
    };
    match shield(checked) {
        Some(Ok(())) => OK,
        Some(Err(reason)) => {
            warn(&format!("cannot load: {reason}"));
            ERR
        }
        None => ERR,
    }
}
