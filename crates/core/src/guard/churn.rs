//! Keys that are invalidated faster than they load, so that no fill ever lands.
//!
//! Such a load's row cannot be cached, but it is good for every read that began before the load did:
//! whatever had been invalidated by then had been committed before the query. So the newest one is
//! kept for a moment, for the readers that say how long they have waited. One load then serves all
//! of them, and the key can be held to a small share of the limits.

use super::lease::Attempt;
use super::loads::{Limits, Loads};
use std::collections::BTreeMap;

/// So many refused fills, each within [`KEPT_MS`] of the last, are churn.
const REFUSALS: u32 = 3;
const KEPT_MS: u64 = 3000;
const MAX_KEYS: usize = 4096;
const MAX_BYTES: usize = 16 << 20;
/// A churning key gets this part of each limit, and at most so many loads in flight.
const SHARE: u64 = 4;

struct Churning {
    db: i32,
    name: Box<[u8]>,
    /// When the newest load began, and its row or that it found none.
    newest: Option<(u64, Option<Box<[u8]>>)>,
    refusals: u32,
    forget_ms: u64,
    attempts: Vec<Attempt>,
    granted_ms: u64,
}

impl Churning {
    fn bytes(&self) -> usize {
        self.newest.as_ref().and_then(|(_, row)| row.as_deref()).map_or(0, <[u8]>::len)
    }
}

/// A cache key: its database, its name and the name's hash.
#[derive(Clone, Copy)]
pub struct Name<'a>(pub i32, pub &'a [u8], pub u64);

/// By the hash of the cache key.
#[derive(Default)]
pub struct Churn {
    keys: BTreeMap<u64, Churning>,
    bytes: usize,
}

impl Churn {
    /// Takes the result of a load whose fill was refused, and says whether the key is churning.
    pub fn refused(&mut self, name: Name, began_ms: u64, row: Option<&[u8]>, now_ms: u64) -> bool {
        let Name(db, name, hash) = name;
        if self.keys.len() >= MAX_KEYS && !self.keys.contains_key(&hash) {
            return false;
        }
        let key = self.keys.entry(hash).or_insert_with(|| Churning {
            db,
            name: name.into(),
            newest: None,
            refusals: 0,
            forget_ms: 0,
            attempts: Vec::new(),
            granted_ms: 0,
        });
        if (key.db, &*key.name) != (db, name) {
            return false;
        }
        key.refusals = if now_ms < key.forget_ms { key.refusals.saturating_add(1) } else { 1 };
        key.forget_ms = now_ms + KEPT_MS;
        let bytes = self.bytes - key.bytes() + row.map_or(0, <[u8]>::len);
        if bytes <= MAX_BYTES && key.newest.as_ref().is_none_or(|&(ms, _)| ms < began_ms) {
            (self.bytes, key.newest) = (bytes, Some((began_ms, row.map(Box::from))));
        }
        key.refusals >= REFUSALS
    }

    /// The result of a load that began after `read_began_ms`: a row, or that there is none.
    pub fn result(&self, name: Name, read_began_ms: u64) -> Option<Option<&[u8]>> {
        let Name(db, name, hash) = name;
        let key = self.keys.get(&hash).filter(|key| (key.db, &*key.name) == (db, name))?;
        let (_, row) = key.newest.as_ref().filter(|&&(began_ms, _)| began_ms > read_began_ms)?;
        Some(row.as_deref())
    }

    /// Whether a key may have one more load, of the `most` that its filter may have in flight.
    #[inline]
    pub fn admits(
        &mut self,
        hash: u64,
        loads: &Loads,
        most: u64,
        limits: &Limits,
        now_ms: u64,
    ) -> bool {
        let key = self.keys.get_mut(&hash);
        let Some(key) = key.filter(|key| key.refusals >= REFUSALS && now_ms < key.forget_ms) else {
            return true;
        };
        key.attempts.retain(|&attempt| loads.has(attempt));
        let gap_ms = (SHARE * 1000).checked_div(limits.load_rate).unwrap_or(0);
        (key.attempts.len() as u64) < (most / SHARE).clamp(1, SHARE)
            && now_ms >= key.granted_ms + gap_ms
    }

    #[inline]
    pub fn granted(&mut self, hash: u64, attempt: Attempt, now_ms: u64) {
        if let Some(key) = self.keys.get_mut(&hash) {
            key.attempts.push(attempt);
            key.granted_ms = now_ms;
        }
    }

    pub fn tidy(&mut self, now_ms: u64) {
        self.keys.retain(|_, key| now_ms < key.forget_ms);
        self.bytes = self.keys.values().map(Churning::bytes).sum();
    }
}
