//! The stream's recent events. Every lane reads them at its own pace, and one whose filter went
//! back in time reads them again without troubling the database.

use super::{Position, Rows};
use std::collections::VecDeque;

pub enum Entry {
    Rows(Rows),
    Truncated {
        table: usize,
    },
    Gap {
        table: usize,
        cause: String,
    },
    /// It holds the place of a [`Mark`].
    Mark,
}

impl Entry {
    fn bytes(&self) -> usize {
        // The allocator's own share matters when each commit has one row.
        let inside = if let Self::Rows(rows) = self { rows.bytes() } else { 0 };
        2 * size_of::<Self>() + inside
    }
}

pub struct Mark {
    /// From 1, in the order in which marks were asked for.
    pub number: u64,
    /// The index of its entry.
    pub index: u64,
    pub at_ms: u64,
    /// What a filter stores: see [`stored`].
    pub stored: Vec<u8>,
}

/// The nonce tells apart marks that have one position.
pub fn stored(nonce: u64, position: &Position) -> Vec<u8> {
    [&nonce.to_le_bytes()[..], &position.0].concat()
}

pub fn position_in(stored: &[u8]) -> Position {
    Position(stored.get(8..).unwrap_or_default().to_vec())
}

#[derive(Default)]
pub struct Log {
    entries: VecDeque<Entry>,
    /// The index of the oldest entry.
    first: u64,
    /// Other sessions can see the commits of the entries before this one. An invalidation that came
    /// earlier would let a reader cache the old row again.
    visible_end: u64,
    bytes: usize,
    marks: VecDeque<Mark>,
    /// How many marks have been asked for, and after how many the catalog was found unchanged.
    pub marks_asked: u64,
    pub marks_checked: u64,
}

impl Log {
    pub fn first(&self) -> u64 {
        self.first
    }

    pub fn end(&self) -> u64 {
        self.first + self.entries.len() as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, entry: Entry) {
        self.bytes += entry.bytes();
        self.entries.push_back(entry);
    }

    pub fn push_mark(&mut self, number: u64, stored: Vec<u8>, at_ms: u64) {
        self.bytes += stored.len();
        self.marks.push_back(Mark { number, index: self.end(), at_ms, stored });
        self.push(Entry::Mark);
    }

    pub fn make_visible(&mut self) {
        self.visible_end = self.end();
    }

    /// An entry that may be applied.
    pub fn get(&self, index: u64) -> Option<&Entry> {
        let entry = self.entries.get(index.checked_sub(self.first)? as usize);
        entry.filter(|_| index < self.visible_end)
    }

    /// The index after the mark that a filter has stored.
    pub fn after(&self, stored: &[u8]) -> Option<u64> {
        self.marks.iter().rfind(|mark| mark.stored == stored).map(|mark| mark.index + 1)
    }

    /// The newest mark among these entries whose check of the catalog has passed.
    pub fn newest_mark(&self, within: std::ops::Range<u64>) -> Option<&Mark> {
        let is_passed = |mark: &Mark| mark.index < within.end && mark.number <= self.marks_checked;
        let newest = match self.marks.back() {
            Some(mark) if is_passed(mark) => mark,
            _ => self.marks.get(self.marks.partition_point(is_passed).checked_sub(1)?)?,
        };
        Some(newest).filter(|mark| mark.index >= within.start)
    }

    /// Drops the entries before `needed` that exceed `max_bytes`, or precede a mark that came
    /// before `oldest_ms`.
    pub fn trim(&mut self, needed: u64, max_bytes: usize, oldest_ms: u64) {
        while self.first < needed.min(self.visible_end)
            && (self.bytes > max_bytes
                || self.marks.front().is_some_and(|mark| mark.at_ms < oldest_ms))
            && let Some(entry) = self.entries.pop_front()
        {
            self.first += 1;
            self.bytes -= entry.bytes();
            if let Entry::Mark = entry {
                self.bytes -= self.marks.pop_front().map_or(0, |mark| mark.stored.len());
            }
        }
    }
}
