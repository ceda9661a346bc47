//! One fixed-size blocked Bloom filter: the probing under every command.

use super::cpu::{Cpu, prefetched};
use super::hash::Hash;
use super::lines::{Line, Lines, View};
use super::sizing::Shape;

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

    #[inline]
    pub fn shape(&self) -> Shape {
        Shape { capacity: self.capacity, lines: self.lines, probes: self.probes, bits: self.bits }
    }

    pub fn is_full(&self) -> bool {
        self.items >= self.capacity
    }

    pub fn bytes(&self) -> u64 {
        size_of::<Self>() as u64 + self.storage.bytes(self.lines)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &[Line]> {
        self.storage.blocks()
    }

    #[inline(always)]
    pub fn probe(&self, number: u8) -> Probe<'_> {
        let lines = self.storage.view(self.lines);
        Probe { lines, layer: self.number, number, bits: self.bits }
    }

    #[inline(always)]
    pub fn first_probes<const COUNT: usize>(&self) -> [Probe<'_>; COUNT] {
        std::array::from_fn(|number| self.probe(number as u8))
    }

    #[inline(always)]
    fn probes(&self) -> impl Iterator<Item = Probe<'_>> {
        (0..self.probes).map(|number| self.probe(number))
    }

    /// Starts to fetch all of an item's lines.
    #[inline(always)]
    pub fn fetch(&self, hash: Hash) {
        for probe in self.probes() {
            probe.fetch(hash);
        }
    }

    #[inline(always)]
    pub fn may_contain(&self, cpu: impl Cpu, hash: Hash) -> bool {
        for probe in self.probes() {
            if !probe.passes(cpu, probe.fetch(hash), hash) {
                return false;
            }
        }
        true
    }

    /// Sets an item's bits, and says whether one was clear. The caller counts it.
    #[inline(always)]
    pub fn insert(&self, cpu: impl Cpu, hash: Hash) -> bool {
        let mut is_new = false;
        for probe in self.probes() {
            is_new = probe.set(cpu, probe.fetch(hash), hash, is_new);
        }
        is_new
    }

    /// Some of the lines from `index` on, for the stored format.
    pub fn run(&self, index: u32) -> &[Line] {
        self.storage.view(self.lines).run(index)
    }

    /// The same, allocated if they were not.
    pub fn run_mut(&mut self, index: u32) -> &[Line] {
        self.storage.run_mut(self.lines, index)
    }
}

/// One of a layer's probes: a line for each item, and a few bits in it. It is a copy of all that
/// it needs, which a loop over items can keep in registers.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    lines: View<'a>,
    layer: u8,
    number: u8,
    bits: u8,
}

impl<'a> Probe<'a> {
    #[inline(always)]
    pub fn with_bits(self, bits: u8) -> Self {
        Self { bits, ..self }
    }

    /// The item's line, which it starts to fetch.
    #[inline(always)]
    pub fn fetch(self, hash: Hash) -> &'a Line {
        prefetched(self.lines.get(hash.line(self.layer, self.number, self.lines.len)))
    }

    #[inline(always)]
    pub fn passes(self, cpu: impl Cpu, line: &Line, hash: Hash) -> bool {
        cpu.has_all(line, hash.bits(self.layer, self.number, self.bits))
    }

    /// Sets the item's bits in its line. Says whether the item is new, given what its earlier
    /// probes said. A known item writes nothing, and so copies no page during a fork.
    #[inline(always)]
    pub fn set(self, cpu: impl Cpu, line: &Line, hash: Hash, is_new: bool) -> bool {
        let bits = hash.bits(self.layer, self.number, self.bits);
        let is_new = is_new || !cpu.has_all(line, bits);
        if is_new {
            bits.positions().for_each(|position| {
                line[position / 64].update(|word| word | 1 << (position % 64))
            });
        }
        is_new
    }
}
