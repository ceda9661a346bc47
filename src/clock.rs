//! The guard's time: milliseconds since the module was loaded, which never go back.

use std::time::{Duration, Instant, UNIX_EPOCH};

lazy_static::lazy_static! {
    pub static ref CLOCK: Clock = Clock::start();
}

pub struct Clock(Instant);

impl Clock {
    /// It ticks together with the wall clock, so that times convert without rounding.
    fn start() -> Self {
        let into_ms = Duration::from_nanos((unix_time().subsec_nanos() % 1_000_000).into());
        Self(Instant::now() - into_ms)
    }

    pub fn now_ms(&self) -> u64 {
        self.0.elapsed().as_millis() as u64
    }

    /// The Unix time in milliseconds at which this clock read zero.
    pub fn started_at_unix_ms(&self) -> u64 {
        ((unix_time().saturating_sub(self.0.elapsed()).as_micros() + 500) / 1000) as u64
    }
}

fn unix_time() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}
