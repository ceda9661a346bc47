//! The decision for one read, and the state behind it.
//!
//! A read that finds nothing cached passes the format rule, the filter and the limits, and is then
//! told to load. The cache key gets a pending [`Placeholder`], which is also the lock:
//!
//! ```text
//!             GET: MISS                  SET: a string
//!   nothing ------------> pending ----<
//!      ^                  |  ^   |       NULL: a confirmed placeholder
//!      +-- DEL, ADD, TTL -+  +---+ the lease lapses or fails, and the next GET takes it
//! ```
//!
//! The token's secret lives in the placeholder and nowhere else. Whatever removes the key therefore
//! voids the token, and a load that began before an invalidation cannot land after it.
//!
//! | File | Job |
//! |---|---|
//! | `gate` | The commands: what to answer, and what the host must write |
//! | `lease` | Placeholders and tokens |
//! | `loads`, `limiter`, `breaker` | What stands in front of the database |
//! | `holds` | Short caching just after a write, for lagging SQL replicas |
//! | `settings`, `item_rule` | What an operator sets |
//! | `counters`, `stats` | What an operator sees |
//!
//! Nothing here reads a clock or a key. Times are milliseconds on the host's monotonic clock, so a
//! step of the wall clock cannot hand out a second lease or open the limiter.
//!
//! Roads not taken: a separate lock key does not notice a DEL of the value. A string such as `NONE`
//! can be mistaken for a value. A count of loads in flight leaks when a client dies.

mod breaker;
mod counters;
mod gate;
mod holds;
mod item_rule;
mod lease;
mod limiter;
mod loads;
mod settings;
mod stats;

pub use breaker::BreakerState;
pub use counters::{Counter, Counters, Finding, LogEntry};
pub use gate::{Answer, CacheKey, Fill, Gate, Surroundings};
pub use item_rule::{Flaw, ItemFormat, ItemRule};
pub use lease::{Entry, Lease, Placeholder, Token};
pub use settings::{BadSetting, Defaults, MAX_TTL_SECONDS, Setting, Settings};
pub use stats::{Advice, Stats};

use crate::filter::stored::{Damage, Dump, GuardSections, Restore};
use crate::filter::{Filter, State};

/// A filter with the guard that stands on it: the value of a filter's key.
pub struct Guarded {
    pub filter: Filter,
    /// Absent until the first guard command, so that a plain filter pays nothing for it.
    guard: Option<Box<Guard>>,
}

/// The guard's state for one filter. All but the settings is local to a node.
#[derive(Default)]
struct Guard {
    settings: Settings,
    counters: Counters,
    evidence: counters::Evidence,
    log: counters::Log,
    loads: loads::Loads,
    /// The state that the server's log last heard of, and when.
    warned: Option<(Option<State>, u64)>,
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
        let settings = Settings::from_annex(&restore.guard_sections().settings)?;
        Ok(Self::with_settings(restore.finish(), settings))
    }

    /// The filter and its settings, without this node's counters and limits.
    pub fn copy(&self) -> Self {
        Self::with_settings(self.filter.clone(), self.settings())
    }

    pub fn dump(&self) -> Dump<'_> {
        let settings = self.settings().to_annex();
        Dump::new(&self.filter, GuardSections { settings, follower: Vec::new() })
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

    /// The bytes on the heap, but for the guard's small and passing lists.
    pub fn bytes(&self) -> u64 {
        self.filter.bytes() + self.guard.as_ref().map_or(0, |_| size_of::<Guard>() as u64)
    }
}

/// The guard's state for a whole server.
pub struct Node {
    /// What all missing filters share, so that losing a filter lifts no limit.
    unfiltered: Guard,
    pub shared: Shared,
}

/// The part of [`Node`] that every filter's guard uses.
pub struct Shared {
    pub defaults: Defaults,
    pub trust_restored: bool,
    pub totals: Counters,
    holds: holds::Holds,
    rng: fastrand::Rng,
    /// Leases of an earlier epoch are void.
    epoch: u32,
    leases_granted: u32,
    /// If so, the next read is likely to need its filter too.
    last_read_was_uncached: bool,
}

impl Node {
    pub fn new(seed: u64) -> Self {
        let shared = Shared {
            defaults: Defaults::default(),
            trust_restored: false,
            totals: Counters::default(),
            holds: holds::Holds::default(),
            rng: fastrand::Rng::with_seed(seed),
            epoch: 0,
            leases_granted: 0,
            last_read_was_uncached: false,
        };
        Self { unfiltered: Guard::default(), shared }
    }

    /// The way in to every guard command. `None` is a missing filter.
    #[inline]
    pub fn gate<'a>(&'a mut self, guarded: Option<&'a mut Guarded>) -> Gate<'a> {
        let (filter, guard) = match guarded {
            Some(Guarded { filter, guard }) => (Some(filter), &mut **guard.get_or_insert_default()),
            None => (None, &mut self.unfiltered),
        };
        Gate { filter, guard, shared: &mut self.shared }
    }

    /// Voids every token, after an event behind which an invalidation may have been lost.
    pub fn void_tokens(&mut self) {
        self.shared.epoch = self.shared.epoch.wrapping_add(1);
    }

    /// Frees what has run out. Nothing depends on when this is called.
    pub fn tidy(&mut self, now_ms: u64) {
        self.shared.holds.forget_ended(now_ms, 10_000);
    }
}
