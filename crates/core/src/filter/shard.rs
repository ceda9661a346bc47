//! One table's ids spread over several filters.

use std::num::NonZeroU16;

/// Shard `index` of `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u16,
    count: NonZeroU16,
}

/// An item was sent to `filter`, but belongs to shard `right_index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongShard {
    pub filter: Shard,
    pub right_index: u16,
}

impl Shard {
    pub fn new(index: u16, count: u16) -> Option<Self> {
        NonZeroU16::new(count).filter(|_| index < count).map(|count| Self { index, count })
    }

    /// The shard of an item: the zlib CRC-32, which every language has, modulo `count`.
    ///
    /// # Panics
    /// If `count` is zero.
    pub fn of(item: &[u8], count: u16) -> u16 {
        (crc32fast::hash(item) % u32::from(count)) as u16
    }

    pub fn index(self) -> u16 {
        self.index
    }

    pub fn count(self) -> u16 {
        self.count.get()
    }

    pub(super) fn check(self, item: &[u8]) -> Result<(), WrongShard> {
        match Self::of(item, self.count()) {
            index if index == self.index => Ok(()),
            right_index => Err(WrongShard { filter: self, right_index }),
        }
    }
}
