//! Promises 6 and 7, from the words of docs/promises.md. They call nothing in the core.

use super::database::{Database, Id, Version};

/// Whether sessions could see the row at this version at some time from `since_ms` on.
fn has_had(database: &Database, id: Id, version: Version, since_ms: u64) -> bool {
    let history = &database.history[id];
    let first = history.partition_point(|&(_, from_ms)| from_ms < since_ms).saturating_sub(1);
    history[first..].iter().any(|&(had, _)| had == version)
}

/// The filter blocks the row, or would if it were asked.
pub fn blocked(database: &Database, id: Id, max_lag_ms: u64, now_ms: u64) {
    assert!(
        has_had(database, id, 0, now_ms.saturating_sub(max_lag_ms)),
        "promise 6 is broken: row {id} is older than max-lag-ms, and is blocked"
    );
}

/// The cache holds this version, while the filter says that its follower is current.
pub fn cached(database: &Database, id: Id, version: Version, lag_ms: u64, now_ms: u64) {
    assert!(
        has_had(database, id, version, now_ms.saturating_sub(lag_ms)),
        "promise 6 is broken: row {id} is served stale after the follower has caught up"
    );
}

/// The faults ended `calm_ms` ago, and some filter is not yet enforcing and current.
pub fn unhealed(calm_ms: u64) {
    assert!(calm_ms < 30_000, "promise 7 is broken: a filter has not healed");
}
