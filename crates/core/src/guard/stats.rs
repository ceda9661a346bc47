//! What an operator sees of one filter's guard, and what they should do about it.

use super::breaker::BreakerState;
use super::counters::{Counters, LogEntry, ratio};
use super::gate::{Gate, Surroundings};
use super::settings::Setting;
use crate::filter::{Doubt, State};

/// Fewer false positives than this prove no drift.
const MIN_FALSE_POSITIVES: u64 = 20;
/// Lookups visit every layer.
const MANY_LAYERS: usize = 16;
/// Many names can be missing, so the log hears of that again and again, but not often.
const MISSING_WARNING_EVERY_MS: u64 = 60_000;
const CHURN_MATTERS_MS: u64 = 30_000;

/// The most urgent thing that is wrong with the filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    Missing,
    Warming,
    /// Warming or suspect, and plain ENFORCE will not do.
    InDoubt(Doubt),
    /// With the newest such row's item.
    MissedRows(Box<[u8]>),
    Overfull,
    DeletionsFull,
    Drifted,
    ManyLayers,
}

impl Advice {
    /// Whether a rebuild is what mends it.
    pub fn needs_rebuild(&self) -> bool {
        *self != Self::Warming
    }
}

/// Something that is wrong with the loads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    MemoryFull,
    DatabaseFails,
    DatabaseIsSlow {
        load_ms: u64,
        load_limit: u64,
    },
    /// With its cache key.
    Churn(Box<[u8]>),
}

#[derive(Debug)]
pub struct Stats {
    /// `None` for a missing filter.
    pub state: Option<State>,
    pub counters: Counters,
    pub loads_in_flight: u64,
    /// The lower of `max-loads` and the limit that follows the latency. Zero is none.
    pub load_limit: u64,
    pub load_ms: f64,
    pub breaker: BreakerState,
    /// Reads of absent ids that the live generation has judged, rightly or wrongly.
    pub absent_reads: u64,
    pub observed_fpr: f64,
    pub is_caught_out: bool,
    pub advice: Option<Advice>,
    pub troubles: Vec<Trouble>,
}

impl<'a> Gate<'a> {
    /// GUARD.STATS.
    pub fn stats(&mut self, max_deleted: u64, host: &impl Surroundings) -> Stats {
        let now_ms = host.now_ms();
        let limits = self.reap(now_ms);
        let found_limit = self.loads_and_table().1.and_then(|table| table.limit(now_ms));
        let max_loads = Some(self.setting(Setting::MaxLoads)).filter(|&max| max > 0);
        let found_limit = found_limit.filter(|&limit| max_loads.is_none_or(|max| limit < max));
        let (evidence, loads) = (&self.guard.evidence, &self.guard.loads);
        let absent_reads = evidence.lacked + evidence.false_positives;
        let churning = self.guard.churning.as_ref();
        let churning = churning.filter(|(_, at_ms)| now_ms < at_ms + CHURN_MATTERS_MS);
        let is_failing = loads.times.are_failing(now_ms);
        let load_ms = loads.times.typical_ms();
        let troubles = [
            host.memory_is_full().then_some(Trouble::MemoryFull),
            is_failing.then_some(Trouble::DatabaseFails),
            found_limit
                .filter(|_| !is_failing)
                .map(|load_limit| Trouble::DatabaseIsSlow { load_ms, load_limit }),
            churning.map(|(key, _)| Trouble::Churn(key.clone())),
        ];
        Stats {
            state: self.state(host),
            counters: self.guard.counters,
            loads_in_flight: loads.in_flight(),
            load_limit: found_limit.or(max_loads).unwrap_or(0),
            load_ms: loads.times.mean_ms().unwrap_or(0.0),
            breaker: loads.breaker_state(&limits),
            absent_reads,
            observed_fpr: ratio(evidence.false_positives, absent_reads),
            is_caught_out: evidence.is_caught_out,
            advice: self
                .why_not_enforcing()
                .or_else(|| self.why_rebuild(max_deleted, absent_reads))
                .filter(|_| !self.is_followed()),
            troubles: troubles.into_iter().flatten().collect(),
        }
    }

    /// GUARD.LOG, newest first.
    pub fn log(self) -> impl Iterator<Item = &'a LogEntry> {
        self.guard.log.0.iter()
    }

    /// Why the filter is not enforcing, if the server's log has yet to hear of it.
    #[inline(always)]
    pub fn take_warning(&mut self, host: &impl Surroundings) -> Option<Advice> {
        let state = self.state(host);
        let is_known = self.guard.warned.is_some_and(|(warned, at_ms)| {
            warned == state && (state.is_some() || host.now_ms() < at_ms + MISSING_WARNING_EVERY_MS)
        });
        if is_known || self.is_followed() {
            return None;
        }
        self.guard.warned = Some((state, host.now_ms()));
        self.why_not_enforcing()
    }

    fn why_not_enforcing(&self) -> Option<Advice> {
        let Some(filter) = &self.filter else { return Some(Advice::Missing) };
        let doubt = filter.trust().doubt(self.shared.trust_restored);
        doubt.map(Advice::InDoubt).or((!filter.trust().enforced).then_some(Advice::Warming))
    }

    fn why_rebuild(&self, max_deleted: u64, absent_reads: u64) -> Option<Advice> {
        let (live, evidence) = (&self.filter.as_ref()?.live, &self.guard.evidence);
        // Five standard deviations above the count that the error rate allows.
        let allowed = absent_reads as f64 * live.plan().rate;
        let has_drifted = evidence.false_positives >= MIN_FALSE_POSITIVES
            && evidence.false_positives as f64 > allowed + 5.0 * allowed.sqrt();
        let findings = [
            (live.is_overfull(), Advice::Overfull),
            (live.deleted() >= max_deleted.max(1), Advice::DeletionsFull),
            (has_drifted, Advice::Drifted),
            (live.layers() > MANY_LAYERS, Advice::ManyLayers),
        ];
        let missed = evidence.missed.clone().map(Advice::MissedRows);
        missed.or_else(|| findings.into_iter().find_map(|(holds, advice)| holds.then_some(advice)))
    }
}
