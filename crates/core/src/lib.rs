//! The core of cacheguard: what to answer and what to write. It does no I/O. The time, randomness
//! and free memory reach it as arguments.
//!
//! Imports run one way, down this list:
//!
//! | Module | Job |
//! |---|---|
//! | [`model`] | A server in memory that applies the effects, for the simulation and the timelines |
//! | [`engine`] | The commands: from a request and its keys to a reply and effects |
//! | [`protocol`] | Bytes to typed requests, outcomes to replies, error texts |
//! | [`guard`] | The decision for one read: leases, limits, the breaker, counters |
//! | [`follow`] | Following a database's log: the follower's logic, and what a filter keeps for it |
//! | [`filter`] | The Bloom filter: sizing, probing, growth, trust, the stored format |

pub mod engine;
pub mod filter;
pub mod follow;
pub mod guard;
pub mod model;
pub mod protocol;
