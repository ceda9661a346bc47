//! What a position holds: a mark in the log.
//!
//! A server restored from a copy has the same id, timeline and slot, and soon the same places. So a
//! stream resumes at a mark's own commit, and counts as continued only if that mark comes again.

use crate::follow::source::Position;

/// The prefix of our messages in the log.
pub const PREFIX: &str = "cacheguard";

const FORMAT: &[u8] = b"pg1";

/// What a mark says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Random, for each stream.
    pub session: u64,
    pub nonce: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Place {
    /// Where the mark's commit starts.
    pub lsn: u64,
    pub stamp: Stamp,
    /// The log from before a publication was made cannot be read through it.
    pub publication: u64,
    /// The identities of the tables whose every commit up to here was visible by then.
    pub tables: Vec<u64>,
}

impl Stamp {
    pub const TEXT_BYTES: usize = 32;

    pub fn to_text(self) -> String {
        format!("{:016x}{:016x}", self.session, self.nonce)
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let number = u128::from_str_radix(std::str::from_utf8(text).ok()?, 16).ok()?;
        Some(Self { session: (number >> 64) as u64, nonce: number as u64 })
    }
}

impl Place {
    pub fn to_position(&self) -> Position {
        let words = [self.lsn, self.stamp.session, self.stamp.nonce, self.publication];
        let words = words.iter().chain(&self.tables).flat_map(|word| word.to_be_bytes());
        Position(FORMAT.iter().copied().chain(words).collect())
    }

    pub fn parse(position: &Position) -> Option<Self> {
        let (words, []) = position.0.strip_prefix(FORMAT)?.as_chunks() else { return None };
        let words: Vec<u64> = words.iter().copied().map(u64::from_be_bytes).collect();
        let (&[lsn, session, nonce, publication], tables) = words.split_first_chunk()?;
        Some(Self { lsn, stamp: Stamp { session, nonce }, publication, tables: tables.into() })
    }
}

/// As PostgreSQL writes it: `16/B374D848`.
pub fn lsn_text(lsn: u64) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn as u32)
}
