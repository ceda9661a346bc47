//! The loads in flight for one filter, and every limit on starting another.

use super::breaker::{Breaker, BreakerSettings, BreakerState};
use super::lease::{Attempt, Token};
use super::limiter::Limiter;
use std::collections::BTreeMap;

/// The load time that is assumed until one has been seen.
const FIRST_GUESS_MS: f64 = 10.0;
/// The weight of the newest load time in the running mean.
const SMOOTHING: f64 = 0.125;
/// The budget of a suspect filter when `load-rate` has no limit.
const SUSPECT_RATE_WITHOUT_LIMIT: u64 = 100;

/// The settings that bear on loads. Zero means no limit, and for `audit_rate` no audits.
#[derive(Clone, Copy)]
pub struct Limits {
    pub load_rate: u64,
    pub max_loads: u64,
    pub audit_rate: u64,
    pub breaker: BreakerSettings,
}

/// Why a load is wanted. The last two have small budgets of their own, within the common one, so
/// that a flood cannot starve real misses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Miss,
    /// A suspect filter lacks the item.
    Doubt,
    /// An enforcing filter lacks the item.
    Audit,
}

struct Flight {
    secret: u64,
    key: u64,
    started_ms: u64,
}

#[derive(Default)]
pub struct Loads {
    /// A load stays here until its caller reports or its lease ends. Deleting the placeholder does
    /// not stop the query, so it does not free the slot either.
    flights: BTreeMap<Attempt, Flight>,
    all: Limiter,
    doubts: Limiter,
    audits: Limiter,
    breaker: Breaker,
    mean_ms: Option<f64>,
}

impl Loads {
    pub fn in_flight(&self) -> u64 {
        self.flights.len() as u64
    }

    pub fn breaker_state(&self, limits: &Limits) -> BreakerState {
        self.breaker.state(limits.breaker)
    }

    pub fn typical_ms(&self) -> u64 {
        self.mean_ms.unwrap_or(FIRST_GUESS_MS).ceil() as u64
    }

    /// Ends the loads whose lease has run out, and counts them.
    pub fn reap(&mut self, limits: &Limits, now_ms: u64) -> u64 {
        let mut lapsed = 0;
        while let Some(first) =
            self.flights.first_entry().filter(|first| first.key().deadline_ms() <= now_ms)
        {
            let (attempt, flight) = first.remove_entry();
            self.breaker.ended(attempt, Some(flight.key), limits.breaker, attempt.deadline_ms());
            lapsed += 1;
        }
        lapsed
    }

    /// The budget of a purpose, where it has one.
    fn budget(&mut self, purpose: Purpose, limits: &Limits) -> Option<(&mut Limiter, u64)> {
        match (purpose, limits.load_rate) {
            (Purpose::Miss, _) => None,
            (Purpose::Doubt, 0) => Some((&mut self.doubts, SUSPECT_RATE_WITHOUT_LIMIT)),
            (Purpose::Doubt, rate) => Some((&mut self.doubts, (rate / 100).max(1))),
            (Purpose::Audit, _) => Some((&mut self.audits, limits.audit_rate)),
        }
    }

    /// May a load start? `Err` holds the time to wait. A refusal uses up nothing.
    pub fn check(
        &mut self,
        key: u64,
        purpose: Purpose,
        limits: &Limits,
        now_ms: u64,
    ) -> Result<(), u64> {
        self.breaker.check(key, limits.breaker, now_ms)?;
        if let Some((limiter, rate)) = self.budget(purpose, limits) {
            limiter.check(rate, now_ms)?;
        }
        if limits.load_rate > 0 {
            self.all.check(limits.load_rate, now_ms)?;
        }
        match self.flights.first_key_value() {
            Some((oldest, _)) if (1..=self.in_flight()).contains(&limits.max_loads) => {
                Err(self.typical_ms().min(oldest.deadline_ms() - now_ms).max(1))
            }
            _ => Ok(()),
        }
    }

    /// Starts a load that [`Loads::check`] has allowed.
    pub fn start(
        &mut self,
        token: Token,
        key: u64,
        purpose: Purpose,
        limits: &Limits,
        now_ms: u64,
    ) {
        if let Some((limiter, _)) = self.budget(purpose, limits) {
            limiter.record(now_ms);
        }
        if limits.load_rate > 0 {
            self.all.record(now_ms);
        }
        self.breaker.started(token.attempt);
        self.flights
            .insert(token.attempt, Flight { secret: token.secret, key, started_ms: now_ms });
    }

    /// Ends a load on its caller's report, and says whether it was in flight.
    pub fn end(&mut self, token: Token, failed: bool, limits: &Limits, now_ms: u64) -> bool {
        use std::collections::btree_map::Entry::Occupied;
        let flight = match self.flights.entry(token.attempt) {
            Occupied(flight) if flight.get().secret == token.secret => flight.remove(),
            _ => return false,
        };
        self.breaker.ended(token.attempt, failed.then_some(flight.key), limits.breaker, now_ms);
        if !failed {
            let took_ms = (now_ms - flight.started_ms) as f64;
            self.mean_ms =
                Some(self.mean_ms.map_or(took_ms, |mean| mean + (took_ms - mean) * SMOOTHING));
        }
        true
    }
}
