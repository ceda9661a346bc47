//! How long a filter's queries take, and whether they fail.

/// The load time that is assumed until one has been seen.
const FIRST_GUESS_MS: f64 = 10.0;
/// The weight of the newest query in the running means.
const SMOOTHING: f64 = 0.125;
/// A margin also covers the wait for a reader to come.
const LEAST_MARGIN_MS: u64 = 20;
/// Eleven failures in a row reach it.
const FAILING_SHARE: f64 = 0.75;
const FAILURES_MATTER_MS: u64 = 30_000;

#[derive(Default)]
pub struct LoadTimes {
    mean_ms: Option<f64>,
    /// Twice the slowest row of this period and of the one before. One slow row among many quick
    /// ones must still be refreshed in time, so a period lasts as long as a value.
    margins_ms: [u64; 2],
    period_began_ms: u64,
    failure_share: f64,
    failed_ms: u64,
}

impl LoadTimes {
    #[inline]
    pub fn took(&mut self, ms: u64, found_row: bool) {
        let mean_ms = self.mean_ms.get_or_insert(ms as f64);
        *mean_ms += (ms as f64 - *mean_ms) * SMOOTHING;
        // The floor keeps the share clear of the slow, subnormal numbers.
        self.failure_share = (self.failure_share * (1.0 - SMOOTHING)).max(1e-9);
        if found_row {
            self.margins_ms[0] = self.margins_ms[0].max(2 * ms + LEAST_MARGIN_MS);
        }
    }

    pub fn failed(&mut self, at_ms: u64) {
        self.failure_share += (1.0 - self.failure_share) * SMOOTHING;
        self.failed_ms = at_ms;
    }

    /// Forgets the rows that were loaded more than one to two `period_ms` ago.
    #[inline]
    pub fn age(&mut self, period_ms: u64, now_ms: u64) {
        if now_ms >= self.period_began_ms + period_ms && self.margins_ms[0] > 0 {
            (self.margins_ms, self.period_began_ms) = ([0, self.margins_ms[0]], now_ms);
        }
    }

    pub fn mean_ms(&self) -> Option<f64> {
        self.mean_ms
    }

    pub fn typical_ms(&self) -> u64 {
        self.mean_ms.unwrap_or(FIRST_GUESS_MS).ceil() as u64
    }

    /// How long before a value expires its refresh should begin. Zero until a row has been loaded.
    #[inline(always)]
    pub fn refresh_margin_ms(&self) -> u64 {
        self.margins_ms[0].max(self.margins_ms[1])
    }

    pub fn are_failing(&self, now_ms: u64) -> bool {
        self.failure_share > FAILING_SHARE && now_ms < self.failed_ms + FAILURES_MATTER_MS
    }
}
