//! One fixed-size blocked Bloom filter: the probing under every command.

use super::hash::Hash;
use super::lines::{Line, Lines, prefetch};
use super::sizing::Shape;
use bitvec::{order::Lsb0, view::BitView};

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

    /// Starts fetching the item's first `probes` lines, at most.
    #[inline]
    pub fn prefetch(&self, hash: Hash, probes: u8) {
        (0..self.probes.min(probes)).for_each(|probe| prefetch(self.line(hash, probe)));
    }

    #[inline]
    pub fn may_contain(&self, hash: Hash) -> bool {
        (0..self.probes).all(|probe| {
            all_set(self.line(hash, probe), hash.positions(self.number, probe, self.bits))
        })
    }

    /// Sets the item's bits, and says whether any was clear. A line that has them is not written,
    /// so that adding a known item copies no page during a fork.
    #[inline]
    pub fn insert(&mut self, hash: Hash) -> bool {
        let mut is_new = false;
        for probe in 0..self.probes {
            let line = self.storage.get_mut(self.lines, hash.line(self.number, probe, self.lines));
            let positions = hash.positions(self.number, probe, self.bits);
            if is_new || !all_set(line, positions.clone()) {
                positions.for_each(|position| line.view_bits_mut::<Lsb0>().set(position, true));
                is_new = true;
            }
        }
        self.items = self.items.saturating_add(is_new.into());
        is_new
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
#[inline]
fn all_set(line: &Line, positions: impl Iterator<Item = usize>) -> bool {
    positions.fold(true, |all, position| all & line.view_bits::<Lsb0>()[position])
}
