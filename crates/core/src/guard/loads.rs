//! The loads in flight for one filter, and every limit on starting another.

use super::breaker::{Breaker, BreakerSettings, BreakerState};
use super::lease::{Attempt, Token};
use super::limiter::Limiter;
use super::load_limit::{LoadLimit, Outcome};
use super::load_times::LoadTimes;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry::Occupied;

/// The budget for items that the filter lacks, when `load-rate` has no limit.
const DOUBT_RATE_WITHOUT_LIMIT: u64 = 100;

/// The settings that bear on loads. Zero means no limit, and for the two small rates none at all.
#[derive(Clone, Copy)]
pub struct Limits {
    pub lease_ms: u64,
    pub load_rate: u64,
    pub max_loads: u64,
    pub audit_rate: u64,
    pub recheck_rate: u64,
    pub breaker: BreakerSettings,
}

/// Why a load is wanted. All but the first have small budgets of their own, within the common one,
/// so that a flood cannot starve real misses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Miss,
    /// A suspect filter lacks the item.
    Doubt,
    /// An enforcing filter lacks the item, which `audit-rate` checks.
    Audit,
    /// It has blocked the item again and again.
    Recheck,
    /// It has been caught out. Half of the budget is kept for items that it has blocked before.
    Search {
        is_repeated: bool,
    },
}

/// The misses of one command. They are one query, and take one place among the loads in flight.
#[derive(Clone, Copy, Default)]
pub struct Query(Option<Attempt>);

#[derive(Clone, Copy)]
pub struct Flight {
    secret: u64,
    pub key: u64,
    pub started_ms: u64,
    /// The first attempt of its query.
    query: Attempt,
    /// Its round in the table's [`LoadLimit`].
    round: Option<u64>,
}

#[derive(Default)]
pub struct Loads {
    /// A load stays here until its caller reports or its lease ends. Deleting the placeholder does
    /// not stop the query, so it does not free the place either.
    flights: BTreeMap<Attempt, Flight>,
    /// For each query of several loads: how many are in flight, and the worst outcome so far.
    batches: BTreeMap<Attempt, (u32, Outcome)>,
    queries: u64,
    all: Limiter,
    doubts: Limiter,
    audits: Limiter,
    rechecks: Limiter,
    breaker: Breaker,
    pub times: LoadTimes,
}

impl Loads {
    pub fn in_flight(&self) -> u64 {
        self.queries
    }

    pub fn has(&self, attempt: Attempt) -> bool {
        self.flights.contains_key(&attempt)
    }

    pub fn breaker_state(&self, limits: &Limits) -> BreakerState {
        self.breaker.state(limits.breaker)
    }

    /// Ends the loads whose lease has run out, and counts them.
    #[inline]
    pub fn reap(&mut self, limits: &Limits, now_ms: u64) -> u64 {
        let mut lapsed = 0;
        while let Some(first) =
            self.flights.first_entry().filter(|first| first.key().deadline_ms() <= now_ms)
        {
            let (attempt, flight) = first.remove_entry();
            self.breaker.ended(attempt, Some(flight.key), limits.breaker, attempt.deadline_ms());
            if self.leave(flight.query, Outcome::Failed).is_some() {
                self.times.failed(attempt.deadline_ms());
            }
            lapsed += 1;
        }
        lapsed
    }

    /// The budget of a purpose, where it has one.
    #[inline]
    fn budget(&mut self, purpose: Purpose, limits: &Limits) -> Option<(&mut Limiter, u64)> {
        let doubt_rate = || match limits.load_rate {
            0 => DOUBT_RATE_WITHOUT_LIMIT,
            rate => (rate / 100).max(1),
        };
        Some(match purpose {
            Purpose::Miss => return None,
            Purpose::Doubt | Purpose::Search { is_repeated: true } => {
                (&mut self.doubts, doubt_rate())
            }
            Purpose::Search { is_repeated: false } => (&mut self.doubts, doubt_rate().div_ceil(2)),
            Purpose::Audit => (&mut self.audits, limits.audit_rate),
            Purpose::Recheck => (&mut self.rechecks, limits.recheck_rate),
        })
    }

