//! The leases of values that are being loaded again while they are still served.
//!
//! A value is a plain string, so its lease lives here, with the value's hash and deadline. A fill
//! lands only on a key that still has both: whatever removes or replaces the value voids the token.

use super::lease::{CacheKey, Lease};
use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_64;

/// With `stale-ttl`, a deadline that is a multiple of this marks a value that has no stale period.
/// The mark costs no memory, and reaches replicas and files with the value.
const NO_STALE_MARK: u64 = 16;

/// The deadline, marked or unmarked. Marking only ever shortens a TTL, and leaves it above zero.
pub fn mark(expires_at_ms: u64, has_stale_period: bool, now_ms: u64) -> u64 {
    match (has_stale_period, expires_at_ms % NO_STALE_MARK) {
        (true, 0) => expires_at_ms - 1,
        (false, excess) if expires_at_ms - excess > now_ms => expires_at_ms - excess,
        _ => expires_at_ms,
    }
}

pub fn has_stale_period(expires_at_ms: u64) -> bool {
    !expires_at_ms.is_multiple_of(NO_STALE_MARK)
}

struct Refresh {
    expires_at_ms: Option<u64>,
    state: State,
    forget_ms: u64,
}

enum State {
    /// The value lives for so short a time that it would be due as soon as it was stored.
    Resting,
    Leased {
        lease: Lease,
        value: u64,
    },
}

/// A cache key's database, and the hash of its name.
pub type Place = (i32, u64);

#[derive(Default)]
pub struct Refreshes(BTreeMap<Place, Refresh>);

impl Refreshes {
    fn of(&self, place: Place, key: &impl CacheKey) -> Option<&Refresh> {
        self.0.get(&place).filter(|refresh| refresh.expires_at_ms == key.expires_at_ms())
    }

    /// Whether a reader should leave the value alone. It does not read the value, which may be large.
    pub fn is_taken(&self, place: Place, key: &impl CacheKey, now_ms: u64) -> bool {
        self.of(place, key).is_some_and(|refresh| match refresh.state {
            State::Resting => now_ms < refresh.forget_ms,
            State::Leased { lease, .. } => now_ms < lease.until_ms,
        })
    }

    /// The lease, if it was given out for the very value that the key holds.
    pub fn lease(&self, place: Place, key: &impl CacheKey) -> Option<Lease> {
        let refresh = self.0.get(&place)?;
        let State::Leased { lease, value } = refresh.state else { return None };
        let is_same = refresh.expires_at_ms == key.expires_at_ms() && value == xxh3_64(key.value());
        is_same.then_some(lease)
    }

    pub fn put(&mut self, place: Place, key: &impl CacheKey, lease: Lease, forget_ms: u64) {
        let state = State::Leased { lease, value: xxh3_64(key.value()) };
        self.0.insert(place, Refresh { expires_at_ms: key.expires_at_ms(), state, forget_ms });
    }

    /// Keeps a value that is about to be stored from being refreshed before `until_ms`.
    pub fn rest(&mut self, place: Place, expires_at_ms: u64, until_ms: u64) {
        let expires_at_ms = Some(expires_at_ms);
        self.0.insert(place, Refresh { expires_at_ms, state: State::Resting, forget_ms: until_ms });
    }

    #[inline]
    pub fn remove(&mut self, place: Place) {
        self.0.remove(&place);
    }

    pub fn tidy(&mut self, now_ms: u64) {
        self.0.retain(|_, refresh| now_ms < refresh.forget_ms);
    }
}
