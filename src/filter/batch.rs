//! Items handled together, so that their cache misses overlap.
//!
//! Each step runs over the whole batch in a tight loop. A prefetch that misses the TLB holds up the
//! instructions behind it, so misses overlap only when few instructions lie between them.

use super::hash::Hash;

/// As many as a [`Members`] can name.
pub const MAX_BATCH: usize = u64::BITS as usize;

/// Some of a batch's items, by their places in it. Iterating takes them out in order.
#[derive(Clone, Copy, Default)]
pub struct Members(u64);

impl Members {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn has(self, place: usize) -> bool {
        self.0 >> place & 1 == 1
    }

    /// Adds a place if `wanted`, without a branch.
    #[inline]
    pub fn include(&mut self, place: usize, wanted: bool) {
        self.0 |= u64::from(wanted) << place;
    }

    #[inline]
    pub fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    /// Those that come before all of the `others`.
    #[inline]
    pub fn before(self, others: Self) -> Self {
        Self(self.0 & !others.0 & others.0.wrapping_sub(1))
    }

    #[inline(always)]
    pub fn passing(self, mut test: impl FnMut(usize) -> bool) -> Self {
        let mut passed = Self::default();
        self.for_each(|place| passed.include(place, test(place)));
        passed
    }
}

impl Iterator for Members {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let place = std::num::NonZeroU64::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(place as usize)
    }
}

/// The hashes of up to `N` items. One item alone is a batch too, in which the loops fold away.
pub struct Batch<const N: usize>([Hash; N]);

impl<const N: usize> Batch<N> {
    #[inline(always)]
    pub fn new() -> Self {
        Self([Hash::default(); N])
    }

    /// Hashes the next items, and says which places they took. `None` is the end.
    #[inline(always)]
    pub fn fill<'a>(
        &mut self,
        items: &mut impl Iterator<Item = &'a [u8]>,
        seed: u64,
    ) -> Option<Members> {
        let mut count = 0;
        while count < N
            && let Some(item) = items.next()
        {
            self.0[count] = Hash::of(item, seed);
            count += 1;
        }
        (count > 0).then(|| Members(u64::MAX >> (MAX_BATCH - count)))
    }

    #[inline(always)]
    pub fn hash(&self, place: usize) -> Hash {
        self.0[place % N]
    }
}
