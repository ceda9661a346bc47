//! What `advice` and the server's log tell an operator.

use super::error::reason;
use super::quote::quoted;
use crate::guard::{Advice, Trouble};

/// One sentence that says what is wrong and what to run.
pub fn advice(advice: &Advice) -> String {
    let rebuild = "run pbf rebuild (PBF.BEGIN, LOAD and COMMIT)";
    match advice {
        Advice::Missing => format!(
            "No filter has this name, so reads are unfiltered: check the name, or {rebuild} with a capacity."
        ),
        Advice::Warming => format!(
            "The filter is warming and blocks nothing: run PBF.ENFORCE once every id is in, or {rebuild}."
        ),
        Advice::InDoubt(doubt) => format!(
            "The filter blocks nothing, because {}: {rebuild}, or PBF.ENFORCE with FORCE if you know that it is complete.",
            reason(*doubt)
        ),
        Advice::MissedRows(item) => format!(
            "The filter was caught missing a row, {}, and may be blocking others: see GUARD.LOG, find the writer that skips the add or the load that spelled ids differently, and {rebuild}.",
            quoted(item)
        ),
        Advice::Overfull => format!(
            "The filter is overfull and could not grow, so its error rate is rising: {rebuild}."
        ),
        Advice::DeletionsFull => {
            format!("The filter holds max-deleted-items deletions and records no more: {rebuild}.")
        }
        Advice::Drifted => format!(
            "The filter has drifted above its error rate, most likely because rows were deleted: {rebuild}."
        ),
        Advice::ManyLayers => format!(
            "The filter has grown far past its capacity, and its many layers slow lookups: {rebuild}."
        ),
    }
}

pub fn trouble(trouble: &Trouble) -> String {
    match trouble {
        Trouble::MemoryFull => "The server is at maxmemory with nothing that it may evict, so misses are shed: raise maxmemory, or delete keys that have no TTL.".into(),
        Trouble::DatabaseFails => "The database is failing: most loads end with GUARD.FAIL or outlast lease-ms. Look at the database; stale-ttl keeps cached rows served meanwhile.".into(),
        Trouble::DatabaseIsSlow { load_ms, load_limit } => format!(
            "The database is slow: loads queue and take {load_ms} ms, so at most {load_limit} run at once and the rest are shed. Look at the database and its connection pools."
        ),
        Trouble::Churn(key) => format!(
            "The key {} is churning: it is invalidated faster than it loads, and is never cached. Move what changes so often out of the cached row.",
            quoted(key)
        ),
    }
}
