//! What the clients have been promised, kept outside Redis, and the judgement of each answer.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub const TTL_SECONDS: u64 = 3;
/// The TTL with its default jitter, and a little for the difference between two clocks.
const LONGEST_STALE: Duration = Duration::from_millis(TTL_SECONDS * 1200 + 50);

/// The version of a row that is not there yet, and of one that is gone. Ids are not used again.
pub const UNBORN: i64 = 0;
pub const DELETED: i64 = i64::MAX;

#[derive(Clone, Copy, Default)]
pub struct Row {
    /// It is committed, its add was acknowledged, and nobody has set out to delete it.
    pub is_live: bool,
    invalidation: Option<Invalidation>,
}

#[derive(Clone, Copy)]
struct Invalidation {
    version: i64,
    /// [`Ledger::era`] before it was sent.
    era: u64,
    acknowledged: Instant,
}

#[derive(Default)]
pub struct Ledger {
    /// By id.
    rows: Mutex<Vec<Row>>,
    pub primary_url: Mutex<String>,
    era: AtomicU64,
    stopped: AtomicBool,
    tally: Mutex<BTreeMap<String, u64>>,
}

impl Ledger {
    pub fn new_id(&self) -> i64 {
        let mut rows = self.rows.lock().unwrap();
        rows.push(Row::default());
        rows.len() as i64 - 1
    }

    pub fn ids(&self) -> i64 {
        self.rows.lock().unwrap().len() as i64
    }

    pub fn row(&self, id: i64) -> Row {
        self.rows.lock().unwrap().get(id as usize).copied().unwrap_or_default()
    }

    pub fn set_live(&self, id: i64, is_live: bool) {
        self.rows.lock().unwrap()[id as usize].is_live = is_live;
    }

    pub fn invalidated(&self, id: i64, version: i64, era: u64) {
        let new = Invalidation { version, era, acknowledged: Instant::now() };
        let newest = &mut self.rows.lock().unwrap()[id as usize].invalidation;
        *newest = newest.filter(|old| old.version > version).or(Some(new));
    }

    /// Odd while acknowledged writes are being lost.
    pub fn era(&self) -> u64 {
        self.era.load(SeqCst)
    }

    pub fn losing_writes(&self, fault: impl FnOnce()) {
        self.era.fetch_add(1, SeqCst);
        fault();
        self.era.fetch_add(1, SeqCst);
    }

    /// Promise 1. `before` is the row as it was when the read was sent.
    pub fn judge_block(&self, id: i64, before: Row) {
        assert!(!(before.is_live && self.row(id).is_live), "promise 1: row {id} is BLOCKED");
    }

    /// Promise 2, and its limit: a lost invalidation leaves the old entry for the rest of its TTL.
    pub fn judge_version(&self, id: i64, version: i64, before: Row, sent: Instant) {
        let Some(missed) = before.invalidation.filter(|newest| version < newest.version) else {
            return;
        };
        let may_be_lost = missed.era % 2 == 1 || missed.era != self.era();
        assert!(may_be_lost, "promise 2: row {id} is served at the stale version {version}");
        let age = sent.saturating_duration_since(missed.acknowledged);
        assert!(age < LONGEST_STALE, "promise 2: row {id} is still stale after {age:?}");
        self.note("stale read after a lost invalidation");
    }

    pub fn note(&self, what: &str) {
        *self.tally.lock().unwrap().entry(what.into()).or_default() += 1;
    }

    pub fn tally(&self) -> BTreeMap<String, u64> {
        self.tally.lock().unwrap().clone()
    }

    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }
}
