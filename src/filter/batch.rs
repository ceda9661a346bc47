//! Items hashed together, so that their cache misses overlap.

use super::hash::Hash;
use super::layer::Layer;
use super::lines::Line;

/// The largest batch, which is what a [`Members`] can name.
pub const MAX_BATCH: usize = u64::BITS as usize;
/// A batch of this many keeps the memory busy by itself. In a smaller one, each item's own lines
/// are fetched together: all of the newest layer's, which holds the most, and the others' first.
const FULL_FLIGHT: usize = 8;
const NO_LINE: Line = [0; size_of::<Line>()];

/// Some of a batch's items, by their places in it. Iterating takes them out in order.
#[derive(Clone, Copy, Default)]
pub struct Members(u64);

impl Members {
    #[inline]
    fn first(count: usize) -> Self {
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

    /// Those that pass a test.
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

/// Up to `N` items on their way through the layers.
pub struct Batch<const N: usize> {
    pub hashes: [Hash; N],
    pub members: Members,
}

impl<const N: usize> Batch<N> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { hashes: [Hash::default(); N], members: Members::default() }
    }

    /// Takes the next items, and gives those of them that no layer has. `None` is the end.
    #[inline(always)]
    pub fn next<'a>(
        &mut self,
        items: &mut impl Iterator<Item = &'a [u8]>,
        seed: u64,
        layers: &[Layer],
    ) -> Option<Members> {
        let newest = layers.last()?;
        let mut lines = [&NO_LINE; N];
        let mut count = 0;
        while let Some(item) = (count < N).then(|| items.next()).flatten() {
            self.hashes[count] = Hash::of(item, seed);
            lines[count] = newest.fetch(self.hashes[count], 0);
            count += 1;
        }
        self.members = Members::first(count);
        if count < FULL_FLIGHT {
            for &hash in &self.hashes[..count] {
                newest.prefetch(hash, 1..u8::MAX);
                layers[..layers.len() - 1].iter().for_each(|layer| layer.prefetch(hash, 0..1));
            }
        }
        let lacking = Some(self.members).filter(|_| count > 0)?;
        let lacking = lacking.without(newest.may_contain(&self.hashes, &mut lines, lacking));
        Some(if layers.len() == 1 {
            lacking
        } else {
            self.lacking(&layers[..layers.len() - 1], lacking)
        })
    }

    /// Those of the `candidates` that none of the layers has.
    pub fn lacking(&self, layers: &[Layer], mut candidates: Members) -> Members {
        let mut lines = [&NO_LINE; N];
        for layer in layers.iter().rev() {
            if candidates.is_empty() {
                break;
            }
            candidates.for_each(|place| lines[place % N] = layer.fetch(self.hashes[place % N], 0));
            candidates =
                candidates.without(layer.may_contain(&self.hashes, &mut lines, candidates));
        }
        candidates
    }
}
