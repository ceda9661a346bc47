//! What the follower's threads share.

use super::filters::Filters;
use super::journal::Journal;
use super::source::Source;
use crate::db::config::FilterSpec;
use crate::error::{Error, Result};
use crate::interrupt;
use cacheguard_core::follow::{Backoff, Follower, Limits, Part};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// How often a thread with nothing to do looks again.
pub const TICK: Duration = Duration::from_millis(10);
const LOG_BYTES: usize = 24 << 20;
const HEALTHY: &str = "no thread has panicked";

/// What outlasts a term.
pub struct Process {
    /// Tells this follower from others.
    pub id: u64,
    pub source: Arc<dyn Source>,
    pub specs: Vec<FilterSpec>,
    pub journal: Journal,
    keep: Duration,
    started_at: Instant,
    has_streamed: AtomicBool,
    /// Each is held while a job runs, so that the last term's has ended before the next begins.
    pub builds: Mutex<Vec<Builds>>,
    pub sweeps: Mutex<Vec<Backoff>>,
}

/// What is known of one table's rebuilds.
#[derive(Clone, Copy, Default)]
pub struct Builds {
    pub backoff: Backoff,
    /// The items of the last scan, and whether they went to an exact set.
    pub items: u64,
    pub is_exact: bool,
    /// An exact set has spilt into many layers.
    pub is_scattered: bool,
}

/// One stream and its claims. A thread that is stuck in I/O when it ends is left to find out.
pub struct Term {
    pub process: Arc<Process>,
    pub filters: Filters,
    state: Mutex<State>,
    changed: Condvar,
}

pub struct State {
    pub follower: Follower,
    /// Why the term must end, if the follower does not know.
    pub failure: Option<Error>,
    /// The nodes that have a sender, and each lane's. The first is for lanes whose node is unknown.
    pub nodes: Vec<String>,
    pub routes: Vec<usize>,
    /// The last error that each table's filters gave.
    pub errors: Vec<String>,
    /// The builds that the running rebuild has begun.
    pub builds: Vec<(Part, u64)>,
}

impl Process {
    pub fn new(source: Arc<dyn Source>, specs: Vec<FilterSpec>, keep: Duration) -> Self {
        Self {
            id: fastrand::u64(1..1 << 63),
            journal: Journal::default(),
            started_at: Instant::now(),
            has_streamed: AtomicBool::new(false),
            builds: Mutex::new(vec![Builds::default(); specs.len()]),
            sweeps: Mutex::new(vec![Backoff::default(); specs.len()]),
            source,
            specs,
            keep,
        }
    }

    pub fn now_ms(&self) -> u64 {
        self.started_at.elapsed().as_millis() as u64
    }

    pub fn has_streamed(&self) -> bool {
        self.has_streamed.load(Ordering::Relaxed)
    }

    pub fn note_stream(&self) {
        self.has_streamed.store(true, Ordering::Relaxed);
    }
}

impl Term {
    pub fn new(process: Arc<Process>, filters: Filters) -> Arc<Self> {
        let shards: Vec<_> = filters.tables.iter().map(|table| table.shards.max(1)).collect();
        let limits = Limits { log_bytes: LOG_BYTES, keep_ms: process.keep.as_millis() as u64 };
        let state = State {
            follower: Follower::new(&shards, limits, fastrand::u64(..)),
            failure: None,
            nodes: vec![String::new()],
            routes: vec![0; filters.lanes.len()],
            errors: vec![String::new(); shards.len()],
            builds: Vec::new(),
        };
        Arc::new(Self { process, filters, state: Mutex::new(state), changed: Condvar::new() })
    }

    pub fn now_ms(&self) -> u64 {
        self.process.now_ms()
    }

    /// The state, whether or not the term is over.
    pub fn last_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect(HEALTHY)
    }

    /// Fails once the term is over, which is how each thread ends.
    pub fn state(&self) -> Result<MutexGuard<'_, State>> {
        unless_over(self.last_state())
    }

    /// Waits for [`Term::notify`] or the next tick.
    pub fn wait<'a>(&self, state: MutexGuard<'a, State>) -> Result<MutexGuard<'a, State>> {
        unless_over(self.changed.wait_timeout(state, TICK).expect(HEALTHY).0)
    }

    /// A lane may have something to send.
    pub fn notify(&self) {
        self.changed.notify_all();
    }

    /// Asks at every tick until there is an answer.
    pub fn poll<T>(&self, mut ask: impl FnMut(&mut Follower, u64) -> Option<T>) -> Result<T> {
        loop {
            if let Some(answer) = ask(&mut self.state()?.follower, self.now_ms()) {
                return Ok(answer);
            }
            std::thread::sleep(TICK);
        }
    }

    /// Runs a thread whose error ends the term. Its panic ends the process, so that a supervisor
    /// starts another.
    pub fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) -> Result<()> + Send + 'static) {
        let term = self.clone();
        std::thread::spawn(move || {
            match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&term))) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => drop(term.last_state().failure.get_or_insert(error)),
                Err(_) => std::process::exit(101),
            }
        });
    }
}

fn unless_over(state: MutexGuard<'_, State>) -> Result<MutexGuard<'_, State>> {
    interrupt::check()?;
    let is_over = state.failure.is_some() || state.follower.end().is_some();
    if is_over { Err(Error::Interrupted) } else { Ok(state) }
}
