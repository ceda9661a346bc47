//! Another client of the same server, which notices when the server is held up.

use hdrhistogram::Histogram;
use std::thread;
use std::time::{Duration, Instant};
use testkit::Client;

/// Latencies, kept in microseconds.
pub struct Waits(Histogram<u64>);

impl Default for Waits {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are allowed"))
    }
}

impl Waits {
    pub fn record(&mut self, wait: Duration) {
        self.0.record(wait.as_micros() as u64).expect("the histogram grows");
    }

    pub fn merge(&mut self, other: &Self) {
        self.0 += &other.0;
    }

    pub fn count(&self) -> f64 {
        self.0.len() as f64
    }

    pub fn percentile_ms(&self, percent: f64) -> f64 {
        self.0.value_at_percentile(percent) as f64 / 1e3
    }
}

/// Runs `work` while `client` sends a `GET` every millisecond. A long wait also counts for the
/// requests that it kept from being sent.
pub fn watch<T: Send>(mut client: Client, work: impl FnOnce() -> T + Send) -> (T, Waits) {
    const PACE: Duration = Duration::from_millis(1);
    let mut waits = Waits::default();
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        while !worker.is_finished() {
            let start = Instant::now();
            client.run("GET bystander");
            let wait = start.elapsed();
            std::iter::successors(Some(wait), |wait| wait.checked_sub(PACE))
                .for_each(|wait| waits.record(wait));
            thread::sleep(PACE.saturating_sub(wait));
        }
        (worker.join().expect("the work succeeds"), waits)
    })
}
