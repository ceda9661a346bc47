//! A read: first a classification, which changes nothing, and then a grant if it needs a load.

use super::churn::Name;
use super::counters::Counter;
use super::gate::{Gate, LEASES_PER_PLACEHOLDER, Surroundings, WAIT_JITTER_PERCENT};
use super::lease::{Attempt, CacheKey, Entry, Lease, Placeholder, Token};
use super::loads::{Purpose, Query};
use super::refreshes;
use super::settings::Setting;
use crate::filter::State;
use xxhash_rust::xxh3::xxh3_64;

const FULL_MEMORY_WAIT_MS: u64 = 1000;
/// The block of one item that becomes a recheck.
const RECHECKED_BLOCK: u32 = 3;

/// What a command names. The names stay in the host's type, since a hit reads neither.
pub struct Read<'a, A, K> {
    pub filter: &'a A,
    pub item: &'a [u8],
    /// The cache key's.
    pub name: &'a A,
    pub key: &'a K,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Invalid,
    Hit,
    Null,
    /// Another caller is loading, for at most `lease_left_ms` more. Not counted until
    /// [`Gate::count_busy`] or [`Gate::wake`], since the caller may wait instead.
    Busy {
        wait_ms: u64,
        lease_left_ms: u64,
    },
    Blocked,
    Shed {
        wait_ms: u64,
    },
    /// The key gets a pending placeholder with this lease and TTL, and the caller loads.
    Miss {
        lease: Lease,
        ttl_ms: u64,
    },
    /// The caller loads, and the key keeps its value meanwhile.
    Refresh {
        lease: Lease,
    },
}

/// What a read has found.
enum Class {
    Invalid,
    Hit,
    Null,
    /// The value is about to expire, or is past its time.
    Due {
        is_stale: bool,
    },
    Leased(Lease),
    /// The enforcing filter lacks the item, whose hash this is.
    Absent(u64),
    Unknown(Purpose),
}

/// Why a load may not start.
enum Refusal {
    Limit {
        wait_ms: u64,
    },
    /// The key has its share of the loads already.
    Churn,
}

