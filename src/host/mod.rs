//! Everything that touches Redis. Only `ffi` is unsafe; the rest runs the pure core on real keys.
//!
//! Every write goes in one order: validate, change, tell replicas if anything changed, reply.
//! Watchers hear of it as the key closes.

mod adds;
mod call;
mod clock;
mod config;
mod events;
#[allow(unsafe_code)]
mod ffi;
mod filter_commands;
mod guard_commands;
mod rebuild_commands;
mod room;
mod value;

use cacheguard_core::guard::Node;
use cacheguard_core::protocol::{Command, Error, Request};
use call::Call;
use clock::Clock;
use config::Config;
use ffi::{Ctx, Str};
use lazy_static::lazy_static;
use redis_module::RedisGILGuard;
use std::collections::{BTreeMap, BTreeSet};

lazy_static! {
    static ref MODULE: RedisGILGuard<Module> = RedisGILGuard::new(Module::new());
}

/// The module's state, behind the server's lock.
struct Module {
    node: Node,
    config: Config,
    clock: Clock,
    /// The keys that may hold a build, by database, for the timer that drops idle ones.
    builds: BTreeMap<i32, BTreeSet<Vec<u8>>>,
    /// Where a batch of adds gathers its answers, so that a command allocates nothing.
    answers: Vec<bool>,
}

impl Module {
    fn new() -> Self {
        Self {
            node: Node::new(ffi::random()),
            config: Config::default(),
            clock: Clock::start(),
            builds: BTreeMap::new(),
            answers: Vec::new(),
        }
    }

    fn watch_build(&mut self, db: i32, name: &[u8]) {
        let names = self.builds.entry(db).or_default();
        if !names.contains(name) {
            names.insert(name.into());
        }
    }
}

/// Runs one command. It has replied unless it gives an error.
#[inline(always)] // Each command gets its own copy, with the other arms gone.
fn execute(command: Command, ctx: &Ctx, argv: &[Str]) -> Result<(), Error> {
    let (name, request) = Request::parse(command, &argv[1..])?;
    let call = Call { ctx, command, argv, name };
    let module = &mut *MODULE.lock(ctx);
    match request {
        Request::Filter(request) => filter_commands::execute(&call, module, request),
        Request::Guard { item, key, action } => {
            guard_commands::execute(&call, module, item, key, action)
        }
        Request::Config(changes) => guard_commands::config(&call, module, changes),
        Request::Stats => guard_commands::stats(&call, module),
        Request::Log { count } => guard_commands::log(&call, module, count),
        Request::Placeholder { placeholder, expires_at_ms } => {
            guard_commands::apply(&call, module, placeholder, expires_at_ms)
        }
    }
}
