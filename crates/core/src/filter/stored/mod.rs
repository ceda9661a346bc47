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
//! Bits are only ever set, so chunks read while adds arrive still hold every item that was there
//! at the start.

mod dump;
mod header;
mod restore;

pub use dump::{Dump, DumpChanged};
pub use header::GuardSections;
pub use restore::{Progress, Restore};

use super::Refusal;

/// The version that is written. Every one from 1 on is read.
pub const VERSION: u8 = 2;

const END: u64 = (1 << POSITION_BITS) - 1;
const POSITION_BITS: u32 = 33;
const PREFIX_SHIFT: u32 = 128 - 24;
/// Chunks are small, so that neither saving nor loading needs a second copy or holds the server.
const PAYLOAD_BYTES: usize = 1 << 20;

/// Why bytes cannot be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    Checksum,
    Version(u8),
    /// A later release wrote a section with this tag, and the filter is not right without it.
    UnknownSection(u8),
    /// The checksum is right, but no release wrote this.
    Malformed,
    /// The chunk is not the next of this dump.
    OutOfOrder,
    Refused(Refusal),
}

/// One chunk whose checksum is right.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    version: u8,
    stamp: u64,
    from: u64,
    to: u64,
    payload: &'a [u8],
}

impl<'a> Chunk<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Damage> {
        let (body, checksum) = bytes.split_last_chunk().ok_or(Damage::Checksum)?;
        if body.is_empty() || crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
            return Err(Damage::Checksum);
        }
        let mut reader = Reader(body);
        let [version] = reader.take()?;
        if !(1..=VERSION).contains(&version) {
            return Err(Damage::Version(version));
        }
        let (stamp, from, to) = (reader.u64()?, reader.u64()?, reader.u64()?);
        if from >= to || to > END {
            return Err(Damage::Malformed);
        }
        Ok(Self { version, stamp, from, to, payload: reader.0 })
    }

    pub fn is_first(&self) -> bool {
        self.from == 0
    }

    /// Whether `cursor` is the one that came with this chunk.
    pub fn goes_with(&self, cursor: u64) -> bool {
        cursor & END == self.to
    }

    fn to_bytes(self) -> Vec<u8> {
        let [stamp, from, to] = [self.stamp, self.from, self.to].map(u64::to_le_bytes);
        let mut bytes = [&[self.version][..], &stamp, &from, &to, self.payload, &[0; 4]].concat();
        let (body, checksum) = bytes.split_last_chunk_mut().expect("the bytes end with a checksum");
        *checksum = crc32fast::hash(body).to_le_bytes();
        bytes
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, len: usize) -> Result<&'a [u8], Damage> {
        self.0.split_off(..len).ok_or(Damage::Malformed)
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], Damage> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Damage::Malformed)?;
        self.0 = rest;
        Ok(*bytes)
    }

    fn u16(&mut self) -> Result<u16, Damage> {
        self.take().map(u16::from_le_bytes)
    }

    fn u32(&mut self) -> Result<u32, Damage> {
        self.take().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, Damage> {
        self.take().map(u64::from_le_bytes)
    }
}

/// Finds the layer that holds line `index` of the whole filter, and the line's index there.
fn find_line<L: std::borrow::Borrow<super::layer::Layer>>(
    layers: impl Iterator<Item = L>,
    mut index: u64,
) -> Option<(L, u32)> {
    for layer in layers {
        match index.checked_sub(layer.borrow().shape().lines.into()) {
            Some(beyond) => index = beyond,
            None => return Some((layer, index as u32)),
        }
    }
    None
}

/// The position after the last line.
fn end_of_lines(filter: &super::Filter) -> u64 {
    let bytes: u64 = filter.generations().map(super::Generation::line_bytes).sum();
    1 + bytes / super::sizing::LINE_BYTES
}
