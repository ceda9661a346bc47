//! The stored format, version 2: one sequence of chunks for RDB, AOF, DUMP and SCANDUMP.
//!
//! Numbers are little-endian. Each chunk stands for a range of positions, and starts where the
//! one before it ended:
//!
//! ```text
//! chunk       version u8, stamp u64, from u64, to u64, payload, CRC-32 of all that
//!
//! position    payload
//! 0           the header
//! 1 + i       line i, counting through the live layers and then the build's: 64 bytes, low bit first
//! 1 + n + p   after all n lines, the deleted hashes whose top 24 bits are p: u128 each, ascending
//! m + i       with m = 1 + n + 2^24, page i of an exact set, in the order of their making: its
//!             number u64, then 4096 bytes, low bit first. A second exact set starts 2^24 later
//! 2^33 - 1    the end
//!
//! header      enforced u8, sized u8, doubt u8, shard index u16, shard count u16 (0: no shards),
//!             generations u8 (2 with a build), each generation, then sections to the end
//! generation  seed u64, rate f64, expansion u16, layers u16, each layer
//! layer       kind u8 (0: blocked Bloom), capacity u64, lines u32, probes u8, bits u8, items u64
//! section     tag u8, length u32, bytes. Tags ascend, and an empty section is left out
//!
//! tag         section
//! 1           the guard's settings
//! 2           the follower's state
//! 3           for each generation, exact u8, and if 1: capacity u64, max pages u32, spilled u8,
//!             and if 1: the first and last spilled page u64
//! ```
//!
//! The stamp names the generations and their layers, so chunks of different filters do not mix.
//!
//! An addition takes a new tag, and no new version. A reader refuses a filter with a tag below 128
//! that it does not know, and drops a section with a higher one. So only what a filter is right
//! without may have a high tag.
//!
//! Version 1 had no sections: its header ends with the settings. Its other chunks are those of
//! version 2, so a restore that one release began can be saved and finished by the next.
//!
//! Lines only gain bits and pages keep their positions, so chunks read while changes arrive still
//! hold every item that was there throughout.

mod chunk;
mod dump;
mod header;
mod positions;
mod restore;

pub use chunk::{Chunk, Damage, VERSION};
pub use dump::{Dump, DumpChanged};
pub use header::GuardSections;
pub use restore::{Progress, Restore};
