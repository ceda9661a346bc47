//! The workloads, and the threads that drive the application through them.

use super::app::{App, Way};
use super::table::{POOL, Table};
use crate::bystander::Waits;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

/// The rows that are read often, and that are cached when a warm run starts.
pub const HOT_ROWS: u64 = 100_000;
const RACED_ROWS: u64 = 50;
const STAMPEDE_CALLERS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Flood,
    MostlyHits,
    Cold,
    Stampede,
    Race,
    /// The flood at a fixed number of requests a second.
    PacedFlood(f64),
}

impl Workload {
    pub fn starts_warm(self) -> bool {
        matches!(self, Self::Flood | Self::MostlyHits | Self::PacedFlood(_))
    }

    fn draw(self, rng: &mut fastrand::Rng, rows: u64, turn: u64) -> u64 {
        match self {
            Self::Flood | Self::PacedFlood(_) if rng.u8(..10) > 0 => rng.u64(rows..1 << 40),
            Self::MostlyHits if rng.u8(..100) == 0 => rng.u64(HOT_ROWS..rows),
            Self::Flood | Self::PacedFlood(_) | Self::MostlyHits => rng.u64(..HOT_ROWS),
            Self::Cold => rng.u64(..rows),
            Self::Stampede => turn,
            Self::Race => rng.u64(..RACED_ROWS),
        }
    }
}

#[derive(Default)]
pub struct Tally {
    pub seconds: f64,
    pub waits: Waits,
    pub invented: u64,
    /// Reads that began after an invalidation had returned, and gave an older version.
    pub stale: u64,
}

/// What the threads of one run share.
struct Drive<'a> {
    workload: Workload,
    table: &'a Table,
    duration: Duration,
    threads: usize,
    together: Barrier,
    start: OnceLock<Instant>,
    /// By raced row, the newest version whose invalidation has returned.
    invalidated: Vec<AtomicU64>,
}

pub fn drive(
    way: Way,
    workload: Workload,
    port: u16,
    table: &Table,
    duration: Duration,
    seed: u64,
) -> Tally {
    let threads = if workload == Workload::Stampede { STAMPEDE_CALLERS } else { POOL };
    let drive = &Drive {
        workload,
        table,
        duration,
        threads,
        together: Barrier::new(threads),
        start: OnceLock::new(),
        invalidated: (0..RACED_ROWS).map(|_| AtomicU64::new(0)).collect(),
    };
    let mut total = Tally::default();
    thread::scope(|scope| {
        let spawn = |index| {
            let app = App::connect(way, port, table);
            scope.spawn(move || drive.caller(app, index, seed))
        };
        for caller in (0..threads).map(spawn).collect::<Vec<_>>() {
            let tally = caller.join().expect("the caller got right answers");
            total.seconds = total.seconds.max(tally.seconds);
            total.waits.merge(&tally.waits);
            total.invented += tally.invented;
            total.stale += tally.stale;
        }
    });
    total
}

impl Drive<'_> {
    fn caller(&self, mut app: App, index: usize, seed: u64) -> Tally {
        let mut rng = fastrand::Rng::with_seed(seed << 32 | index as u64);
        let mut tally = Tally::default();
        self.together.wait();
        let start = *self.start.get_or_init(Instant::now);
        for turn in 0.. {
            let Some(due) = self.next_due(start, turn, index) else { break };
            let id = self.workload.draw(&mut rng, self.table.rows, turn);
            let invalidated =
                (self.workload == Workload::Race).then(|| &self.invalidated[id as usize]);
            if let Some(invalidated) = invalidated.filter(|_| rng.u8(..50) == 0) {
                invalidated.fetch_max(app.update(id), SeqCst);
                continue;
            }
            let least = invalidated.map(|version| version.load(SeqCst));
            let row = app.read(id);
            tally.waits.record(due.elapsed());
            assert_eq!(row.is_some(), id < self.table.rows, "whether row {id} exists");
            tally.invented += u64::from(row.is_none());
            if let Some((least, row)) = least.zip(row) {
                tally.stale += u64::from(row.parse::<u64>().expect("a version") < least);
            }
        }
        tally.seconds = start.elapsed().as_secs_f64();
        tally
    }

    /// Waits for a caller's next request, and gives the time that its latency counts from.
    fn next_due(&self, start: Instant, turn: u64, index: usize) -> Option<Instant> {
        match self.workload {
            Workload::Stampede => {
                // Every caller must stop at the same wave, so waves are counted and not timed.
                self.together.wait();
                (Duration::from_millis(50 * turn) < self.duration).then(Instant::now)
            }
            Workload::PacedFlood(rate) => {
                let place = turn as f64 * self.threads as f64 + index as f64;
                let offset = Duration::from_secs_f64(place / rate);
                thread::sleep(offset.saturating_sub(start.elapsed()));
                (offset < self.duration).then_some(start + offset)
            }
            _ => Some(Instant::now()).filter(|&now| now - start < self.duration),
        }
    }
}
