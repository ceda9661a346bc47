//! Server events and INFO.
//!
//! The module has no timer: one that is pending kills a server whose `MODULE LOADEX` then fails. It
//! works in the server's own cron instead.

use super::base::{OK, check, shield};
use super::context::Ctx;
use super::key::Keyspace;
use super::lock::Lock;
use redis_module::raw;
use std::ffi::{CString, c_int, c_void};
use std::ptr::null_mut;

pub trait Hooks {
    fn role_changed(ctx: &Ctx);
    fn loading_ended(ctx: &Ctx);
    fn config_changed();
    fn databases_swapped(ctx: &Ctx, first: i32, second: i32);
    /// `hz` times a second.
    fn cron<'c>(ctx: &'c Ctx, keys: &mut Keyspace<'c>);
    fn info(lock: &Lock, info: &Info);
}

pub fn register<H: Hooks>(ctx: &Ctx) -> Result<(), String> {
    let ids = [
        raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
        raw::REDISMODULE_EVENT_SWAPDB,
        raw::REDISMODULE_EVENT_LOADING,
        raw::REDISMODULE_EVENT_CRON_LOOP,
        raw::REDISMODULE_EVENT_CONFIG,
    ];
    // SAFETY: the context is live.
    unsafe {
        for id in ids {
            let event = raw::RedisModuleEvent { id, dataver: 1 };
            let status =
                api!(RedisModule_SubscribeToServerEvent)(ctx.raw(), event, Some(on_event::<H>));
            check(status, || format!("the server refused a subscription to event {id}"))?;
        }
        api!(RedisModule_RegisterInfoFunc)(ctx.raw(), Some(on_info::<H>));
    }
    Ok(())
}

unsafe extern "C" fn on_event<H: Hooks>(
    ctx: *mut raw::RedisModuleCtx,
    event: raw::RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    // SAFETY: events come on the main thread, with a live context.
    let ctx = &unsafe { Ctx::new(ctx) };
    shield(|| match (event.id, subevent) {
        (raw::REDISMODULE_EVENT_CRON_LOOP, _) => H::cron(ctx, &mut Keyspace(ctx)),
        (raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED, _) => H::role_changed(ctx),
        (raw::REDISMODULE_EVENT_LOADING, raw::REDISMODULE_SUBEVENT_LOADING_ENDED) => {
            H::loading_ended(ctx)
        }
        (raw::REDISMODULE_EVENT_CONFIG, _) => H::config_changed(),
        (raw::REDISMODULE_EVENT_SWAPDB, _) => {
            // SAFETY: that is this event's data.
            let swap = unsafe { *data.cast::<raw::RedisModuleSwapDbInfo>() };
            H::databases_swapped(ctx, swap.dbnum_first, swap.dbnum_second);
        }
        _ => {}
    });
}

/// The module's section of INFO.
pub struct Info(*mut raw::RedisModuleInfoCtx);

impl Info {
    pub fn integer(&self, name: &str, value: u64) {
        let name = CString::new(name).expect("a name holds no NUL");
        // SAFETY: the section is open, and the server copies the name.
        unsafe { api!(RedisModule_InfoAddFieldULongLong)(self.0, name.as_ptr(), value) };
    }

    pub fn double(&self, name: &str, value: f64) {
        let name = CString::new(name).expect("a name holds no NUL");
        // SAFETY: as for `integer`.
        unsafe { api!(RedisModule_InfoAddFieldDouble)(self.0, name.as_ptr(), value) };
    }
}

unsafe extern "C" fn on_info<H: Hooks>(
    info: *mut raw::RedisModuleInfoCtx,
    for_crash_report: c_int,
) {
    // SAFETY: `info` is live. The server declines a section that was not asked for.
    let is_wanted = unsafe { api!(RedisModule_InfoAddSection)(info, c"".as_ptr()) } == OK;
    // A crash may have stopped a thread that holds a lock of ours.
    if !is_wanted || for_crash_report != 0 {
        return;
    }
    // SAFETY: INFO holds the server's lock.
    let lock = &unsafe { Lock::new(null_mut()) };
    shield(|| H::info(lock, &Info(info)));
}
