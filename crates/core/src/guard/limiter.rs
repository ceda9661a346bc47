//! At most so many events in any second, and in an even flow.
//!
//! A token bucket that allows a second's worth at once lets twice the rate through in the first
//! second of a flood. A log of the last second, by the millisecond, is exact and still small. By
//! itself it would pass each second's events in one burst, so a bucket spaces them out.

use std::collections::VecDeque;

const WINDOW_MS: u64 = 1000;
/// A burst may be half of the rate, or this many if that is more.
const LEAST_BURST: u64 = 100;
const PACE_WAIT_MS: u64 = 100;
/// The bucket counts thousandths of an event, so that it drains by the rate each millisecond.
const EVENT: u64 = 1000;

#[derive(Default)]
pub struct Limiter {
    /// A millisecond and its events, oldest first.
    log: VecDeque<(u64, u64)>,
    total: u64,
    bucket: u64,
    drained_ms: u64,
}

impl Limiter {
    /// `Err` holds the time until an event leaves the window.
    #[inline]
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

    /// After [`Limiter::check`]: is it time for the next event? `Err` holds a time to wait.
    #[inline]
    pub fn check_pace(&mut self, per_second: u64, now_ms: u64) -> Result<(), u64> {
        if per_second <= LEAST_BURST {
            return Ok(());
        }
        let burst = (per_second / 2).max(LEAST_BURST);
        if now_ms > self.drained_ms {
            // While a burst is in the window, the rest of the budget must last until it leaves.
            let left_ms = self.log.front().map_or(1, |(at_ms, _)| at_ms + WINDOW_MS + 1 - now_ms);
            let speed = (per_second.saturating_sub(self.total) * EVENT / left_ms).min(per_second);
            self.bucket = self.bucket.saturating_sub(speed * (now_ms - self.drained_ms));
            self.drained_ms = now_ms;
        }
        match self.bucket + EVENT <= burst * EVENT {
            true => Ok(()),
            false => Err(PACE_WAIT_MS),
        }
    }

    /// Counts an event that has been allowed.
    #[inline]
    pub fn record(&mut self, per_second: u64, now_ms: u64) {
        self.total += 1;
        self.bucket = if per_second <= LEAST_BURST { 0 } else { self.bucket + EVENT };
        match self.log.back_mut() {
            Some((at_ms, events)) if *at_ms == now_ms => *events += 1,
            _ => self.log.push_back((now_ms, 1)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.log.capacity() * size_of::<(u64, u64)>()
    }
}
