//! The figures of `INFO cacheguard` that are sums over all filters.

use super::state::State;
use super::value::FilterKey;
use crate::filter;
use crate::guard::{BreakerState, Stats, Surroundings, Trouble};
use crate::protocol::Standing;

#[derive(Default)]
pub struct Census {
    loads_in_flight: u64,
    breakers_open: u64,
    slow: u64,
    failing: u64,
    churning: u64,
    caught_out: u64,
    memory_full: u64,
    warming: u64,
    enforcing: u64,
    suspect: u64,
    /// Those of them that no follower will mend.
    pub unfollowed_suspect: u64,
    followers_current: u64,
    followers_behind: u64,
    max_lag_ms: u64,
}

impl Census {
    /// Counts what all missing filters share.
    pub fn start(state: &mut State, host: &impl Surroundings) -> Self {
        let mut census = Self::default();
        census.add_guard(&state.node.gate(None).stats(state.config.max_deleted_items, host));
        census
    }

    pub fn add(&mut self, state: &mut State, key: &mut FilterKey, host: &impl Surroundings) {
        let filter_state = match key.ready() {
            Some(guarded) if guarded.has_guard() || guarded.filter.followed().is_some() => {
                let max_deleted = state.config.max_deleted_items;
                let stats = state.node.gate(Some(guarded)).stats(max_deleted, host);
                self.add_guard(&stats);
                stats.state
            }
            plain => plain.map(|it| it.filter.trust().state(state.node.shared.trust_restored)),
        };
        let defaults = &state.node.shared.defaults;
        match key.ready().and_then(|guarded| Standing::of(guarded, defaults, host.now_ms())) {
            Some(standing) => {
                self.followers_current += u64::from(standing.is_current());
                self.followers_behind += u64::from(!standing.is_current());
                self.max_lag_ms = self.max_lag_ms.max(standing.lag_ms.unwrap_or(0));
            }
            None => {
                self.unfollowed_suspect += u64::from(filter_state == Some(filter::State::Suspect))
            }
        }
        match filter_state {
            Some(filter::State::Enforcing) => self.enforcing += 1,
            Some(filter::State::Suspect) => self.suspect += 1,
            Some(filter::State::Warming) | None => self.warming += 1,
        }
    }

    fn add_guard(&mut self, stats: &Stats) {
        self.loads_in_flight += stats.loads_in_flight;
        self.breakers_open +=
            u64::from(matches!(stats.breaker, BreakerState::Open | BreakerState::Probing));
        self.caught_out += u64::from(stats.is_caught_out);
        for trouble in &stats.troubles {
            match trouble {
                Trouble::MemoryFull => self.memory_full = 1,
                Trouble::DatabaseFails => self.failing += 1,
                Trouble::DatabaseIsSlow { .. } => self.slow += 1,
                Trouble::Churn(_) => self.churning += 1,
            }
        }
    }

    pub fn named(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("loads_in_flight", self.loads_in_flight),
            ("breakers_open", self.breakers_open),
            ("filters_warming", self.warming),
            ("filters_enforcing", self.enforcing),
            ("filters_suspect", self.suspect),
            ("filters_caught_out", self.caught_out),
            ("filters_slow", self.slow),
            ("filters_failing", self.failing),
            ("filters_churning", self.churning),
            ("memory_full", self.memory_full),
            ("followers_current", self.followers_current),
            ("followers_behind", self.followers_behind),
            ("max_lag_ms", self.max_lag_ms),
        ]
    }
}
