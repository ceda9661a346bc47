//! What the server's memory has room for.

use crate::clock::CLOCK;
use crate::sys::{Lock, background, commands};
use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Above this share of `maxmemory`, whether the server can evict decides whether a key will last.
const NEARLY_FULL: f32 = 0.99;
/// With less than this left and nothing to evict, a placeholder would not outlast its load.
const MIN_FREE_BYTES: f32 = 65_536.0;
/// So many keys are not evicted in the time for which the answer is then kept.
const MANY_KEYS: u64 = 1000;
const MANY_KEYS_LAST_MS: u64 = 100;
/// What the server spends on a parked caller's connection.
const PARKED_CALLER_BYTES: u64 = 35_000;
const PARKED_CALLERS_PERCENT: u64 = 5;
const MAXMEMORY_LASTS_MS: u64 = 100;

static FILTER_BYTES: AtomicU64 = AtomicU64::new(0);

#[inline]
pub fn recount_filters(before_bytes: u64, after_bytes: u64) {
    FILTER_BYTES.fetch_add(after_bytes.wrapping_sub(before_bytes), Relaxed);
}

pub fn filter_bytes() -> u64 {
    FILTER_BYTES.load(Relaxed)
}

/// A figure from INFO, which is too slow to ask for in every command.
struct Sample {
    value: AtomicU64,
    until_ms: AtomicU64,
}

impl Sample {
    const fn new() -> Self {
        Self { value: AtomicU64::new(0), until_ms: AtomicU64::new(0) }
    }

    /// `take` gives a new value, and for how long it holds.
    fn get(&self, take: impl FnOnce() -> (u64, u64)) -> u64 {
        let now_ms = CLOCK.now_ms();
        if now_ms >= self.until_ms.load(Relaxed) {
            let (value, lasts_ms) = take();
            self.value.store(value, Relaxed);
            self.until_ms.store(now_ms + lasts_ms, Relaxed);
        }
        self.value.load(Relaxed)
    }
}

static MAX_BYTES: Sample = Sample::new();

fn max_bytes(lock: &Lock) -> u64 {
    let read = || lock.info(c"memory").field(c"maxmemory")?.parse().ok();
    MAX_BYTES.get(|| (read().unwrap_or(0), MAXMEMORY_LASTS_MS))
}

pub fn forget_max_bytes() {
    MAX_BYTES.until_ms.store(0, Relaxed);
}

/// Whether `bytes` more of filters fit under `maxmemory`, in place of `replaced_bytes`.
pub fn filter_fits(lock: &Lock, bytes: u64, replaced_bytes: u64) -> bool {
    let being_freed = background::bytes_being_freed();
    if lock.used_memory_ratio() == 0.0 {
        return true;
    }
    let max_bytes = max_bytes(lock);
    // A healthy evicting cache is always full, and makes room by itself.
    if lock.evicts() {
        return filter_bytes() + bytes <= max_bytes / 2 + replaced_bytes;
    }
    let used_bytes = || (max_bytes as f64 * f64::from(lock.used_memory_ratio())) as u64;
    let fits = |used_bytes: u64| used_bytes + bytes <= max_bytes + replaced_bytes;
    let used_now = used_bytes();
    match (fits(used_now), fits(used_now.saturating_sub(being_freed))) {
        // The answer hangs on how far the frees have come, which only their end tells.
        (false, true) => {
            background::wait_for_frees();
            fits(used_bytes())
        }
        (fits_now, _) => fits_now,
    }
}

/// Whether a new key would be refused, or evicted at once so that every reader would load. How far
/// a server is over its limit says nothing: a healthy one is far over just after a build begins.
#[inline]
pub fn is_full(lock: &Lock) -> bool {
    let ratio = lock.used_memory_ratio();
    ratio >= NEARLY_FULL && cannot_make_room(lock, ratio)
}

fn cannot_make_room(lock: &Lock, ratio: f32) -> bool {
    static EVICTABLE: Sample = Sample::new();
    if !lock.evicts() {
        return lock.is_full_and_does_not_evict();
    }
    let count = || {
        let keys = evictable_keys(lock);
        (keys, if keys >= MANY_KEYS { MANY_KEYS_LAST_MS } else { 0 })
    };
    EVICTABLE.get(count) == 0 && (1.0 - ratio) * (max_bytes(lock) as f32) < MIN_FREE_BYTES
}

fn evictable_keys(lock: &Lock) -> u64 {
    let (memory, keyspace) = (lock.info(c"memory"), lock.info(c"keyspace"));
    let is_volatile =
        memory.field(c"maxmemory_policy").is_some_and(|it| it.starts_with("volatile"));
    let count = |db: i32| -> Option<u64> {
        let counts = keyspace.field(&CString::new(format!("db{db}")).ok()?)?;
        let name = if is_volatile { "expires=" } else { "keys=" };
        counts.split(',').find_map(|count| count.strip_prefix(name))?.parse().ok()
    };
    // The fields cannot be listed, so these are the default databases and the selected one.
    (0..16).chain(Some(lock.db()).filter(|&db| db >= 16)).filter_map(count).sum()
}

pub fn has_room_to_park(lock: &Lock) -> bool {
    lock.used_memory_ratio() == 0.0
        || (commands::parked() + 1) * PARKED_CALLER_BYTES * 100
            <= max_bytes(lock) * PARKED_CALLERS_PERCENT
}
