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

    /// Starts fetching the lines of some of the item's probes.
    #[inline]
    pub fn prefetch(&self, hash: Hash, probes: Range<u8>) {
        (probes.start..probes.end.min(self.probes)).for_each(|probe| _ = self.fetch(hash, probe));
    }

    /// The line of one of the item's probes, which it starts to fetch.
    #[inline(always)]
    pub fn fetch(&self, hash: Hash, probe: u8) -> &Line {
        let line = self.storage.get(self.lines, hash.line(self.number, probe, self.lines));
        prefetch(line);
        line
    }

    /// Those of the `candidates` that the layer may contain. `lines` comes with the line of each
    /// one's first probe.
    #[inline]
    pub fn may_contain<'a, const N: usize>(
        &'a self,
        hashes: &[Hash; N],
        lines: &mut [&'a Line; N],
        candidates: Members,
    ) -> Members {
        with_bits!(self.sift::<N>(hashes, lines, candidates))
    }

    /// One round a probe. An absent item nearly always drops out in the first, and so costs one
    /// line; the others' next lines arrive while the round goes on.
    fn sift<'a, const N: usize, const BITS: u8>(
        &'a self,
        hashes: &[Hash; N],
        lines: &mut [&'a Line; N],
        mut candidates: Members,
    ) -> Members {
        for probe in 0..self.probes {
            candidates = candidates.passing(|place| {
                let (hash, line) = (hashes[place % N], &mut lines[place % N]);
                let passes = all_set(line, hash.positions(self.number, probe, BITS));
                if probe + 1 < self.probes && passes {
                    *line = self.fetch(hash, probe + 1);
                }
                passes
            });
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
