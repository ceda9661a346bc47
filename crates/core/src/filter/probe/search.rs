//! Looks for items in a chain of layers, fetching a line only once it is needed.
//!
//! An absent item nearly always fails a layer's first probe, and so costs one line a layer. A
//! present one is most likely in the newest layer. Items go through the probes in groups, and the
//! groups take turns, so that one's lines are on their way while the others' are tested.

use crate::filter::cpu::Cpu;
use crate::filter::hash::{Hash, hash_next};
use crate::filter::layer::Layer;
use crate::filter::lines::Line;
use std::ops::ControlFlow;

/// A group's prefetches are one burst; `stream` says what limits it.
pub const GROUP: usize = 16;
/// The most groups that are on their way at once.
const WINDOW: usize = 4;
/// This many items cannot keep the memory busy.
const FEW: usize = 4;

/// Whether some layer may contain one item.
#[inline(always)]
pub fn one(cpu: impl Cpu, layers: &[Layer], hash: Hash) -> bool {
    prefetch(layers, hash);
    for layer in layers.iter().rev() {
        if layer.may_contain(cpu, hash) {
            return true;
        }
    }
    false
}

/// Fetches the lines that an item is likely to need, so that its own misses overlap.
#[inline(always)]
pub fn prefetch(layers: &[Layer], hash: Hash) {
    if let Some((newest, older)) = layers.split_last() {
        newest.fetch(hash);
        older.iter().for_each(|layer| _ = layer.probe(0).fetch(hash));
    }
}

/// Tells `finish` of the items in order, a group at a time, and which of them no layer has.
/// `start` hears of each group some time before.
///
/// `finish` may stop at a place in its group. The result is then the items from that one on that
/// have been read.
#[inline(always)]
pub fn many<'a>(
    cpu: impl Cpu,
    layers: &[Layer],
    items: &mut impl Iterator<Item = &'a [u8]>,
    seed: u64,
    mut start: impl FnMut(&[Hash]),
    mut finish: impl FnMut(&[Hash], Members) -> ControlFlow<usize>,
) -> ControlFlow<Vec<Hash>> {
    let unused = Line::default();
    let mut window = [Group::new(&unused); WINDOW];
    let (mut oldest, mut next, mut more) = (0, 0, true);
    while more || oldest < next {
        let newest = next;
        if more && next - oldest < WINDOW {
            let group = &mut window[next % WINDOW];
            group.len = hash_next(items, seed, &mut group.hashes);
            group.begin(layers);
            start(group.hashes());
            if next == 0 && group.len <= FEW {
                group.hashes().iter().for_each(|&hash| prefetch(layers, hash));
            }
            (next, more) = (next + 1, group.len == GROUP);
        }
        while oldest < newest && window[oldest % WINDOW].layers.is_empty() {
            let group = &window[oldest % WINDOW];
            if let ControlFlow::Break(place) = finish(group.hashes(), group.lacking) {
                let hashes = (oldest..next).flat_map(|turn| window[turn % WINDOW].hashes());
                return ControlFlow::Break(hashes.skip(place).copied().collect());
            }
            oldest += 1;
        }
        for turn in oldest..newest {
            window[turn % WINDOW].advance(cpu);
        }
    }
    ControlFlow::Continue(())
}

#[derive(Clone, Copy)]
struct Group<'a> {
    hashes: [Hash; GROUP],
    len: usize,
    /// Those that no layer so far has.
    lacking: Members,
    /// Those that are yet to be searched, the last of them first.
    layers: &'a [Layer],
    /// That layer's next probe, the items that have passed its earlier ones, and their lines.
    probe: u8,
    passing: Members,
    lines: [&'a Line; GROUP],
}

impl<'a> Group<'a> {
    #[inline(always)]
    fn new(unused: &'a Line) -> Self {
        let (hashes, lines, none) = ([Hash::default(); GROUP], [unused; GROUP], Members(0));
        Self { hashes, len: 0, lacking: none, layers: &[], probe: 0, passing: none, lines }
    }

    #[inline(always)]
    fn hashes(&self) -> &[Hash] {
        &self.hashes[..self.len]
    }

    #[inline(always)]
    fn begin(&mut self, layers: &'a [Layer]) {
        let all = Members((1 << self.len) - 1);
        (self.lacking, self.layers, self.probe, self.passing) = (all, layers, 0, all);
        self.fetch();
    }

    /// Tests the lines that were fetched, and fetches the next.
    #[inline(always)]
    fn advance(&mut self, cpu: impl Cpu) {
        let Some((layer, older)) = self.layers.split_last() else { return };
        let (probe, mut passed) = (layer.probe(self.probe), 0);
        self.passing.for_each(
            #[inline(always)]
            |place| {
                let passes = probe.passes(cpu, self.lines[place], self.hashes[place]);
                passed |= u32::from(passes) << place;
            },
        );
        (self.probe, self.passing) = (self.probe + 1, Members(passed));
        if passed == 0 || self.probe == layer.shape().probes {
            self.lacking.0 &= !passed;
            (self.probe, self.passing) = (0, self.lacking);
            self.layers = if self.lacking.0 == 0 { &[] } else { older };
        }
        self.fetch();
    }

    #[inline(always)]
    fn fetch(&mut self) {
        let Some(layer) = self.layers.last() else { return };
        let probe = layer.probe(self.probe);
        self.passing.for_each(
            #[inline(always)]
            |place| self.lines[place] = probe.fetch(self.hashes[place]),
        );
    }
}

/// Some of a group's items, by their places in it.
#[derive(Clone, Copy)]
pub struct Members(u32);

impl Members {
    #[inline(always)]
    pub fn has(self, place: usize) -> bool {
        self.0 >> place & 1 == 1
    }

    #[inline(always)]
    fn for_each(mut self, mut visit: impl FnMut(usize)) {
        if self.0 == (1 << GROUP) - 1 {
            for place in 0..GROUP {
                visit(place);
            }
            return;
        }
        while self.0 != 0 {
            visit(self.0.trailing_zeros() as usize % GROUP);
            self.0 &= self.0 - 1;
        }
    }
}
