//! What an operator sees of one filter's guard, and what they should do about it.

use super::counters::{Evidence, ratio};
use super::{BreakerState, Counters, Gate, Guarded, LogEntry};
use crate::filter::{Doubt, State};

/// Fewer false positives than this prove no drift.
const MIN_FALSE_POSITIVES: u64 = 20;
/// Lookups visit every layer.
const MANY_LAYERS: usize = 16;
/// Many names can be missing, so the log hears of that again and again, but not often.
const MISSING_WARNING_EVERY_MS: u64 = 60_000;

/// The most urgent thing that is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    Missing,
    Warming,
    /// Warming or suspect, and plain ENFORCE will not do.
    InDoubt(Doubt),
    MissedRows,
    Overfull,
    DeletionsFull,
    Drifted,
    ManyLayers,
}

#[derive(Debug)]
pub struct Stats {
    /// `None` for a missing filter.
    pub state: Option<State>,
    pub counters: Counters,
    pub loads_in_flight: u64,
    pub breaker: BreakerState,
    /// Reads of absent ids that the live generation has judged, rightly or wrongly.
    pub absent_reads: u64,
    pub observed_fpr: f64,
    pub advice: Option<Advice>,
}

impl Guarded {
    /// Call when a rebuild has replaced the live generation.
    pub fn forget_evidence(&mut self) {
        if let Some(guard) = &mut self.guard {
            guard.evidence = Evidence::default();
        }
    }
}

impl<'a> Gate<'a> {
    /// GUARD.STATS.
    pub fn stats(&mut self, max_deleted: u64, host: &impl super::Surroundings) -> Stats {
        let limits = self.reap(host.now_ms());
        let evidence = &self.guard.evidence;
        let absent_reads = evidence.lacked + evidence.false_positives;
        Stats {
            state: self.state(),
            counters: self.guard.counters,
            loads_in_flight: self.guard.loads.in_flight(),
            breaker: self.guard.loads.breaker_state(&limits),
            absent_reads,
            observed_fpr: ratio(evidence.false_positives, absent_reads),
            advice: self.why_not_enforcing().or_else(|| self.wear(max_deleted, absent_reads)),
        }
    }

    /// GUARD.LOG, newest first.
    pub fn log(self) -> impl Iterator<Item = &'a LogEntry> {
        self.guard.log.0.iter()
    }

    /// Why the filter is not enforcing, if the server's log has yet to hear of it.
    pub fn take_warning(&mut self, host: &impl super::Surroundings) -> Option<Advice> {
        let state = self.state();
        let is_known = self.guard.warned.is_some_and(|(warned, at_ms)| {
            warned == state && (state.is_some() || host.now_ms() < at_ms + MISSING_WARNING_EVERY_MS)
        });
        if is_known {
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

    fn wear(&self, max_deleted: u64, absent_reads: u64) -> Option<Advice> {
        let (live, evidence) = (&self.filter.as_ref()?.live, &self.guard.evidence);
        // Five standard deviations above the count that the error rate allows.
        let allowed = absent_reads as f64 * live.plan().rate;
        let has_drifted = evidence.false_positives >= MIN_FALSE_POSITIVES
            && evidence.false_positives as f64 > allowed + 5.0 * allowed.sqrt();
        let findings = [
            (evidence.false_negatives > 0, Advice::MissedRows),
            (live.is_overfull(), Advice::Overfull),
            (live.deleted() >= max_deleted.max(1), Advice::DeletionsFull),
            (has_drifted, Advice::Drifted),
            (live.layers() > MANY_LAYERS, Advice::ManyLayers),
        ];
        findings.into_iter().find_map(|(holds, advice)| holds.then_some(advice))
    }
}
