//! The one way to the bits of a chain of layers.
//!
//! One item fetches its lines at once. A batch overlaps its items' cache misses: by `stream` where
//! every item will need all its lines in one layer, and else by `search`. All give the same bits
//! and answers.

mod search;
mod stream;

use super::cpu::{Cpu, with_best_cpu};
use super::hash::Hash;
use super::layer::{Layer, Probe};
use super::lines::Line;
use std::ops::ControlFlow;

pub use search::{GROUP, prefetch};

/// A layer up to this size stays near the processor, so a line fetched in vain costs little.
const CACHED_BYTES: u64 = 1 << 20;
/// The bits in a line at 0.1%, 0.01% and most other rates below 1%.
const USUAL_BITS: u8 = 5;

/// Whether some layer may contain the item.
#[inline(always)]
pub fn contains(layers: &[Layer], hash: Hash) -> bool {
    match layers {
        [only] if is_usual(only) => with_best_cpu!(|cpu| {
            let [(one, line), (other, its_line)] = usual_probes(only, hash);
            one.passes(cpu, line, hash) && other.passes(cpu, its_line, hash)
        }),
        _ => with_best_cpu!(|cpu| search::one(cpu, layers, hash)),
    }
}

/// The shape of a first layer at 0.1%, for which one item's path has no loop.
#[inline(always)]
fn is_usual(layer: &Layer) -> bool {
    (layer.shape().probes, layer.shape().bits) == (2, USUAL_BITS) && !layer.defers()
}

#[inline(always)]
fn usual_probes(layer: &Layer, hash: Hash) -> [(Probe<'_>, &Line); 2] {
    let [one, other] = [layer.probe(0).with_bits(USUAL_BITS), layer.probe(1).with_bits(USUAL_BITS)];
    [(one, one.fetch(hash)), (other, other.fetch(hash))]
}

/// The same for each item, in order. What `each` does hides the wait for later items' lines.
#[inline(always)]
pub fn contains_each<'a>(
    layers: &[Layer],
    seed: u64,
    items: impl Iterator<Item = &'a [u8]>,
    each: impl FnMut(Hash, bool),
) {
    match layers {
        [older @ .., newest] if newest.defers() => {
            with_best_cpu!(|cpu| search_lookups(cpu, older, Some(newest), seed, items, each))
        }
        [only] if only.shape().probes == 1 => {
            with_best_cpu!(|cpu| stream_lookups::<1>(cpu, only, seed, items, each))
        }
        [only] if only.shape().probes == 2 && only.shape().bytes() <= CACHED_BYTES => {
            with_best_cpu!(|cpu| stream_lookups::<2>(cpu, only, seed, items, each))
        }
        _ => with_best_cpu!(|cpu| search_lookups(cpu, layers, None, seed, items, each)),
    }
}

#[inline(always)]
fn stream_lookups<'a, const PROBES: usize>(
    cpu: impl Cpu,
    layer: &Layer,
    seed: u64,
    mut items: impl Iterator<Item = &'a [u8]>,
    mut each: impl FnMut(Hash, bool),
) {
    let probes = layer.first_probes::<PROBES>();
    let _ = stream::run::<PROBES>(
        layer,
        &mut items,
        seed,
        #[inline(always)]
        |hashes, lines| {
            let mut found = [true; stream::GROUP];
            for ((found, &hash), &lines) in found.iter_mut().zip(hashes).zip(lines) {
                for (probe, line) in probes.iter().zip(lines) {
                    *found &= probe.passes(cpu, line, hash);
                }
            }
            for (place, &hash) in hashes.iter().enumerate() {
                each(hash, found[place]);
            }
            ControlFlow::Continue(())
        },
    );
}

#[inline(always)]
fn search_lookups<'a>(
    cpu: impl Cpu,
    layers: &[Layer],
    deferring: Option<&Layer>,
    seed: u64,
    mut items: impl Iterator<Item = &'a [u8]>,
    mut each: impl FnMut(Hash, bool),
) {
    let _ = search::many(
        cpu,
        layers,
        &mut items,
        seed,
        |_| {},
        #[inline(always)]
        |hashes, lacking| {
            for (place, &hash) in hashes.iter().enumerate() {
                each(
                    hash,
                    !lacking.has(place) || deferring.is_some_and(|it| it.may_contain(cpu, hash)),
                );
            }
            ControlFlow::Continue(())
        },
    );
}

/// Sets an item's bits in `open`, unless one of the `full` layers has it, and says whether it was
/// new. `None` is a new item with no layer to take it.
#[inline(always)]
pub fn insert(full: &[Layer], open: Option<&mut Layer>, hash: Hash) -> Option<bool> {
    if let ([], Some(only)) = (full, &open)
        && is_usual(only)
    {
        return Some(with_best_cpu!(|cpu| {
            let [(one, line), (other, its_line)] = usual_probes(only, hash);
            other.set(cpu, its_line, hash, one.set(cpu, line, hash, false))
        }));
    }
    with_best_cpu!(|cpu| {
        if let Some(open) = &open {
            open.fetch(hash);
        }
        match open {
            _ if search::one(cpu, full, hash) => Some(false),
            Some(open) if open.defers() => Some(open.insert_deferred(hash)),
            Some(open) => Some(open.insert(cpu, hash)),
            None => None,
        }
    })
}

