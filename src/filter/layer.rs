//! One fixed-size blocked Bloom filter: the probing under every command.

use super::batch::{Batch, Members};
use super::hash::{Hash, MAX_BITS_PER_LINE};
use super::lines::{Line, Lines, Spot, prefetched};
use super::sizing::Shape;
use bitvec::{order::Lsb0, view::BitView};

/// An add keeps the places of this many of an item's lines, which is all of them down to 1e-5.
const KEPT_PROBES: u8 = 4;

/// Calls a method that is generic in the batch's size and the layer's bits per line, so that the
/// loops over the bits unroll.
macro_rules! with_bits {
    ($layer:ident.$method:ident $arguments:tt) => {
        match $layer.bits {
            1 => $layer.$method::<N, 1> $arguments,
            2 => $layer.$method::<N, 2> $arguments,
            3 => $layer.$method::<N, 3> $arguments,
            4 => $layer.$method::<N, 4> $arguments,
            5 => $layer.$method::<N, 5> $arguments,
            6 => $layer.$method::<N, 6> $arguments,
            _ => $layer.$method::<N, MAX_BITS_PER_LINE> $arguments,
        }
    };
}

/// The fields of [`Shape`] are spread out here so that `number` fits in its padding.
#[derive(Clone)]
pub struct Layer {
    storage: Lines,
    pub items: u64,
    capacity: u64,
    lines: u32,
    probes: u8,
    bits: u8,
    /// Its place in the generation, which makes its probes independent of other layers'.
    number: u8,
}

impl Layer {
    pub fn new(number: u8, shape: Shape, storage: Lines) -> Self {
        let Shape { capacity, lines, probes, bits } = shape;
        Self { storage, items: 0, capacity, lines, probes, bits, number }
    }

    pub fn shape(&self) -> Shape {
        Shape { capacity: self.capacity, lines: self.lines, probes: self.probes, bits: self.bits }
    }

    pub fn is_full(&self) -> bool {
        self.items >= self.capacity
    }

    pub fn bytes(&self) -> u64 {
        size_of::<Self>() as u64 + self.storage.bytes(self.lines)
    }

    #[inline(always)]
    fn spot(&self, hash: Hash, probe: u8) -> Spot {
        Spot::of(self.lines, hash.line(self.number, probe, self.lines))
    }

    /// The line of one of the item's probes, which it starts to fetch.
    #[inline(always)]
    pub fn fetch(&self, hash: Hash, probe: u8) -> &Line {
        prefetched(self.storage.get(self.spot(hash, probe)))
    }

    /// One probe. It does not stop at a clear bit: that branch is a coin toss, and costs more than
    /// the other bits.
    #[inline(always)]
    fn passes<const BITS: u8>(&self, line: &Line, hash: Hash, probe: u8) -> bool {
        let bits = line.view_bits::<Lsb0>();
        hash.positions(self.number, probe, BITS).fold(true, |all, position| all & bits[position])
    }

    /// Those of the `candidates` that the layer may contain.
    #[inline]
    pub fn may_contain<const N: usize>(&self, batch: &Batch<N>, candidates: Members) -> Members {
        with_bits!(self.sift(batch, candidates))
    }

    /// One round a probe. An absent item nearly always drops out in the first, and costs one line.
    fn sift<const N: usize, const BITS: u8>(
        &self,
        batch: &Batch<N>,
        mut candidates: Members,
    ) -> Members {
        let mut lines = [&[0; size_of::<Line>()]; N];
        for probe in 0..self.probes {
            candidates.for_each(|place| lines[place % N] = self.fetch(batch.hash(place), probe));
            candidates = candidates
                .passing(|place| self.passes::<BITS>(lines[place % N], batch.hash(place), probe));
            if candidates.is_empty() {
                break;
            }
        }
        candidates
    }

    /// Takes items out of `waiting` and sets their bits, strictly one after another, until the one
    /// that fills the layer. Those that had a bit clear join `new`.
    #[inline]
    pub fn insert<const N: usize>(
        &mut self,
        batch: &Batch<N>,
        waiting: &mut Members,
        new: &mut Members,
    ) {
        with_bits!(self.set_bits(batch, waiting, new));
    }

    fn set_bits<const N: usize, const BITS: u8>(
        &mut self,
        batch: &Batch<N>,
        waiting: &mut Members,
        new: &mut Members,
    ) {
        let mut spots = [[Spot::default(); N]; KEPT_PROBES as usize];
        for probe in 0..self.probes {
            for place in *waiting {
                let spot = self.spot(batch.hash(place), probe);
                prefetched(self.storage.get(spot));
                spots[usize::from(probe % KEPT_PROBES)][place % N] = spot;
            }
        }
        for place in waiting {
            let (hash, mut is_new) = (batch.hash(place), false);
            for probe in 0..self.probes {
                let spot = match probe + KEPT_PROBES < self.probes {
                    true => self.spot(hash, probe),
                    false => spots[usize::from(probe % KEPT_PROBES)][place % N],
                };
                // A known item writes nothing, and so copies no page during a fork.
                is_new = is_new || !self.passes::<BITS>(self.storage.get(spot), hash, probe);
                if is_new {
                    let line = self.storage.get_mut(spot);
                    for position in hash.positions(self.number, probe, BITS) {
                        line.view_bits_mut::<Lsb0>().set(position, true);
                    }
                }
            }
            new.include(place, is_new);
            self.items = self.items.saturating_add(is_new.into());
            if is_new && self.items == self.capacity {
                break;
            }
        }
    }

    /// Some of the lines from `index` on, for the stored format.
    pub fn run(&self, index: u32) -> &[Line] {
        self.storage.run(self.lines, index)
    }

    pub fn run_mut(&mut self, index: u32) -> &mut [Line] {
        self.storage.run_mut(self.lines, index)
    }
}
