//! A blocked, scalable Bloom filter that knows whether it can be believed.
//!
//! A [`Filter`] is a live [`Generation`] and, during a rebuild, a second one that takes every add
//! too. A generation is a seed, a chain of layers and a set of deleted items. A layer is an array
//! of 64-byte lines. An item is hashed once, and sets a few bits in each of a few lines of the
//! first layer that has room.
//!
//! An exact set is a generation that also has a bitmap, for the items that are decimal ids. Its
//! layers take the rest, and come only when some item needs them.
//!
//! Each file imports only from those above it.
//!
//! | File | Job |
//! |---|---|
//! | `room`, `trust`, `shard` | Who grants memory, when "no" is evidence, and whose an item is |
//! | `lines`, `hash` | The lines, and which of them and their bits an item has. Part of the stored format |
//! | `cpu`, `sizing`, `deferred`, `layer` | A layer, and the size that a capacity and an error rate need |
//! | `probe` | Reading and setting them, with the cache misses overlapped |
//! | `exact`, `deleted` | The bitmap of ids, and the set of deleted items |
//! | `plan`, `generation`, `growth` | A generation, and what it grows by |
//! | `lookup`, `adding` | Its commands |
//! | `following` | The position, claim and lease of a filter that follows a database |
//! | `batches`, `build`, `filter`, `rebuild` | A filter, and how it is replaced |
//! | `followed` | What its follower does to it |
//! | `stored` | The bytes of RDB, AOF, DUMP and SCANDUMP |
//!
//! Roads not taken: the classic layout saves 2 to 4% of the bits but misses the cache 7 to 20
//! times an item. A cuckoo filter can delete, but deleting an id that was never added can remove
//! another. Static filters are smaller, but take no adds.

mod adding;
mod batches;
mod build;
mod cpu;
mod deferred;
mod deleted;
mod exact;
#[allow(clippy::module_inception)] // This file only exports, so that none imports from it.
mod filter;
mod followed;
mod following;
mod generation;
mod growth;
mod hash;
mod layer;
mod lines;
mod lookup;
mod plan;
mod probe;
mod rebuild;
mod room;
mod shard;
mod sizing;
pub mod stored;
mod trust;

pub use adding::{Added, Growth, WhenFull};
pub use build::Build;
pub use filter::{AddReport, Creation, Filter};
pub use following::{FollowRefusal, Followed, Turn, Wear};
pub use generation::{Generation, MAX_PAGES, Step};
pub use growth::exact_is_smaller;
pub use lookup::Deletions;
pub use plan::{Plan, Start};
pub use rebuild::{BuildRefusal, Committed};
pub use room::{Refusal, Room, Unlimited};
pub use shard::{Shard, WrongShard};
pub use sizing::{MAX_BYTES, MAX_CAPACITY, MAX_EXPANSION, MAX_LAYERS, MIN_RATE, Params, Shape};
pub use trust::{Doubt, Origin, State, Trust};

#[cfg(test)]
mod tests;
