//! One fixed-size blocked Bloom filter: the probing under every command.

use super::cpu::{AnyCpu, Cpu, prefetched};
use super::deferred::{self, Deferred};
use super::hash::{Bits, Hash};
use super::lines::{Line, Lines, View};
use super::sizing::Shape;
use std::borrow::Cow;

/// The fields of [`Shape`] are spread out here so that `number` fits in its padding.
#[derive(Clone)]
pub struct Layer {
    storage: Lines,
    deferred: Option<Box<Deferred>>,
    pub items: u64,
    capacity: u64,
    lines: u32,
    probes: u8,
    bits: u8,
    /// Its place in the generation, which makes its probes independent of other layers'.
    number: u8,
}

impl Layer {
    pub fn new(number: u8, shape: Shape) -> Self {
        let is_large = shape.lines > deferred::MIN_LINES;
        let deferred = is_large.then(|| Box::new(Deferred::new(shape.lines, shape.bits)));
        Self { storage: Lines::zeroed(shape.lines), deferred, ..Self::unallocated(number, shape) }
    }

    /// A layer whose lines will all be written, through [`Layer::run_mut`].
    pub fn unallocated(number: u8, Shape { capacity, lines, probes, bits }: Shape) -> Self {
        let storage = Lines::unallocated(lines);
        Self { storage, deferred: None, items: 0, capacity, lines, probes, bits, number }
    }

    /// Whether some of its bits may not be in its lines yet. If so, it must not be probed but by
    /// [`Layer::may_contain`] and [`Layer::insert_deferred`].
    #[inline(always)]
    pub fn defers(&self) -> bool {
        self.deferred.is_some()
    }

    pub fn stop_deferring(&mut self) {
        if let Some(mut deferred) = self.deferred.take() {
            while !deferred.is_over() {
                deferred.use_next_region(self.storage.view(self.lines));
            }
        }
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        Shape { capacity: self.capacity, lines: self.lines, probes: self.probes, bits: self.bits }
    }

    pub fn is_full(&self) -> bool {
        self.items >= self.capacity
    }

    pub fn bytes(&self) -> u64 {
        size_of::<Self>() as u64
            + self.storage.bytes(self.lines)
            + self.deferred.as_deref().map_or(0, Deferred::bytes)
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
        if let Some(deferred) = &self.deferred {
            return self.fetch_deferred(deferred, hash);
        }
        for probe in self.probes() {
            probe.fetch(hash);
        }
    }

    #[inline(never)]
    fn fetch_deferred(&self, deferred: &Deferred, hash: Hash) {
        self.probes().for_each(|probe| deferred.fetch(probe.lines, probe.index(hash)));
    }

    #[inline(always)]
    pub fn may_contain(&self, cpu: impl Cpu, hash: Hash) -> bool {
        if let Some(deferred) = &self.deferred {
            return self.may_contain_deferred(deferred, hash);
        }
        for probe in self.probes() {
            if !probe.passes(cpu, probe.fetch(hash), hash) {
                return false;
            }
        }
        true
    }

    #[inline(never)]
    fn may_contain_deferred(&self, deferred: &Deferred, hash: Hash) -> bool {
        let line = |probe: Probe| deferred.read(probe.lines, probe.index(hash));
        self.probes().all(|probe| probe.passes(AnyCpu, &line(probe), hash))
    }

    /// [`Layer::insert`] for a layer that defers.
    #[inline(never)]
    pub fn insert_deferred(&mut self, hash: Hash) -> bool {
        let mut deferred = self.deferred.take().expect("the layer defers");
        let is_new = !self.may_contain_deferred(&deferred, hash);
        for probe in self.probes().filter(|_| is_new) {
            deferred.write(probe.lines, probe.index(hash), probe.bits(hash));
        }
        self.deferred = Some(deferred).filter(|deferred| !deferred.is_over());
        is_new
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

    /// The lines from `index` to the end of their segment, as they lie in memory.
    pub fn run(&self, index: u32) -> &[Line] {
        self.storage.view(self.lines).run(index)
    }

    /// At most `len` of those, with every bit that has been set.
    pub fn read(&self, index: u32, len: usize) -> Cow<'_, [Line]> {
        let run = self.run(index);
        let mut lines = Cow::Borrowed(&run[..run.len().min(len)]);
        if let Some(deferred) = &self.deferred {
            deferred.complete(index, lines.to_mut());
        }
        lines
    }

    /// Like [`Layer::run`], but allocated if they were not.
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

    #[inline(always)]
    fn index(self, hash: Hash) -> u32 {
        hash.line(self.layer, self.number, self.lines.len)
    }

    #[inline(always)]
    fn bits(self, hash: Hash) -> Bits {
        hash.bits(self.layer, self.number, self.bits)
    }

    /// The item's line, which it starts to fetch.
    #[inline(always)]
    pub fn fetch(self, hash: Hash) -> &'a Line {
        prefetched(self.lines.get(self.index(hash)))
    }

    #[inline(always)]
    pub fn passes(self, cpu: impl Cpu, line: &Line, hash: Hash) -> bool {
        cpu.has_all(line, self.bits(hash))
    }

    /// Sets the item's bits in its line. Says whether the item is new, given what its earlier
    /// probes said. A known item writes nothing, and so copies no page during a fork.
    #[inline(always)]
    pub fn set(self, cpu: impl Cpu, line: &Line, hash: Hash, is_new: bool) -> bool {
        let bits = self.bits(hash);
        let is_new = is_new || !cpu.has_all(line, bits);
        if is_new {
            bits.set(line);
        }
        is_new
    }
}
