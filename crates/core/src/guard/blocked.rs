//! The items that were blocked a moment ago. A hidden row is asked for again and again, and a
//! flood's random ids are not.
//!
//! An item has one slot, by its hash under its filter's seed. A newcomer takes the slot of an item
//! that was seen once, and seldom that of one seen more often.

const SLOTS: usize = 4096;
const COUNT_MASK: u32 = 3;
const FORGET_EVERY_MS: u64 = 60_000;

pub struct Blocked {
    /// Thirty bits of an item's hash, and two of its count. A count of zero marks an audited item.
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
        let (slot, name) = self.slot(hash);
        if *slot & !COUNT_MASK == name {
            *slot += u32::from((1..COUNT_MASK).contains(&(*slot & COUNT_MASK)));
            return (*slot & COUNT_MASK).max(1);
        }
        if *slot & COUNT_MASK < 2 || (hash >> 16).is_multiple_of(64) {
            *slot = name | 1;
        }
        1
    }

    /// Its blocks count no more for now, so that one hot invented id cannot use up the rechecks.
    pub fn note_audit(&mut self, hash: u64) {
        let (slot, name) = self.slot(hash);
        *slot = name;
    }

    #[inline(always)]
    fn slot(&mut self, hash: u64) -> (&mut u32, u32) {
        (&mut self.slots[hash as usize % SLOTS], (hash >> 32) as u32 & !COUNT_MASK)
    }

    pub fn tidy(&mut self, now_ms: u64) {
        if now_ms >= self.forgot_ms + FORGET_EVERY_MS {
            self.slots.fill(0);
            self.forgot_ms = now_ms;
        }
    }
}
