//! The items that were blocked a moment ago. A hidden row is asked for again and again, and a
//! flood's random ids are not.
//!
//! An item has one slot, by its hash under its filter's seed. A newcomer takes the slot of an item
//! that was seen once, and seldom that of one seen more often.

const SLOTS: usize = 4096;
const COUNT_MASK: u32 = 3;
const FORGET_EVERY_MS: u64 = 60_000;

pub struct Blocked {
    /// Thirty bits of an item's hash, and two of its count.
    slots: Box<[u32; SLOTS]>,
    forgot_ms: u64,
}

impl Default for Blocked {
    fn default() -> Self {
        Self { slots: Box::new([0; SLOTS]), forgot_ms: 0 }
    }
}

impl Blocked {
    /// Notes a block, and gives how many the item has had, up to three.
    #[inline(always)]
    pub fn note(&mut self, hash: u64) -> u32 {
        let (slot, name) =
            (&mut self.slots[hash as usize % SLOTS], (hash >> 32) as u32 & !COUNT_MASK);
        if *slot & !COUNT_MASK == name {
            *slot += u32::from(*slot & COUNT_MASK < COUNT_MASK);
            return *slot & COUNT_MASK;
        }
        if *slot & COUNT_MASK < 2 || (hash >> 16).is_multiple_of(64) {
            *slot = name | 1;
        }
        1
    }

    pub fn forget(&mut self, hash: u64) {
        self.slots[hash as usize % SLOTS] = 0;
    }

    pub fn tidy(&mut self, now_ms: u64) {
        if now_ms >= self.forgot_ms + FORGET_EVERY_MS {
            self.slots.fill(0);
            self.forgot_ms = now_ms;
        }
    }
}
