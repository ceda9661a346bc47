//! At most so many events in any second.
//!
//! A token bucket that allows a second's worth at once lets twice the rate through in the first
//! second of a flood. A log of the last second, by the millisecond, is exact and still small.

use std::collections::VecDeque;

const WINDOW_MS: u64 = 1000;

#[derive(Default)]
pub struct Limiter {
    /// A millisecond and its events, oldest first.
    log: VecDeque<(u64, u64)>,
    total: u64,
}

impl Limiter {
    /// `Err` holds the time until an event leaves the window.
    pub fn check(&mut self, per_second: u64, now_ms: u64) -> Result<(), u64> {
        while let Some(&(at_ms, events)) = self.log.front() {
            if at_ms + WINDOW_MS >= now_ms {
                let wait_ms = (at_ms + WINDOW_MS + 1 - now_ms).min(WINDOW_MS);
                return if self.total < per_second { Ok(()) } else { Err(wait_ms) };
            }
            self.total -= events;
            self.log.pop_front();
        }
        Ok(())
    }

    /// Counts an event that [`Limiter::check`] has allowed.
    pub fn record(&mut self, now_ms: u64) {
        self.total += 1;
        match self.log.back_mut() {
            Some((at_ms, events)) if *at_ms == now_ms => *events += 1,
            _ => self.log.push_back((now_ms, 1)),
        }
    }
}