    /// May a load start? `Err` holds the time to wait. A refusal uses up nothing.
    #[inline]
    pub fn check(
        &mut self,
        key: u64,
        purpose: Purpose,
        query: Query,
        table: Option<&mut LoadLimit>,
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
        if self.first_of(query).is_some() {
            return Ok(());
        }
        if limits.load_rate > 0 {
            self.all.check_pace(limits.load_rate, now_ms)?;
        }
        let is_full = (1..=self.queries).contains(&limits.max_loads);
        if is_full || table.is_some_and(|table| !table.admits(now_ms)) {
            let oldest = self.flights.first_key_value();
            let left_ms = oldest.map_or(u64::MAX, |(oldest, _)| oldest.deadline_ms() - now_ms);
            return Err(self.times.typical_ms().min(left_ms).max(1));
        }
        Ok(())
    }

    #[inline]
    fn first_of(&self, query: Query) -> Option<Flight> {
        self.flights.get(&query.0?).copied()
    }

    /// Starts a load that [`Loads::check`] has allowed, and gives the query that it is part of.
    #[inline]
    #[expect(clippy::too_many_arguments, reason = "those of `check`, and the token")]
    pub fn start(
        &mut self,
        token: Token,
        key: u64,
        purpose: Purpose,
        query: Query,
        table: Option<&mut LoadLimit>,
        limits: &Limits,
        now_ms: u64,
    ) -> Query {
        if let Some((limiter, _)) = self.budget(purpose, limits) {
            limiter.record(0, now_ms);
        }
        if limits.load_rate > 0 {
            self.all.record(limits.load_rate, now_ms);
        }
        self.breaker.started(token.attempt);
        let (query, round) = match self.first_of(query) {
            Some(first) => {
                self.batches.entry(first.query).or_insert((1, Outcome::Released)).0 += 1;
                (first.query, first.round)
            }
            None => {
                self.queries += 1;
                (token.attempt, table.map(|table| table.start(limits.lease_ms, now_ms)))
            }
        };
        let flight = Flight { secret: token.secret, key, started_ms: now_ms, query, round };
        self.flights.insert(token.attempt, flight);
        Query(Some(query))
    }

    /// Ends a load on its caller's report, and gives it if it was in flight.
    #[inline]
    pub fn end(
        &mut self,
        token: Token,
        outcome: Outcome,
        table: Option<&mut LoadLimit>,
        limits: &Limits,
        now_ms: u64,
    ) -> Option<Flight> {
        let flight = match self.flights.entry(token.attempt) {
            Occupied(flight) if flight.get().secret == token.secret => flight.remove(),
            _ => return None,
        };
        let failed = (outcome == Outcome::Failed).then_some(flight.key);
        match outcome {
            Outcome::Released => self.breaker.released(token.attempt),
            _ => self.breaker.ended(token.attempt, failed, limits.breaker, now_ms),
        }
        if let Some(outcome) = self.leave(flight.query, outcome) {
            let took_ms = now_ms - flight.started_ms;
            match outcome {
                Outcome::Released => {}
                Outcome::Failed => self.times.failed(now_ms),
                Outcome::Null | Outcome::Row => self.times.took(took_ms, outcome == Outcome::Row),
            }
            if let Some((table, round)) = table.zip(flight.round) {
                table.end(round, outcome, took_ms, now_ms);
            }
        }
        Some(flight)
    }

    /// Takes a load out of its query, and gives the query's outcome if it was the last.
    #[inline]
    fn leave(&mut self, query: Attempt, mut outcome: Outcome) -> Option<Outcome> {
        if let Occupied(mut batch) = self.batches.entry(query) {
            let (left, worst) = batch.get_mut();
            (*left, *worst) = (*left - 1, outcome.max(*worst));
            if *left > 0 {
                return None;
            }
            outcome = batch.remove().1;
        }
        self.queries -= 1;
        Some(outcome)
    }

    /// The bytes on the heap. A B-tree of rising keys is about half full.
    pub fn bytes(&self) -> usize {
        let trees = self.flights.len() * size_of::<(Attempt, Flight)>()
            + self.batches.len() * size_of::<(Attempt, (u32, Outcome))>();
        let limiters = [&self.all, &self.doubts, &self.audits, &self.rechecks];
        2 * trees + limiters.map(Limiter::bytes).iter().sum::<usize>() + self.breaker.bytes()
    }
}
