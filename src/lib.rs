//! cacheguard: a Redis module that stops cache penetration.
//!
//! Imports run one way, down this list:
//!
//! | Module | Job |
//! |---|---|
//! | `host` | Everything that touches Redis: registration, keys, replication, INFO |
//! | [`protocol`] | Bytes to typed requests, outcomes to replies, error texts |
//! | [`guard`] | The decision for one read: leases, limits, the breaker, counters |
//! | [`filter`] | The Bloom filter: sizing, probing, growth, trust, the stored format |
//!
//! The last three are pure: the time, randomness and free memory reach them as arguments.

pub mod filter;
pub mod guard;
mod host;
pub mod protocol;
