//! One thread for the work on large blocks that would hold the server: freeing them, and moving
//! them to huge pages. It starts with the first large filter.

use super::pages;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// Freeing less than this takes about a millisecond at most.
const SLOW_TO_FREE_BYTES: u64 = 16 << 20;
/// A block this large holds a whole huge page wherever it starts.
const LARGE_BLOCK_BYTES: usize = 2 * pages::HUGE_PAGE_BYTES;
const LOOK_EVERY: Duration = Duration::from_millis(100);

enum Job {
    Free(u64, Box<dyn Send>),
    Watch {
        start: usize,
        len: usize,
    },
    /// A watched block is about to be filled.
    Hurry {
        start: usize,
    },
    Forget {
        start: usize,
    },
}

static BEING_FREED: AtomicU64 = AtomicU64::new(0);
/// If the thread cannot start, the receiver is gone and a job is dropped where it is sent.
static JOBS: LazyLock<Sender<Job>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    let _ = std::thread::Builder::new().name("cacheguard".into()).spawn(move || work(&receiver));
    sender
});

fn work(jobs: &Receiver<Job>) {
    let mut watched = BTreeMap::new();
    let can_collapse = pages::can_collapse();
    let mut next_look = Instant::now();
    loop {
        let wait = if watched.is_empty() {
            Duration::MAX
        } else {
            next_look.saturating_duration_since(Instant::now())
        };
        match jobs.recv_timeout(wait) {
            Ok(Job::Free(bytes, value)) => {
                drop(value);
                BEING_FREED.fetch_sub(bytes, Relaxed);
            }
            Ok(Job::Watch { start, len }) if can_collapse => {
                _ = watched.insert(start, (len, false))
            }
            Ok(Job::Hurry { start }) => {
                watched.entry(start).and_modify(|(_, is_due)| *is_due = true);
                next_look = Instant::now();
            }
            Ok(Job::Watch { start, .. } | Job::Forget { start }) => _ = watched.remove(&start),
            // One block a turn, so that a free never waits for more than one.
            Err(RecvTimeoutError::Timeout) => {
                match watched
                    .iter()
                    .find(|&(&start, &(len, is_due))| is_due || pages::is_in_use(start, len))
                {
                    Some((&start, &(len, _))) => {
                        pages::collapse(start, len);
                        watched.remove(&start);
                    }
                    None => next_look = Instant::now() + LOOK_EVERY,
                }
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Frees a value that takes `bytes`: at once if it is small, else in the background.
pub fn free_without_stall(bytes: u64, value: impl Send + 'static) {
    if bytes >= SLOW_TO_FREE_BYTES {
        BEING_FREED.fetch_add(bytes, Relaxed);
        if JOBS.send(Job::Free(bytes, Box::new(value))).is_err() {
            BEING_FREED.fetch_sub(bytes, Relaxed);
        }
    }
}

pub(super) fn bytes_being_freed() -> u64 {
    BEING_FREED.load(Relaxed)
}

pub(super) fn wait_for_frees() {
    if bytes_being_freed() > 0 {
        // Jobs run in order, and the receiver wakes when its sender is dropped.
        let (last, done) = mpsc::channel::<()>();
        drop(JOBS.send(Job::Free(0, Box::new(last))));
        let _ = done.recv();
    }
}

/// From the allocator. A forked child has no such thread, and no large blocks of its own.
#[inline]
pub(super) fn note_allocated(start: *mut u8, len: usize) {
    if len >= LARGE_BLOCK_BYTES {
        let _ = JOBS.send(Job::Watch { start: start.addr(), len });
    }
}

/// Has a new block's pages made ready before the writes come, which spares the server their faults.
pub fn expect_writes<T>(block: &[T]) {
    if size_of_val(block) >= LARGE_BLOCK_BYTES {
        let _ = JOBS.send(Job::Hurry { start: block.as_ptr().addr() });
    }
}

/// From the allocator.
///
/// # Safety
/// The block is the caller's, and about to be freed.
#[inline]
pub(super) unsafe fn release(start: *mut u8, len: usize) {
    if len >= LARGE_BLOCK_BYTES {
        let _ = JOBS.send(Job::Forget { start: start.addr() });
        // SAFETY: the caller's promise.
        unsafe { pages::discard(start.addr(), len) };
    }
}