impl Gate<'_> {
    /// For the host to call before it looks up the cache key of a read. In a flood, the wait for the
    /// filter's memory then overlaps that lookup. Hits never need the filter.
    #[inline(always)]
    pub fn prefetch(&self, item: &[u8]) {
        if let Some(filter) = self.filter.as_ref().filter(|_| self.shared.last_read_was_uncached) {
            filter.live.prefetch(item);
        }
    }

    /// GUARD.GET, and each pair of GUARD.MGET.
    #[inline(always)]
    pub fn get<A: AsRef<[u8]>>(
        &mut self,
        read: &Read<A, impl CacheKey>,
        query: &mut Query,
        host: &impl Surroundings,
    ) -> Answer {
        self.shared.last_read_was_uncached = read.key.entry() == Entry::Missing;
        if self.filter.is_none() {
            self.count(Counter::Unfiltered, 1);
        }
        match self.classify(read.item, read.key, host) {
            Class::Invalid => self.counted(Answer::Invalid),
            Class::Hit => self.counted(Answer::Hit),
            Class::Null => self.counted(Answer::Null),
            Class::Leased(lease) => self.busy(&lease, host.now_ms()),
            Class::Due { is_stale } => self.refresh(read, is_stale, query, host),
            Class::Absent(hash) => self.block(read, hash, query, host),
            Class::Unknown(purpose) => self.load(read, purpose, query, host),
        }
    }

    #[inline(always)]
    fn classify(&self, item: &[u8], key: &impl CacheKey, host: &impl Surroundings) -> Class {
        let lease = match key.entry() {
            _ if self.check_format(item).is_err() => return Class::Invalid,
            Entry::Value => return self.classify_value(key, host),
            Entry::Placeholder(Placeholder::Null) => return Class::Null,
            entry => self.lease_of(entry),
        };
        if let Some(lease) = lease.filter(|lease| host.now_ms() < lease.until_ms) {
            return Class::Leased(lease);
        }
        let (Some(state @ (State::Enforcing | State::Suspect)), Some(filter)) =
            (self.state(host), &self.filter)
        else {
            return Class::Unknown(Purpose::Miss);
        };
        match (filter.live.lookup(item), state) {
            (Ok(()), _) => Class::Unknown(Purpose::Miss),
            (Err(hash), State::Enforcing) => Class::Absent(hash),
            (Err(_), _) => Class::Unknown(Purpose::Doubt),
        }
    }

    #[inline(always)]
    fn classify_value(&self, key: &impl CacheKey, host: &impl Surroundings) -> Class {
        let margin_ms = self.guard.loads.times.refresh_margin_ms();
        let stale_ms = self.setting(Setting::StaleTtl) * 1000;
        let ttl_ms = key.ttl_ms(|| host.unix_ms());
        let Some(ttl_ms) = ttl_ms.filter(|&ttl_ms| ttl_ms < margin_ms + stale_ms) else {
            return Class::Hit;
        };
        if stale_ms > 0 && key.expires_at_ms().is_some_and(refreshes::has_stale_period) {
            return Class::Due { is_stale: ttl_ms < stale_ms };
        }
        if ttl_ms < margin_ms { Class::Due { is_stale: false } } else { Class::Hit }
    }

    #[inline(always)]
    fn counted(&mut self, answer: Answer) -> Answer {
        let counter = match answer {
            Answer::Invalid => Counter::Invalid,
            Answer::Hit => Counter::Hit,
            Answer::Null => Counter::Null,
            Answer::Busy { .. } => Counter::Busy,
            Answer::Blocked => Counter::Blocked,
            Answer::Shed { .. } => Counter::Shed,
            Answer::Miss { .. } | Answer::Refresh { .. } => Counter::Miss,
        };
        self.count(counter, 1);
        answer
    }

    /// Counts an [`Answer::Busy`] that the caller was given.
    pub fn count_busy(&mut self) {
        self.count(Counter::Busy, 1);
    }

    /// The answer for a caller that was parked. It never grants a lease, so it never writes.
    pub fn wake(&mut self, entry: Entry, now_ms: u64) -> Answer {
        let answer = match (entry, self.lease_of(entry)) {
            (Entry::Value, _) => Answer::Hit,
            (Entry::Placeholder(Placeholder::Null), _) => Answer::Null,
            (_, Some(lease)) if now_ms < lease.until_ms => self.busy(&lease, now_ms),
            _ => Answer::Busy { wait_ms: 1, lease_left_ms: 0 },
        };
        self.counted(answer)
    }

    /// For a read that has lasted `waited_ms` and finds nothing cached: the result of a load that
    /// began after it did, and could not be cached. That is a row, or that there is none.
    pub fn hand_over(
        &mut self,
        item: &[u8],
        name: &[u8],
        key: &impl CacheKey,
        waited_ms: u64,
        host: &impl Surroundings,
    ) -> Option<Option<Vec<u8>>> {
        let is_cached = matches!(key.entry(), Entry::Value | Entry::Placeholder(Placeholder::Null));
        self.check_format(item).ok().filter(|()| !is_cached)?;
        let (name, began_ms) = (Name(host.db(), name, xxh3_64(name)), host.now_ms());
        let row =
            self.shared.churn.result(name, began_ms.saturating_sub(waited_ms))?.map(Vec::from);
        self.count(Counter::Unfiltered, self.filter.is_none().into());
        self.count(if row.is_some() { Counter::Hit } else { Counter::Null }, 1);
        Some(row)
    }

    fn busy(&mut self, lease: &Lease, now_ms: u64) -> Answer {
        let lease_left_ms = lease.until_ms.saturating_sub(now_ms).max(1);
        let elapsed_ms = now_ms - lease.started_ms;
        // Come back when the load should be done; if it is overdue, less and less often.
        let wait_ms = match lease.failed {
            true => lease_left_ms,
            false => {
                self.guard.loads.times.typical_ms().saturating_sub(elapsed_ms).max(elapsed_ms / 4)
            }
        };
        let wait_ms = self.spread(wait_ms, WAIT_JITTER_PERCENT, WAIT_JITTER_PERCENT);
        Answer::Busy { wait_ms: wait_ms.min(lease_left_ms), lease_left_ms }
    }

    /// Whether an item that is blocked again and again goes to the database.
    #[inline(always)]
    fn rechecks(&self) -> bool {
        self.setting(Setting::RecheckRate) > 0 && !self.is_followed()
    }

    #[inline(always)]
    fn block<A: AsRef<[u8]>>(
        &mut self,
        read: &Read<A, impl CacheKey>,
        hash: u64,
        query: &mut Query,
        host: &impl Surroundings,
    ) -> Answer {
        self.guard.evidence.lacked += 1;
        let blocks = self.shared.blocked.note(hash);
        let is_recheck = blocks >= RECHECKED_BLOCK
            && self.guard.rechecks_paused != Some(self.shared.tick)
            && self.rechecks();
        let is_search = self.guard.evidence.is_caught_out;
        let is_audit = self.setting(Setting::AuditRate) > 0;
        if !(is_recheck || is_search || is_audit) {
            return self.counted(Answer::Blocked);
        }
        let purposes = [
            is_search.then_some(Purpose::Search { is_repeated: blocks > 1 }),
            is_recheck.then_some(Purpose::Recheck),
            is_audit.then_some(Purpose::Audit),
        ];
        self.audit(read, hash, purposes, query, host)
    }

    /// A would-be block becomes a miss for the first of the purposes that has room.
    #[inline(never)]
    fn audit<A: AsRef<[u8]>>(
        &mut self,
        read: &Read<A, impl CacheKey>,
        hash: u64,
        purposes: [Option<Purpose>; 3],
        query: &mut Query,
        host: &impl Surroundings,
    ) -> Answer {
        for purpose in purposes.into_iter().flatten() {
            match self.miss(read, purpose, query, host) {
                Ok(answer) => {
                    self.shared.blocked.note_audit(hash);
                    self.count(Counter::Audits, 1);
                    return answer;
                }
                Err(_) if purpose == Purpose::Recheck => {
                    self.guard.rechecks_paused = Some(self.shared.tick)
                }
                Err(_) => {}
            }
        }
        self.counted(Answer::Blocked)
    }

    #[inline(always)]
    fn load<A: AsRef<[u8]>>(
        &mut self,
        read: &Read<A, impl CacheKey>,
        purpose: Purpose,
        query: &mut Query,
        host: &impl Surroundings,
    ) -> Answer {
        self.guard.evidence.lacked += u64::from(purpose == Purpose::Doubt);
        match self.miss(read, purpose, query, host) {
            Ok(answer) => answer,
            Err(Refusal::Limit { wait_ms }) => {
                let wait_ms = self.spread(wait_ms, 0, WAIT_JITTER_PERCENT);
                self.counted(Answer::Shed { wait_ms })
            }
            Err(Refusal::Churn) => {
                let wait_ms = self.guard.loads.times.typical_ms() / 2;
                let wait_ms = self.spread(wait_ms, WAIT_JITTER_PERCENT, WAIT_JITTER_PERCENT);
                Answer::Busy { wait_ms, lease_left_ms: wait_ms }
            }
        }
    }

    #[inline(never)]
    fn miss<A: AsRef<[u8]>>(
        &mut self,
        read: &Read<A, impl CacheKey>,
        purpose: Purpose,
        query: &mut Query,
        host: &impl Surroundings,
    ) -> Result<Answer, Refusal> {
        let (name, lapsed) = (xxh3_64(read.name.as_ref()), self.lease_of(read.key.entry()));
        let lease = self.grant(read.filter, name, lapsed, purpose, query, host)?;
        self.shared.refreshes.remove((host.db(), name));
        let least_ms = (lease.until_ms - lease.started_ms) * LEASES_PER_PLACEHOLDER;
        let ttl_ms = self.draw_ttl_ms(Setting::NullTtl, None).max(least_ms);
        Ok(self.counted(Answer::Miss { lease, ttl_ms }))
    }

    /// One caller at a time loads. The others get the value, also when a load would be shed.
    #[inline(never)]
    fn refresh<A: AsRef<[u8]>>(
        &mut self,
        read: &Read<A, impl CacheKey>,
        is_stale: bool,
        query: &mut Query,
        host: &impl Surroundings,
    ) -> Answer {
        let (name, key) = (xxh3_64(read.name.as_ref()), read.key);
        let place = (host.db(), name);
        if !self.shared.refreshes.is_taken(place, key, host.now_ms())
            && let lapsed = self.current(self.shared.refreshes.lease(place, key))
            && let Ok(lease) = self.grant(read.filter, name, lapsed, Purpose::Miss, query, host)
        {
            let least_ms = (lease.until_ms - lease.started_ms) * LEASES_PER_PLACEHOLDER;
            self.shared.refreshes.put(place, key, lease, lease.started_ms + least_ms);
            self.count(Counter::Refreshes, 1);
            return self.counted(Answer::Refresh { lease });
        }
        self.count(Counter::Stale, is_stale.into());
        self.counted(Answer::Hit)
    }

    /// Starts a load of the key whose name has the hash `name`, if every limit allows it.
    #[inline]
    fn grant(
        &mut self,
        filter: &impl AsRef<[u8]>,
        name: u64,
        lapsed: Option<Lease>,
        purpose: Purpose,
        query: &mut Query,
        host: &impl Surroundings,
    ) -> Result<Lease, Refusal> {
        if self.guard.table.is_none() {
            self.guard.table = Some(self.table_of(filter.as_ref()));
        }
        let now_ms = host.now_ms();
        let limits = self.reap(now_ms);
        let most = if limits.max_loads == 0 { u64::MAX } else { limits.max_loads };
        if !self.shared.churn.admits(name, &self.guard.loads, most, &limits, now_ms) {
            return Err(Refusal::Churn);
        }
        let (loads, table) = self.loads_and_table();
        let allowed = loads.check(name, purpose, *query, table, &limits, now_ms);
        allowed.map_err(|wait_ms| Refusal::Limit { wait_ms })?;
        if host.memory_is_full() {
            return Err(Refusal::Limit { wait_ms: FULL_MEMORY_WAIT_MS });
        }

        let (lease_ms, hold_ms) = (limits.lease_ms, self.setting(Setting::HoldMs));
        let shared = &mut *self.shared;
        shared.leases_granted = shared.leases_granted.wrapping_add(1);
        let token = Token {
            // Keeping the secret lets an earlier, slower attempt still fill.
            secret: lapsed.map_or_else(|| shared.rng.u64(..), |lapsed| lapsed.token.secret),
            attempt: Attempt::new(now_ms + lease_ms, shared.leases_granted),
        };
        let hold_until_ms =
            shared.holds.limit_ms(name, hold_ms, shared.defaults[Setting::HoldMs], now_ms);
        let lease = Lease {
            token,
            epoch: shared.epoch,
            started_ms: now_ms,
            until_ms: now_ms + lease_ms,
            failed: false,
            lacked: purpose != Purpose::Miss,
            is_audit: !matches!(purpose, Purpose::Miss | Purpose::Doubt),
            hold_until_ms: lapsed.and_then(|lapsed| lapsed.hold_until_ms).or(hold_until_ms),
            held: hold_until_ms.is_some(),
        };
        shared.churn.granted(name, token.attempt, now_ms);
        let (loads, table) = self.loads_and_table();
        *query = loads.start(token, name, purpose, *query, table, &limits, now_ms);
        Ok(lease)
    }

    /// The shards `{users:0}` and `{users:1}` are one table. All missing filters are another.
    #[cold]
    fn table_of(&self, name: &[u8]) -> u64 {
        let Some(filter) = &self.filter else { return 0 };
        let colon =
            name.iter().rposition(|&byte| byte == b':').filter(|_| filter.shard().is_some());
        xxh3_64(&name[..colon.unwrap_or(name.len())])
    }
}
