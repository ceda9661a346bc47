//! The cache keys that were written a moment ago, whose rows a lagging SQL replica may still lack.
//!
//! They are kept here and not at the key, where a DEL or an eviction would end the hold early. Nor
//! do they travel with the data, so after a start, a failover or a restore every key is held.

use std::collections::{BTreeMap, BTreeSet};

/// About 60 MB. Past it, nothing loaded is cached until the holds that did not fit have ended.
const MAX_HOLDS: usize = 1_000_000;

#[derive(Default)]
pub struct Holds {
    /// From a key's hash to the end of its hold.
    by_key: BTreeMap<u64, u64>,
    by_end: BTreeSet<(u64, u64)>,
    overflow_until_ms: u64,
    all_held_from_ms: Option<u64>,
}

impl Holds {
    pub fn hold(&mut self, key: u64, until_ms: u64, now_ms: u64) {
        self.forget_ended(now_ms, 2);
        if self.by_key.len() >= MAX_HOLDS {
            self.overflow_until_ms = self.overflow_until_ms.max(until_ms);
            return;
        }
        let end_ms = self.by_key.entry(key).or_default();
        self.by_end.remove(&(*end_ms, key));
        *end_ms = until_ms.max(*end_ms);
        self.by_end.insert((*end_ms, key));
    }

    pub fn hold_all(&mut self, now_ms: u64) {
        self.all_held_from_ms = Some(now_ms);
    }

    /// Until when the result of a load that begins now may be cached, if that is limited. A server
    /// that starts with no data has lost only the holds of the module's own `hold-ms`.
    #[inline]
    pub fn limit_ms(
        &self,
        key: u64,
        hold_ms: u64,
        module_hold_ms: u64,
        now_ms: u64,
    ) -> Option<u64> {
        if now_ms < self.overflow_until_ms {
            return Some(now_ms);
        }
        let all_until_ms =
            self.all_held_from_ms.map_or(hold_ms.min(module_hold_ms), |ms| ms + hold_ms);
        let end_ms = self.by_key.get(&key).map_or(0, |&ms| ms).max(all_until_ms);
        (now_ms < end_ms).then_some(end_ms)
    }

    pub fn forget_ended(&mut self, now_ms: u64, at_most: usize) {
        for _ in 0..at_most {
            let Some(&(_, key)) = self.by_end.first().filter(|(end_ms, _)| *end_ms <= now_ms)
            else {
                return;
            };
            self.by_end.pop_first();
            self.by_key.remove(&key);
        }
    }
}
