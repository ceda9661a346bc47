//! The frame around every payload.

use super::positions::END;
use crate::filter::room::Refusal;

/// The version that is written. Every one from 1 on is read.
pub const VERSION: u8 = 2;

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
    pub(super) version: u8,
    pub(super) stamp: u64,
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) payload: &'a [u8],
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

    pub(super) fn to_bytes(self) -> Vec<u8> {
        let [stamp, from, to] = [self.stamp, self.from, self.to].map(u64::to_le_bytes);
        let mut bytes = [&[self.version][..], &stamp, &from, &to, self.payload, &[0; 4]].concat();
        let (body, checksum) = bytes.split_last_chunk_mut().expect("the bytes end with a checksum");
        *checksum = crc32fast::hash(body).to_le_bytes();
        bytes
    }
}

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8], Damage> {
        self.0.split_off(..len).ok_or(Damage::Malformed)
    }

    pub fn take<const N: usize>(&mut self) -> Result<[u8; N], Damage> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Damage::Malformed)?;
        self.0 = rest;
        Ok(*bytes)
    }

    pub fn flag(&mut self) -> Result<bool, Damage> {
        let [flag @ 0..=1] = self.take()? else { return Err(Damage::Malformed) };
        Ok(flag == 1)
    }

    pub fn u16(&mut self) -> Result<u16, Damage> {
        self.take().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Damage> {
        self.take().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Damage> {
        self.take().map(u64::from_le_bytes)
    }
}
