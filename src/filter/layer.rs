//! One fixed-size blocked Bloom filter: the probing under every command.

use super::batch::Members;
use super::hash::{Hash, MAX_BITS_PER_LINE};
use super::lines::{Line, Lines, prefetch};
use super::sizing::Shape;
use bitvec::{order::Lsb0, view::BitView};
use std::ops::Range;

/// Calls a method whose last generic argument is the layer's bits per line, so that the loops over
/// them unroll.
macro_rules! with_bits {
    ($layer:ident.$method:ident $(::<$generic:ident>)? ($($argument:expr),*)) => {
        match $layer.bits {
            1 => $layer.$method::<$($generic,)? 1>($($argument),*),
            2 => $layer.$method::<$($generic,)? 2>($($argument),*),
            3 => $layer.$method::<$($generic,)? 3>($($argument),*),
            4 => $layer.$method::<$($generic,)? 4>($($argument),*),
            5 => $layer.$method::<$($generic,)? 5>($($argument),*),
            6 => $layer.$method::<$($generic,)? 6>($($argument),*),
            _ => $layer.$method::<$($generic,)? MAX_BITS_PER_LINE>($($argument),*),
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

    #[inline]
    fn line(&self, hash: Hash, probe: u8) -> &Line {
        self.storage.get(self.lines, hash.line(self.number, probe, self.lines))
    }

    /// Starts fetching the lines of some of the item's probes.
    #[inline]
    pub fn prefetch(&self, hash: Hash, probes: Range<u8>) {
        (probes.start..probes.end.min(self.probes))
            .for_each(|probe| prefetch(self.line(hash, probe)));
    }

    /// Those of the `candidates` that the layer may contain.
    #[inline]
    pub fn may_contain<const N: usize>(&self, hashes: &[Hash; N], candidates: Members) -> Members {
        with_bits!(self.sift::<N>(hashes, candidates))
    }

    /// One round a probe: fetch every candidate's line, then test them. An absent item nearly
    /// always drops out in the first round, and so costs one line.
    fn sift<const N: usize, const BITS: u8>(
        &self,
        hashes: &[Hash; N],
        mut candidates: Members,
    ) -> Members {
        let mut lines = [&[0; 8]; N];
        for probe in 0..self.probes {
            for place in candidates.map(|place| place % N) {
                lines[place] = self.line(hashes[place], probe);
                prefetch(lines[place]);
            }
            candidates = candidates.passing(|place| {
                all_set(lines[place % N], hashes[place % N].positions(self.number, probe, BITS))
            });
            if candidates.is_empty() {
                break;
            }
        }
        candidates
    }

    /// Sets the item's bits, and says whether any was clear.
    #[inline]
    pub fn insert(&mut self, hash: Hash) -> bool {
        let is_new = with_bits!(self.set_bits(hash));
        self.items = self.items.saturating_add(is_new.into());
        is_new
    }

    #[inline(always)]
    fn set_bits<const BITS: u8>(&mut self, hash: Hash) -> bool {
        let mut were_set = true;
        for probe in 0..self.probes {
            let line = self.storage.get_mut(self.lines, hash.line(self.number, probe, self.lines));
            for position in hash.positions(self.number, probe, BITS) {
                were_set &= line.view_bits_mut::<Lsb0>().replace(position, true);
            }
        }
        !were_set
    }

    /// Some of the lines from `index` on, for the stored format.
    pub fn run(&self, index: u32) -> &[Line] {
        self.storage.run(self.lines, index)
    }

    pub fn run_mut(&mut self, index: u32) -> &mut [Line] {
        self.storage.run_mut(self.lines, index)
    }
}

/// Does not stop at a clear bit: that branch is a coin toss, and costs more than the other bits.
#[inline(always)]
fn all_set(line: &Line, positions: impl Iterator<Item = usize>) -> bool {
    positions.fold(true, |all, position| all & line.view_bits::<Lsb0>()[position])
}
