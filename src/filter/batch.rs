//! Items hashed together, so that their cache misses overlap.

use super::hash::Hash;

/// The largest batch, which is what a [`Members`] can name.
pub const MAX_BATCH: usize = u64::BITS as usize;

/// Some of a batch's items, by their places in it. Iterating takes them out in order.
#[derive(Clone, Copy, Default)]
pub struct Members(u64);

impl Members {
    #[inline]
    pub fn first(count: usize) -> Self {
        Self(u64::MAX.unbounded_shr((MAX_BATCH - count) as u32))
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn has(self, place: usize) -> bool {
        self.0 >> place & 1 == 1
    }

    #[inline]
    pub fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    /// Those that pass a test, found without a branch on its result.
    #[inline(always)]
    pub fn passing(self, mut test: impl FnMut(usize) -> bool) -> Self {
        Self(self.fold(0, |passed, place| passed | u64::from(test(place)) << place))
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

/// Hashes the next items into `hashes`, and says which places they took, if any.
#[inline(always)]
pub fn fill<'a>(
    hashes: &mut [Hash],
    items: impl Iterator<Item = &'a [u8]>,
    seed: u64,
) -> Option<Members> {
    let count =
        hashes.iter_mut().zip(items).map(|(hash, item)| *hash = Hash::of(item, seed)).count();
    (count > 0).then(|| Members::first(count))
}
