//! One thread for the work on large blocks that would hold the server: freeing them, and moving
//! them to huge pages. It starts with the first large filter.

use super::pages::{self, LARGE_BLOCK_BYTES};
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// Freeing less than this takes about a millisecond at most.
const SLOW_TO_FREE_BYTES: u64 = 16 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Between two huge pages. Moving one takes the process's lock on its mappings, which the server
/// would never get from a thread that takes it again at once.
const PAUSE: Duration = Duration::from_micros(50);

enum Job {
    Free(u64, Box<dyn Send>),
    Watch { start: usize, len: usize },
    Hurry { start: usize },
    Forget { start: usize },
}

static BEING_FREED: AtomicU64 = AtomicU64::new(0);
/// If the thread cannot start, the receiver is gone and a job is dropped where it is sent.
static JOBS: LazyLock<Sender<Job>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    let _ = std::thread::Builder::new().name("cacheguard".into()).spawn(move || work(&receiver));
    sender
});

fn work(jobs: &Receiver<Job>) {
    // By their starts: the lengths of the blocks that are not in use yet, and the pages of the
    // others that are yet to be moved.
    let (mut watched, mut moving) = (BTreeMap::new(), BTreeMap::new());
    let can_collapse = pages::can_collapse();
    let mut next_look = Instant::now();
    loop {
        let wait = match (moving.is_empty(), watched.is_empty()) {
            (false, _) => PAUSE,
            (true, false) => next_look.saturating_duration_since(Instant::now()),
            (true, true) => Duration::MAX,
        };
        match jobs.recv_timeout(wait) {
            Ok(Job::Free(bytes, value)) => {
                drop(value);
                BEING_FREED.fetch_sub(bytes, Relaxed);
            }
            Ok(Job::Watch { start, len }) => watched.extend(can_collapse.then_some((start, len))),
            Ok(Job::Hurry { start }) => {
                moving.extend(watched.remove(&start).map(|len| (start, pages::huge(start, len))));
            }
            Ok(Job::Forget { start }) => _ = (watched.remove(&start), moving.remove(&start)),
            Err(RecvTimeoutError::Timeout) => match moving.first_entry() {
                Some(mut block) => match block.get_mut().next() {
                    Some(page) => pages::collapse(page),
                    None => _ = block.remove(),
                },
                None => {
                    watched.retain(|&start, &mut len| {
                        let is_in_use = pages::is_in_use(start, len);
                        moving.extend(is_in_use.then(|| (start, pages::huge(start, len))));
                        !is_in_use
                    });
                    next_look = Instant::now() + LOOK_EVERY;
                }
            },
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

/// Some of them may have left `used_memory` already.
pub fn bytes_being_freed() -> u64 {
    BEING_FREED.load(Relaxed)
}

pub fn wait_for_frees() {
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
