//! Server events, the timer and INFO, passed on to `host::events`.

use super::{Ctx, check, shield};
use crate::host::{MODULE, events};
use redis_module::raw;
use std::ffi::{CString, c_int, c_void};
use std::ptr::null_mut;

const TICK_MS: i64 = 1000;

pub fn register(ctx: &Ctx) -> Result<(), String> {
    let ids = [
        raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
        raw::REDISMODULE_EVENT_SWAPDB,
        raw::REDISMODULE_EVENT_LOADING,
    ];
    // SAFETY: the context is that of the load. The timer comes last, since nothing may outlive a
    // load that fails.
    unsafe {
        for id in ids {
            let status = api!(RedisModule_SubscribeToServerEvent)(
                ctx.raw(),
                raw::RedisModuleEvent { id, dataver: 1 },
                Some(on_event),
            );
            check(status, || format!("the server refused a subscription to event {id}"))?;
        }
        api!(RedisModule_RegisterInfoFunc)(ctx.raw(), Some(on_info));
        api!(RedisModule_CreateTimer)(ctx.raw(), TICK_MS, Some(on_tick), null_mut());
    }
    Ok(())
}

unsafe extern "C" fn on_event(
    ctx: *mut raw::RedisModuleCtx,
    event: raw::RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    // SAFETY: events come on the main thread, with a live context.
    let ctx = &unsafe { Ctx::new(ctx) };
    let module = &mut *MODULE.lock(ctx);
    shield(|| match (event.id, subevent) {
        (raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED, _) => events::role_changed(ctx, module),
        (raw::REDISMODULE_EVENT_LOADING, raw::REDISMODULE_SUBEVENT_LOADING_ENDED) => {
            events::report_suspects(ctx, module)
        }
        (raw::REDISMODULE_EVENT_SWAPDB, _) => {
            // SAFETY: that is this event's data.
            let swap = unsafe { *data.cast::<raw::RedisModuleSwapDbInfo>() };
            events::databases_swapped(ctx, module, swap.dbnum_first, swap.dbnum_second);
        }
        _ => {}
    });
}

unsafe extern "C" fn on_tick(ctx: *mut raw::RedisModuleCtx, _: *mut c_void) {
    // SAFETY: timers fire on the main thread, with a live context.
    let ctx = &unsafe {
        api!(RedisModule_CreateTimer)(ctx, TICK_MS, Some(on_tick), null_mut());
        Ctx::new(ctx)
    };
    shield(|| events::tick(ctx, &mut MODULE.lock(ctx)));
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

unsafe extern "C" fn on_info(info: *mut raw::RedisModuleInfoCtx, for_crash_report: c_int) {
    // SAFETY: `info` is live. The server declines a section that was not asked for.
    let is_wanted = unsafe { api!(RedisModule_InfoAddSection)(info, c"".as_ptr()) } == super::OK;
    // A crash may have stopped a thread that holds the registry's lock.
    if !is_wanted || for_crash_report != 0 {
        return;
    }
    // SAFETY: INFO holds the server's lock.
    let ctx = &unsafe { Ctx::new(null_mut()) };
    shield(|| events::info(ctx, &mut MODULE.lock(ctx), &Info(info)));
}
