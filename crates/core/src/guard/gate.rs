//! One filter's guard for the length of a command, and what all of its commands share.

use super::breaker::BreakerSettings;
use super::counters::Counter;
use super::item_rule::Flaw;
use super::lease::{Entry, Lease, Placeholder};
use super::load_limit::LoadLimit;
use super::loads::{Limits, Loads};
use super::settings::Setting;
use super::state::{Guard, Guarded, Node, Shared};
use crate::filter::{Filter, State, WrongShard};

/// The jitter on waits, which keeps callers from returning together.
pub(super) const WAIT_JITTER_PERCENT: u64 = 25;
/// A placeholder outlives this many leases, so that a slow load still finds it.
pub(super) const LEASES_PER_PLACEHOLDER: u64 = 3;

/// What the guard asks of its host. A hit or a block on a filter with no follower asks nothing.
pub trait Surroundings {
    /// A clock that never goes back.
    fn now_ms(&self) -> u64;
    /// The clock of TTLs, which can step either way.
    fn unix_ms(&self) -> u64;
    /// Whether the server is at its memory limit and cannot make room.
    fn memory_is_full(&self) -> bool;
    /// The number of the caller's database.
    fn db(&self) -> i32;
}

pub struct Gate<'a> {
    pub(super) filter: Option<&'a mut Filter>,
    pub(super) guard: &'a mut Guard,
    pub(super) shared: &'a mut Shared,
}

impl Node {
    /// The way in to every guard command. `None` is a missing filter.
    #[inline(always)]
    pub fn gate<'a>(&'a mut self, guarded: Option<&'a mut Guarded>) -> Gate<'a> {
        let (filter, guard) = match guarded {
            Some(Guarded { filter, guard: Some(guard) }) => (Some(filter), &mut **guard),
            Some(Guarded { filter, guard }) => (Some(filter), &mut **guard.insert(Box::default())),
            None => (None, &mut self.unfiltered),
        };
        Gate { filter, guard, shared: &mut self.shared }
    }
}

impl Gate<'_> {
    #[inline(always)]
    pub fn check_shard(&self, item: &[u8]) -> Result<(), WrongShard> {
        let Some(filter) = &self.filter else { return Ok(()) };
        filter.check_shard([item].into_iter())
    }

    #[inline]
    pub fn check_format(&self, item: &[u8]) -> Result<(), Flaw> {
        self.guard.settings.rule.check(item)
    }

    /// `None` for a missing filter.
    #[inline(always)]
    pub(super) fn state(&self, host: &impl Surroundings) -> Option<State> {
        let lease = || (self.setting(Setting::MaxLagMs), host.now_ms());
        self.filter.as_ref().map(|filter| filter.state(self.shared.trust_restored, lease))
    }

    /// Such a filter lacks the newest rows by design, and mending it is its follower's business.
    #[inline(always)]
    pub(super) fn is_followed(&self) -> bool {
        self.filter.as_ref().is_some_and(|filter| filter.followed().is_some())
    }

    /// Brings the loads in flight up to date, and gives the limits on them.
    #[inline(always)]
    pub(super) fn reap(&mut self, now_ms: u64) -> Limits {
        let limits = Limits {
            lease_ms: self.setting(Setting::LeaseMs),
            load_rate: self.setting(Setting::LoadRate),
            max_loads: self.setting(Setting::MaxLoads),
            audit_rate: self.setting(Setting::AuditRate),
            recheck_rate: self.setting(Setting::RecheckRate),
            breaker: BreakerSettings {
                percent: self.setting(Setting::BreakerPercent),
                open_ms: self.setting(Setting::BreakerOpenMs),
            },
        };
        let lapsed = self.guard.loads.reap(&limits, now_ms);
        self.count(Counter::LapsedLeases, lapsed);
        limits
    }

    /// The filter's loads, and the limit that it shares with its table's other shards.
    #[inline(always)]
    pub(super) fn loads_and_table(&mut self) -> (&mut Loads, Option<&mut LoadLimit>) {
        let table = self.guard.table.filter(|_| self.setting(Setting::AdaptiveLoads) == 1);
        (&mut self.guard.loads, table.map(|table| self.shared.tables.entry(table).or_default()))
    }

    /// The lease of a pending placeholder, unless it is void.
    #[inline]
    pub(super) fn lease_of(&self, entry: Entry) -> Option<Lease> {
        let Entry::Placeholder(Placeholder::Pending(lease)) = entry else { return None };
        self.current(lease)
    }

    #[inline]
    pub(super) fn current(&self, lease: Option<Lease>) -> Option<Lease> {
        lease.filter(|lease| lease.epoch == self.shared.epoch)
    }

    #[inline]
    pub(super) fn draw_ttl_ms(&mut self, ttl: Setting, max_ms: Option<u64>) -> u64 {
        let jitter = self.setting(Setting::Jitter);
        match max_ms {
            Some(max_ms) => self.spread(max_ms, jitter, 0),
            None => self.spread(self.setting(ttl) * 1000, jitter, jitter),
        }
    }

    /// A time from `down` percent below `ms` to `up` percent above it, and never zero.
    #[inline]
    pub(super) fn spread(&mut self, ms: u64, down: u64, up: u64) -> u64 {
        self.shared.rng.u64(ms - ms * down / 100..=ms + ms * up / 100).max(1)
    }

    #[inline(always)]
    pub(super) fn count(&mut self, counter: Counter, count: u64) {
        self.guard.counters.add(counter, count);
        self.shared.totals.add(counter, count);
    }

    #[inline(always)]
    pub(super) fn setting(&self, setting: Setting) -> u64 {
        self.guard.settings.get(setting, &self.shared.defaults)
    }
}
