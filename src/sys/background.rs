//! One thread for the work on large blocks that would hold the server: freeing them, and moving
//! them to huge pages. It starts with the first large block.

use super::pages;
pub use super::pages::LARGE_BLOCK_BYTES;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// Freeing less than this takes about a millisecond at most.
const SLOW_TO_FREE_BYTES: u64 = 16 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Moving a huge page holds up a server that is faulting pages in. So the thread then rests for so
/// many times as long, and a batch is slowed by a fifth at most.
const REST_PER_MOVE: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(10);

/// A block of memory that is large enough to gain from huge pages.
#[derive(Clone, Copy)]
pub struct Block {
    start: usize,
    len: usize,
}

impl Block {
    #[inline]
    pub fn of<T>(slice: &[T]) -> Option<Self> {
        let (start, len) = (slice.as_ptr().addr(), size_of_val(slice));
        (len >= LARGE_BLOCK_BYTES).then_some(Self { start, len })
    }
}

/// Something to be freed, which may hold large blocks.
pub trait Bulky: Send + 'static {
    /// Plain numbers that it owns, and that nothing reads as it is dropped.
    fn blocks(&self) -> impl Iterator<Item = &[Cell<u64>]>;
    fn bytes(&self) -> u64;
}

enum Job {
    Free(u64, Box<dyn FnOnce() + Send>),
    Watch(Block),
    Hurry(Block),
    Forget(Block),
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
    // The starts of those that are being moved, or have been.
    let mut begun = BTreeSet::new();
    let can_collapse = pages::can_collapse();
    let (mut next_look, mut rest) = (Instant::now(), Duration::ZERO);
    loop {
        let wait = match (moving.is_empty(), watched.is_empty()) {
            (false, _) => rest,
            (true, false) => next_look.saturating_duration_since(Instant::now()),
            (true, true) => Duration::MAX,
        };
        match jobs.recv_timeout(wait) {
            Ok(Job::Free(bytes, free)) => {
                free();
                BEING_FREED.fetch_sub(bytes, Relaxed);
            }
            Ok(Job::Watch(Block { start, .. }) | Job::Hurry(Block { start, .. }))
                if !can_collapse || begun.contains(&start) => {}
            Ok(Job::Watch(Block { start, len })) => _ = watched.insert(start, len),
            Ok(Job::Hurry(Block { start, len })) => {
                watched.remove(&start);
                begun.insert(start);
                moving.insert(start, pages::huge(start, len));
            }
            Ok(Job::Forget(Block { start, .. })) => {
                _ = (watched.remove(&start), moving.remove(&start), begun.remove(&start))
            }
            Err(RecvTimeoutError::Timeout) => match moving.first_entry() {
                Some(mut block) => match block.get_mut().next() {
                    Some(page) => {
                        let start = Instant::now();
                        pages::collapse(page);
                        rest = LONGEST_REST.min(start.elapsed() * REST_PER_MOVE);
                    }
                    None => _ = block.remove(),
                },
                None => {
                    watched.retain(|&start, &mut len| {
                        let is_in_use = pages::is_in_use(start, len);
                        moving.extend(is_in_use.then(|| (start, pages::huge(start, len))));
                        begun.extend(is_in_use.then_some(start));
                        !is_in_use
                    });
                    next_look = Instant::now() + LOOK_EVERY;
                }
            },
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Frees a value: at once if it is small, else in the background.
pub fn free_without_stall(value: impl Bulky) {
    let bytes = value.bytes();
    value.blocks().filter_map(Block::of).for_each(|block| _ = JOBS.send(Job::Forget(block)));
    let free = move || {
        for Block { start, len } in value.blocks().filter_map(Block::of) {
            // SAFETY: the block is borrowed from a value that is about to go, and holds cells of
            // numbers, which may become zero behind a shared reference.
            unsafe { pages::discard(start, len) };
        }
    };
    if bytes < SLOW_TO_FREE_BYTES {
        return free();
    }
    BEING_FREED.fetch_add(bytes, Relaxed);
    if JOBS.send(Job::Free(bytes, Box::new(free))).is_err() {
        BEING_FREED.fetch_sub(bytes, Relaxed);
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
        drop(JOBS.send(Job::Free(0, Box::new(|| drop(last)))));
        let _ = done.recv();
    }
}

/// Has a block moved to huge pages once it is in use, until [`free_without_stall`] frees it.
pub fn watch(block: Block) {
    let _ = JOBS.send(Job::Watch(block));
}

/// Has a block's pages made ready before the writes come, which spares the server their faults.
pub fn expect_writes(block: Block) {
    let _ = JOBS.send(Job::Hurry(block));
}
