//! Promises 6 and 7: the real follower and module, with writers that never call Redis.
//!
//! | File | Job |
//! |---|---|
//! | `world` | One seed's run: readers, writers, the faults, and the calm after them |
//! | `process` | `pbf follow`: the I/O around the real logic, one call a step |
//! | `database` | Rows, a log whose commits become visible late, and the checkers' history |
//! | `checkers` | The promises, judged from that history |

mod checkers;
mod database;
mod process;
mod world;

pub use world::{STEPS, run};

/// A run that never saw one of these has stopped testing something.
pub const MUST_HAPPEN: &str = "blocked, fill stored, fill refused, current, built, swept, \
    build lost, batch refused, reply lost, late batch, ended: Replaced, ended: Rewind, \
    ended: Catalog, position refused, follower killed, follower paused, restart, failover, \
    filter evicted, flush, log lost, database restored, truncate, gap";
