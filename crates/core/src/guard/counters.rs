//! What the guard counts and remembers.

use std::collections::VecDeque;

const LOG_ENTRIES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Hit,
    Null,
    Blocked,
    Invalid,
    Miss,
    Busy,
    Shed,
    /// Reads with no filter, which are also counted under their answer.
    Unfiltered,
    RefusedFills,
    FailedLoads,
    LapsedLeases,
    Audits,
    FalsePositives,
    FalseNegatives,
    /// Hits on a value that is past its time.
    Stale,
    /// Misses on a value that is still served.
    Refreshes,
}

impl Counter {
    pub const ALL: [(Self, &str); 16] = [
        (Self::Hit, "hit"),
        (Self::Null, "null"),
        (Self::Blocked, "blocked"),
        (Self::Invalid, "invalid"),
        (Self::Miss, "miss"),
        (Self::Busy, "busy"),
        (Self::Shed, "shed"),
        (Self::Unfiltered, "unfiltered"),
        (Self::RefusedFills, "refused_fills"),
        (Self::FailedLoads, "failed_loads"),
        (Self::LapsedLeases, "lapsed_leases"),
        (Self::Audits, "audits"),
        (Self::FalsePositives, "false_positives"),
        (Self::FalseNegatives, "false_negatives"),
        (Self::Stale, "stale"),
        (Self::Refreshes, "refreshes"),
    ];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters([u64; Counter::ALL.len()]);

impl Counters {
    #[inline]
    pub(super) fn add(&mut self, counter: Counter, count: u64) {
        self.0[counter as usize] += count;
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize]
    }

    pub fn named(self) -> impl Iterator<Item = (&'static str, u64)> {
        Counter::ALL.into_iter().map(move |(counter, name)| (name, self.get(counter)))
    }

    /// The shares of all reads that reached the database, were blocked, and met a null.
    pub fn rates(&self) -> [(&'static str, f64); 3] {
        let reads = self.0[..=Counter::Shed as usize].iter().sum();
        let share = |counter| ratio(self.get(counter), reads);
        [
            ("penetration_rate", share(Counter::Miss)),
            ("block_rate", share(Counter::Blocked)),
            ("null_rate", share(Counter::Null)),
        ]
    }
}

pub(super) fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// How the live generation has done. Unlike the counters it starts afresh with a rebuild, so that
/// the advice to rebuild goes away.
#[derive(Default)]
pub(super) struct Evidence {
    /// Reads of an item that the filter lacked.
    pub lacked: u64,
    pub false_positives: u64,
    /// The newest item that the filter lacked although it has a row.
    pub missed: Option<Box<[u8]>>,
    /// An audit has found such a row.
    pub is_caught_out: bool,
}

impl Evidence {
    pub fn bytes(&self) -> usize {
        self.missed.as_deref().map_or(0, <[u8]>::len)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The filter had the item, and the database had no row.
    FalsePositive,
    /// The filter lacked the item, and the database had the row.
    FalseNegative,
}

#[derive(Debug)]
pub struct LogEntry {
    pub at_ms: u64,
    pub finding: Finding,
    pub item: Vec<u8>,
}

/// The newest findings, newest first.
#[derive(Default)]
pub(super) struct Log(pub VecDeque<LogEntry>);

impl Log {
    pub fn bytes(&self) -> usize {
        let items: usize = self.0.iter().map(|entry| entry.item.capacity()).sum();
        self.0.capacity() * size_of::<LogEntry>() + items
    }

    /// False negatives are rare and matter most, so a flood of false positives takes the place of
    /// its own kind while it has half of the ring.
    pub fn push(&mut self, finding: Finding, item: &[u8], at_ms: u64) {
        let mut buffer = Vec::new();
        if self.0.len() == LOG_ENTRIES {
            let mut older_half = self.0.range(LOG_ENTRIES / 2..);
            let spare = older_half.rposition(|entry| entry.finding == Finding::FalsePositive);
            let oldest = spare.map_or(LOG_ENTRIES - 1, |index| LOG_ENTRIES / 2 + index);
            buffer = self.0.remove(oldest).map(|entry| entry.item).unwrap_or_default();
        }
        item.clone_into(&mut buffer);
        self.0.push_front(LogEntry { at_ms, finding, item: buffer });
    }
}
