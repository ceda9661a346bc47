//! The unsafe edge: the server's C API behind safe types. It knows nothing of filters or guards.
//!
//! `redis-module` supplies the bindings. Its wrappers are not used: they allocate for each command,
//! turn bytes into lossy text, and abort where an older server lacks an API.
//!
//! Opening, writing or closing a key can fire a keyspace event, and another module may then run any
//! command. Three rules keep that sound:
//!
//! - All of those take the [`Keyspace`] mutably, so one key is open at a time.
//! - A [`Held`] value stays alive even if its key is deleted.
//! - Only one value is lent out at a time. A second borrow panics, which becomes an error reply.
//!
//! Unless it says otherwise, everything here runs on the server's main thread or under its lock.

/// One of the server's functions, all of which a server of 7.0 or later has unless a caller checks.
macro_rules! api {
    ($name:ident) => {
        redis_module::raw::$name.expect(stringify!($name))
    };
}

mod allocator;
pub mod background;
mod base;
pub mod commands;
mod compact;
pub mod configs;
mod context;
pub mod data_type;
pub mod hooks;
mod key;
mod listed;
pub mod loading;
mod lock;
mod pages;
mod string;

pub use base::{random, unix_ms, warn};
pub use compact::Compact;
pub use context::Ctx;
pub use key::{Event, Holds, Key, Keyspace, Mode, WrongType};
pub use listed::{Held, Listed};
pub use lock::Lock;
pub use pages::system_can_map;
pub use string::{OwnedStr, Str};
