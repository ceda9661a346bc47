//! The module's state, behind the server's lock.

use crate::sys::{self, Lock};
use crate::watched::Watched;
use cacheguard_core::engine::State;
use lazy_static::lazy_static;
use redis_module::RedisGILGuard;
use std::cell::RefCell;

lazy_static! {
    static ref MODULE: RedisGILGuard<RefCell<Module>> = RedisGILGuard::new(RefCell::new(Module {
        core: State::new(sys::random()),
        watched: Watched::default(),
        next_tick_ms: 0,
    }));
}

pub struct Module {
    pub core: State,
    pub watched: Watched,
    pub next_tick_ms: u64,
}

/// `visit` must not open, write or close a key: another module could then call back in.
#[inline(always)]
pub fn with_module<R>(lock: &Lock, visit: impl FnOnce(&mut Module) -> R) -> R {
    visit(&mut MODULE.lock(lock).borrow_mut())
}
