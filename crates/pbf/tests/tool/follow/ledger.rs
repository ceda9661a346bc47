//! Every version that each row has had, kept outside Redis and the database, and promise 6.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Instant;

/// The version of a row that does not exist.
pub const ABSENT: i64 = 0;

struct Version {
    version: i64,
    /// When it was known to be committed. A write that got no reply may or may not have been.
    committed_at: Option<Instant>,
}

#[derive(Default)]
pub struct Ledger {
    /// Oldest first. Each row is absent before its first.
    rows: Mutex<HashMap<i64, Vec<Version>>>,
    tally: Mutex<BTreeMap<String, u64>>,
}

impl Ledger {
    /// Runs a write that gives rows this version. Nobody else may be writing them.
    pub fn write(&self, ids: &[i64], version: i64, write: impl FnOnce() -> bool) {
        let mut rows = self.rows.lock().unwrap();
        for &id in ids {
            rows.entry(id).or_default().push(Version { version, committed_at: None });
        }
        drop(rows);
        let committed_at = write().then(Instant::now);
        let mut rows = self.rows.lock().unwrap();
        for id in ids {
            rows.get_mut(id).unwrap().last_mut().unwrap().committed_at = committed_at;
        }
    }

    pub fn ids(&self) -> Vec<i64> {
        self.rows.lock().unwrap().keys().copied().collect()
    }

    /// Whether the row may have had this version at some time from `since` on.
    pub fn has_had(&self, id: i64, version: i64, since: Instant) -> bool {
        let rows = self.rows.lock().unwrap();
        for known in rows.get(&id).into_iter().flatten().rev() {
            if known.version == version {
                return true;
            }
            if known.committed_at.is_some_and(|at| at < since) {
                return false;
            }
        }
        version == ABSENT
    }

    pub fn note(&self, what: &str) {
        *self.tally.lock().unwrap().entry(what.into()).or_default() += 1;
    }

    pub fn count(&self, what: &str) -> u64 {
        self.tally.lock().unwrap().get(what).copied().unwrap_or(0)
    }

    pub fn tally(&self) -> BTreeMap<String, u64> {
        self.tally.lock().unwrap().clone()
    }
}

#[test]
fn a_version_counts_until_the_next_is_known_to_be_committed() {
    let (ledger, start) = (Ledger::default(), Instant::now());
    ledger.write(&[7], 1, || true);
    ledger.write(&[7], 2, || false);
    let later = Instant::now() + std::time::Duration::from_millis(1);
    let had = |since| [ABSENT, 1, 2, 3].map(|version| ledger.has_had(7, version, since));
    assert_eq!(had(start), [true, true, true, false]);
    assert_eq!(had(later), [false, true, true, false]);
}
