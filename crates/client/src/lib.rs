//! A client for cacheguard, the Redis module that stops cache penetration.

mod cache;
mod keys;
pub mod link;
mod stats;

pub use cache::{Error, GuardedCache, shard_of};
pub use keys::Keys;
pub use stats::{Field, State, Stats};
