//! What the guard keeps between commands: for each filter, and for the whole server.

use super::blocked::Blocked;
use super::churn::Churn;
use super::counters::{Counters, Evidence, Log};
use super::holds::Holds;
use super::load_limit::LoadLimit;
use super::loads::Loads;
use super::refreshes::Refreshes;
use super::settings::{Defaults, Settings};
use crate::filter::stored::{Damage, Dump, GuardSections, Restore};
use crate::filter::{Filter, State};
use std::collections::BTreeMap;

const SWEEP_EVERY_MS: u64 = 1000;
const IDLE_TABLE_MS: u64 = 600_000;

/// A filter with the guard that stands on it: the value of a filter's key.
pub struct Guarded {
    pub filter: Filter,
    /// Absent until the first guard command, so that a plain filter pays nothing for it.
    pub(super) guard: Option<Box<Guard>>,
}

/// The guard's state for one filter. All but the settings is local to a node.
#[derive(Default)]
pub(super) struct Guard {
    pub settings: Settings,
    pub counters: Counters,
    pub evidence: Evidence,
    pub log: Log,
    pub loads: Loads,
    /// Which of the server's load limits it shares, from its first load on.
    pub table: Option<u64>,
    /// The tick in which a recheck was refused. Until the next, blocks need not read the clock.
    pub rechecks_paused: Option<u32>,
    /// The last key that was seen to churn, and when.
    pub churning: Option<(Box<[u8]>, u64)>,
    /// The state that the server's log last heard of, and when.
    pub warned: Option<(Option<State>, u64)>,
}

impl Guarded {
    pub fn new(filter: Filter) -> Self {
        Self { filter, guard: None }
    }

    fn with_settings(filter: Filter, settings: Settings) -> Self {
        let guard =
            (settings != Settings::default()).then(|| Guard { settings, ..Guard::default() });
        Self { filter, guard: guard.map(Box::new) }
    }

    /// Finishes a restore.
    pub fn restored(restore: Restore) -> Result<Self, Damage> {
        let settings = Settings::from_stored(&restore.guard_sections().settings)?;
        Ok(Self::with_settings(restore.finish(), settings))
    }

    /// The filter and its settings, without this node's counters and limits.
    pub fn copy(&self) -> Self {
        Self::with_settings(self.filter.clone(), self.settings())
    }

    pub fn dump(&self) -> Dump<'_> {
        let settings = self.settings().to_stored();
        Dump::new(&self.filter, GuardSections { settings })
    }

    pub fn settings(&self) -> Settings {
        self.guard.as_ref().map(|guard| guard.settings).unwrap_or_default()
    }

    pub fn set_settings(&mut self, settings: Settings) {
        self.guard.get_or_insert_default().settings = settings;
    }

    /// Whether any guard command has used the filter.
    pub fn has_guard(&self) -> bool {
        self.guard.is_some()
    }

    /// Call when a rebuild has replaced the live generation.
    pub fn forget_evidence(&mut self) {
        if let Some(guard) = &mut self.guard {
            guard.evidence = Evidence::default();
        }
    }

    /// The bytes on the heap.
    pub fn bytes(&self) -> u64 {
        let guard = |guard: &Guard| {
            let churning = guard.churning.as_ref().map_or(0, |(key, _)| key.len());
            let lists = guard.log.bytes() + guard.loads.bytes() + guard.evidence.bytes();
            size_of::<Guard>() + lists + churning
        };
        self.filter.bytes() + self.guard.as_deref().map_or(0, guard) as u64
    }
}

/// The guard's state for a whole server.
pub struct Node {
    /// What all missing filters share, so that losing a filter lifts no limit.
    pub(super) unfiltered: Guard,
    pub shared: Shared,
}

/// The part of [`Node`] that every filter's guard uses.
pub struct Shared {
    pub defaults: Defaults,
    pub trust_restored: bool,
    pub totals: Counters,
    pub(super) holds: Holds,
    pub(super) blocked: Blocked,
    pub(super) refreshes: Refreshes,
    pub(super) churn: Churn,
    /// By the hash of a table's name.
    pub(super) tables: BTreeMap<u64, LoadLimit>,
    pub(super) rng: fastrand::Rng,
    /// Leases of an earlier epoch are void.
    pub(super) epoch: u32,
    pub(super) leases_granted: u32,
    /// How often [`Node::tidy`] has run.
    pub(super) tick: u32,
    next_sweep_ms: u64,
    /// If so, the next read is likely to need its filter too.
    pub(super) last_read_was_uncached: bool,
}

impl Node {
    pub fn new(seed: u64) -> Self {
        let shared = Shared {
            defaults: Defaults::default(),
            trust_restored: false,
            totals: Counters::default(),
            holds: Holds::default(),
            blocked: Blocked::default(),
            refreshes: Refreshes::default(),
            churn: Churn::default(),
            tables: BTreeMap::new(),
            rng: fastrand::Rng::with_seed(seed),
            epoch: 0,
            leases_granted: 0,
            tick: 0,
            next_sweep_ms: 0,
            last_read_was_uncached: false,
        };
        Self { unfiltered: Guard::default(), shared }
    }

    /// After an event behind which an invalidation may have been lost: voids every token.
    pub fn void_tokens(&mut self, now_ms: u64) {
        self.shared.epoch = self.shared.epoch.wrapping_add(1);
        self.shared.churn = Churn::default();
        self.data_arrived(now_ms);
    }

    /// Keys have come from a file or another node, without the holds that were on them.
    pub fn data_arrived(&mut self, now_ms: u64) {
        self.shared.holds.hold_all(now_ms);
    }

    /// Frees what has run out, and lets rechecks go on. About ten times a second.
    pub fn tidy(&mut self, now_ms: u64) {
        let shared = &mut self.shared;
        shared.tick = shared.tick.wrapping_add(1);
        shared.holds.forget_ended(now_ms, 2000);
        if now_ms >= shared.next_sweep_ms {
            shared.next_sweep_ms = now_ms + SWEEP_EVERY_MS;
            shared.blocked.tidy(now_ms);
            shared.refreshes.tidy(now_ms);
            shared.churn.tidy(now_ms);
            shared.tables.retain(|_, table| !table.is_idle(IDLE_TABLE_MS, now_ms));
        }
    }
}
