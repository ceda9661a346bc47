//! The answers to the core's questions.

use crate::clock::CLOCK;
use crate::memory;
use crate::sys::{self, Lock};
use cacheguard_core::engine::{FilterKey, Host};
use cacheguard_core::filter::Origin;
use cacheguard_core::guard::Surroundings;

pub struct Server<'a> {
    pub lock: &'a Lock,
    /// A slot is arriving from another node, which is a replay although no flag says so.
    pub is_import: bool,
}

impl<'a> Server<'a> {
    #[inline(always)]
    pub fn new(lock: &'a Lock) -> Self {
        Self { lock, is_import: false }
    }
}

impl Surroundings for Server<'_> {
    fn now_ms(&self) -> u64 {
        CLOCK.now_ms()
    }

    fn unix_ms(&self) -> u64 {
        sys::unix_ms()
    }

    fn memory_is_full(&self) -> bool {
        memory::is_full(self.lock)
    }

    fn db(&self) -> i32 {
        self.lock.db()
    }
}

impl Host for Server<'_> {
    fn origin(&self) -> Origin {
        if self.is_import || self.lock.is_replay() { Origin::Replay } else { Origin::Client }
    }

    fn is_loading(&self) -> bool {
        self.lock.is_loading()
    }

    fn random(&self) -> u64 {
        sys::random()
    }

    fn started_at_unix_ms(&self) -> u64 {
        CLOCK.started_at_unix_ms()
    }

    fn refuses_values(&self) -> bool {
        self.lock.used_memory_ratio() >= 1.0 && self.lock.is_full_and_does_not_evict()
    }

    fn fits(&self, bytes: u64, replaced_bytes: u64) -> bool {
        memory::filter_fits(self.lock, bytes, replaced_bytes)
    }

    fn can_allocate(&self, bytes: u64) -> bool {
        sys::system_can_map(bytes)
    }

    fn key_bytes(&self) -> u64 {
        KEY_BYTES
    }

    fn may_block(&self) -> bool {
        self.lock.may_block() && memory::has_room_to_park(self.lock)
    }
}

/// What the server points to for a filter: the core's value, and two words of ours.
pub const KEY_BYTES: u64 = size_of::<FilterKey>() as u64 + 16;
