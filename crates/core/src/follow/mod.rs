//! Following a database's log, with no I/O and no knowledge of any database.
//!
//! ```text
//! database --events--> log --one cursor for each--> lane --batches--> filter or shard
//!     ^                                               |                    |
//!     +------------------- marks <--------------------+<----- tickets -----+
//! ```
//!
//! A follower *claims* a filter, and learns from it the mark up to which it has every change. The
//! claim lives in one node's memory, and each batch names it and its own number. So no batch is
//! taken after a restart, a failover, a move or a lost batch: the follower must claim again, and
//! replays from wherever the filter says that it is.
//!
//! Every reply carries a *ticket*, which is the node's clock. The follower hands it back once the
//! filter has every change up to a mark that was made after the ticket arrived. The filter is then
//! complete as of the ticket, and enforces for `max-lag-ms` from then.
//!
//! | File | Job |
//! |---|---|
//! | `follower` | One term of following: one stream and its claims |
//! | `jobs` | When to rebuild and when to sweep |
//! | `lane` | What one filter or shard is sent next |
//! | `log` | The recent events, in bounded memory |
//! | `batch`, `event` | What goes to Redis, and what comes from the database |
//!
//! The filter's own part is [`Followed`](crate::filter::Followed).
//!
//! Roads not taken: a position kept beside the filter, in a file or in the database, is wrong as
//! soon as Redis goes back in time. Lag judged by commit times needs two clocks to agree, and says
//! nothing while the database is idle.

mod batch;
mod event;
mod follower;
mod jobs;
mod lane;
mod log;

pub use batch::{Batch, Reset, Sweep};
pub use event::{Change, Event, Position, Rows};
pub use follower::{End, Follower, Limits};
pub use jobs::{Backoff, Job, Part};
pub use lane::{Claimed, Health, Receipt, Request, Response};

/// What a filter stores of its source. It has 63 bits, to be an integer in a reply.
pub fn source_of<'a>(parts: impl Iterator<Item = &'a [u8]>) -> u64 {
    parts.fold(0, |seed, part| xxhash_rust::xxh3::xxh3_64_with_seed(part, seed)) >> 1
}