/// A batch of inserts during which no layer comes or fills.
pub struct Inserts<Done> {
    seed: u64,
    /// How many more new items the open layer takes.
    pub room: u64,
    /// Hears of up to [`GROUP`] items at a time, in order, and whether each was new.
    done: Done,
}

impl<Done: FnMut(&[Hash], &[bool])> Inserts<Done> {
    pub fn new(seed: u64, room: u64, done: Done) -> Self {
        Self { seed, room, done }
    }

    /// Like [`insert`] for each item, while there is room. Breaks with the items that it has read
    /// and left. No layer may defer.
    #[inline(always)]
    pub fn run<'a>(
        &mut self,
        full: &[Layer],
        open: Option<&Layer>,
        items: &mut impl Iterator<Item = &'a [u8]>,
    ) -> ControlFlow<Vec<Hash>> {
        match open.filter(|_| full.is_empty()).map(|only| (only, only.shape().probes)) {
            Some((only, 1)) => with_best_cpu!(|cpu| self.stream::<1>(cpu, only, items)),
            Some((only, 2)) => with_best_cpu!(|cpu| self.stream::<2>(cpu, only, items)),
            Some((only, 3)) => with_best_cpu!(|cpu| self.stream::<3>(cpu, only, items)),
            Some((only, 4)) => with_best_cpu!(|cpu| self.stream::<4>(cpu, only, items)),
            _ => with_best_cpu!(|cpu| self.search(cpu, full, open, items)),
        }
    }

    /// With no full layer to search.
    #[inline(always)]
    fn stream<'a, const PROBES: usize>(
        &mut self,
        cpu: impl Cpu,
        layer: &Layer,
        items: &mut impl Iterator<Item = &'a [u8]>,
    ) -> ControlFlow<Vec<Hash>> {
        let probes = layer.first_probes::<PROBES>();
        stream::run::<PROBES>(
            layer,
            items,
            self.seed,
            #[inline(always)]
            |hashes, lines| match layer.shape().bits {
                // With the number known, the loop over the bits unrolls.
                USUAL_BITS => {
                    self.set(cpu, probes.map(|probe| probe.with_bits(USUAL_BITS)), hashes, lines)
                }
                _ => self.set(cpu, probes, hashes, lines),
            },
        )
    }

    #[inline(always)]
    fn set<const PROBES: usize>(
        &mut self,
        cpu: impl Cpu,
        probes: [Probe; PROBES],
        hashes: &[Hash],
        lines: &[[&Line; PROBES]],
    ) -> ControlFlow<usize> {
        self.group(
            hashes,
            #[inline(always)]
            |place, has_room| {
                if !has_room {
                    return None;
                }
                let mut is_new = false;
                for (probe, line) in probes.iter().zip(lines[place]) {
                    is_new = probe.set(cpu, line, hashes[place], is_new);
                }
                Some(is_new)
            },
        )
    }

    #[inline(always)]
    fn search<'a>(
        &mut self,
        cpu: impl Cpu,
        full: &[Layer],
        open: Option<&Layer>,
        items: &mut impl Iterator<Item = &'a [u8]>,
    ) -> ControlFlow<Vec<Hash>> {
        search::many(
            cpu,
            full,
            items,
            self.seed,
            #[inline(always)]
            |hashes| {
                if let Some(layer) = open {
                    hashes.iter().for_each(|&hash| layer.fetch(hash));
                }
            },
            #[inline(always)]
            |hashes, lacking| {
                self.group(
                    hashes,
                    #[inline(always)]
                    |place, has_room| match open {
                        _ if !lacking.has(place) => Some(false),
                        Some(layer) if has_room => Some(layer.insert(cpu, hashes[place])),
                        _ => None,
                    },
                )
            },
        )
    }

    /// Inserts a group's items in order. `insert` gets an item's place and whether there is room, and
    /// says whether the item was new, or `None` to stop before it.
    #[inline(always)]
    fn group(
        &mut self,
        hashes: &[Hash],
        mut insert: impl FnMut(usize, bool) -> Option<bool>,
    ) -> ControlFlow<usize> {
        const _: () = assert!(stream::GROUP <= GROUP);
        let (mut are_new, mut done, mut room) = ([false; GROUP], 0, self.room);
        while done < hashes.len()
            && let Some(is_new) = insert(done, room > 0)
        {
            are_new[done] = is_new;
            room -= u64::from(is_new);
            done += 1;
        }
        self.room = room;
        (self.done)(&hashes[..done], &are_new[..done]);
        if done < hashes.len() { ControlFlow::Break(done) } else { ControlFlow::Continue(()) }
    }
}
