//! Stops loads while the database is failing, and probes until it is back.

use super::lease::Attempt;
use std::collections::VecDeque;

/// It judges by the newest loads, so that it reacts as fast at any level of traffic.
const WINDOW_LOADS: usize = 200;
const WINDOW_MS: u64 = 30_000;
const MIN_LOADS: usize = 20;
/// A row that cannot be read says nothing about the database.
const MIN_FAILING_KEYS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BreakerState {
    Off,
    Closed,
    Open,
    Probing,
}

#[derive(Clone, Copy)]
pub struct BreakerSettings {
    /// Zero is off.
    pub percent: u64,
    pub open_ms: u64,
}

#[derive(Default)]
enum Phase {
    #[default]
    Closed,
    /// `failed_probe` waits one more period, or a hot key that always fails would take every probe.
    Open {
        since_ms: u64,
        failed_probe: Option<u64>,
    },
    Probing(Attempt),
    /// Open, and due for a probe.
    Unprobed,
}

#[derive(Default)]
pub struct Breaker {
    phase: Phase,
    /// When each recent load ended, and its key if it failed.
    outcomes: VecDeque<(u64, Option<u64>)>,
}

impl Breaker {
    pub fn state(&self, settings: BreakerSettings) -> BreakerState {
        match self.phase {
            _ if settings.percent == 0 => BreakerState::Off,
            Phase::Closed => BreakerState::Closed,
            Phase::Open { .. } | Phase::Unprobed => BreakerState::Open,
            Phase::Probing(_) => BreakerState::Probing,
        }
    }

    /// May `key` be loaded? `Err` holds the longest that the answer can stay no for this reason.
    pub fn check(&mut self, key: u64, settings: BreakerSettings, now_ms: u64) -> Result<(), u64> {
        let until_ms = match self.phase {
            Phase::Closed => return Ok(()),
            _ if settings.percent == 0 => {
                self.phase = Phase::Closed;
                return Ok(());
            }
            Phase::Open { since_ms, failed_probe } => {
                since_ms + settings.open_ms * if failed_probe == Some(key) { 2 } else { 1 }
            }
            Phase::Unprobed => 0,
            Phase::Probing(probe) => probe.deadline_ms().min(now_ms + settings.open_ms),
        };
        if now_ms < until_ms { Err(until_ms - now_ms) } else { Ok(()) }
    }

    /// Notes a load that [`Breaker::check`] has allowed. If the breaker is open, that is the probe.
    pub fn started(&mut self, attempt: Attempt) {
        if matches!(self.phase, Phase::Open { .. } | Phase::Unprobed) {
            self.phase = Phase::Probing(attempt);
        }
    }

    /// Notes the end of a load, with its key if it failed or lapsed.
    pub fn ended(
        &mut self,
        attempt: Attempt,
        failed: Option<u64>,
        settings: BreakerSettings,
        at_ms: u64,
    ) {
        match self.phase {
            Phase::Probing(probe) if probe == attempt => {
                self.phase = match failed {
                    Some(_) => Phase::Open { since_ms: at_ms, failed_probe: failed },
                    None => Phase::Closed,
                };
            }
            Phase::Closed if settings.percent > 0 => self.judge(failed, settings.percent, at_ms),
            _ => {}
        }
    }

    /// Notes a load that never queried. If it was the probe, the next caller is.
    pub fn released(&mut self, attempt: Attempt) {
        if matches!(self.phase, Phase::Probing(probe) if probe == attempt) {
            self.phase = Phase::Unprobed;
        }
    }

    pub fn bytes(&self) -> usize {
        self.outcomes.capacity() * size_of::<(u64, Option<u64>)>()
    }

    fn judge(&mut self, failed: Option<u64>, percent: u64, at_ms: u64) {
        if failed.is_some() {
            self.outcomes.retain(|&(then_ms, key)| then_ms + WINDOW_MS > at_ms && key != failed);
        }
        if self.outcomes.len() == WINDOW_LOADS {
            self.outcomes.pop_front();
        }
        self.outcomes.push_back((at_ms, failed));
        if failed.is_none() {
            return;
        }
        let loads = self.outcomes.len();
        let failures = self.outcomes.iter().filter(|(_, key)| key.is_some()).count();
        if loads >= MIN_LOADS
            && failures >= MIN_FAILING_KEYS
            && failures * 100 >= loads * percent as usize
        {
            self.phase = Phase::Open { since_ms: at_ms, failed_probe: None };
            self.outcomes.clear();
        }
    }
}
