//! Adds to a generation.
//!
//! The result is always that of adding the items one by one, however they come: an AOF depends on
//! that. A batch takes a faster way for as long as the open layer has room.

use super::cpu::{Cpu, with_best_cpu};
use super::deleted::Deleted;
use super::generation::Generation;
use super::hash::Hash;
use super::layer::{Layer, Probe};
use super::lines::Line;
use super::sizing::Shape;
use super::{Refusal, Room, search, stream};
use std::ops::ControlFlow;

/// The bits in a line at 0.1%, 0.01% and most other rates below 1%.
const USUAL_BITS: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    New,
    /// It had been deleted, and answers yes again.
    Revived,
    /// It answered yes already.
    Known,
}

/// What to do with a new item when the generation is full and cannot grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    Refuse,
    /// Take it, at the price of a higher error rate.
    Overfill,
}

/// What a batch of adds did to one generation.
#[derive(Debug, Default)]
pub struct Growth {
    pub changed: bool,
    pub new_layers: Vec<Shape>,
    /// Why the batch stopped early.
    pub refusal: Option<Refusal>,
}

impl Generation {
    /// See [`super::Filter::add`].
    #[inline]
    pub(super) fn add<'a>(
        &mut self,
        mut items: impl Iterator<Item = &'a [u8]>,
        when_full: WhenFull,
        room: &dyn Room,
        mut each: impl FnMut(Added),
    ) -> Growth {
        let open = self.layers.iter().rposition(Layer::is_full).map_or(0, |full| full + 1);
        let (room, growth) = (Some(room), Growth::default());
        let mut adding = Adding { generation: self, open, when_full, room, growth };
        if items.size_hint() == (1, Some(1)) {
            let hash = items.next().map(|item| Hash::of(item, adding.generation.seed));
            hash.and_then(|hash| adding.one(hash)).map(each);
        } else {
            adding.many(items, &mut |added| added.iter().copied().for_each(&mut each));
        }
        adding.growth
    }
}

/// One command's adds.
struct Adding<'a> {
    generation: &'a mut Generation,
    /// The layer that takes new items. Those before it are full, and it may not exist yet.
    open: usize,
    when_full: WhenFull,
    room: Option<&'a dyn Room>,
    growth: Growth,
}

impl Adding<'_> {
    /// `None` is a refusal.
    fn one(&mut self, hash: Hash) -> Option<Added> {
        with_best_cpu!(|cpu| self.one_with(cpu, hash))
    }

    #[inline(always)]
    fn one_with(&mut self, cpu: impl Cpu, hash: Hash) -> Option<Added> {
        let (full, rest) = self.generation.layers.split_at(self.open);
        if let Some(open) = rest.first() {
            open.fetch(hash);
        }
        let mut is_new = false;
        if !search::one(cpu, full, hash) {
            if rest.is_empty() {
                self.grow()?;
            }
            is_new = self.generation.layers[self.open].insert(cpu, hash);
            self.count(is_new.into());
        }
        let added = outcome(is_new, hash, self.generation.deleted.as_deref_mut());
        self.growth.changed |= added != Added::Known;
        Some(added)
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        match (self.generation.grow(self.room), self.when_full) {
            (Ok(shape), _) => self.growth.new_layers.push(shape),
            // Growing later in the command would have a replica, which learns of new layers first,
            // put these items in another layer.
            (Err(_), WhenFull::Overfill) => (self.room, self.open) = (None, self.open - 1),
            (Err(refusal), WhenFull::Refuse) => self.growth.refusal = Some(refusal),
        }
        self.growth.refusal.is_none().then_some(())
    }

    /// Counts new items in the open layer, and moves on if they have filled it.
    #[inline]
    fn count(&mut self, new_items: u64) {
        if new_items > 0 {
            let layer = &mut self.generation.layers[self.open];
            layer.items = layer.items.saturating_add(new_items);
            self.open += usize::from(layer.items == layer.shape().capacity);
        }
    }

    /// `each` is not generic, so that the loops are compiled once for each kind of `items`.
    fn many<'a>(
        &mut self,
        mut items: impl Iterator<Item = &'a [u8]>,
        each: &mut dyn FnMut(&[Added]),
    ) {
        while let ControlFlow::Break(rest) = self.while_there_is_room(&mut items, each) {
            for hash in rest {
                let Some(added) = self.one(hash) else { return };
                each(&[added]);
            }
        }
    }

    /// Breaks with the items that it has read and left.
    fn while_there_is_room<'a>(
        &mut self,
        items: &mut impl Iterator<Item = &'a [u8]>,
        each: &mut dyn FnMut(&[Added]),
    ) -> ControlFlow<Vec<Hash>> {
        let Generation { seed, ref layers, ref mut deleted, .. } = *self.generation;
        let (full, open) = (&layers[..self.open], layers.get(self.open));
        let room = open.map_or(0, |layer| match layer.is_full() {
            true => u64::MAX,
            false => layer.shape().capacity - layer.items,
        });
        let mut run = Run { seed, room, deleted: deleted.as_deref_mut(), revived: false, each };
        let flow = match open.filter(|_| full.is_empty()).map(|only| (only, only.shape().probes)) {
            Some((only, 1)) => with_best_cpu!(|cpu| run.stream::<1>(cpu, only, items)),
            Some((only, 2)) => with_best_cpu!(|cpu| run.stream::<2>(cpu, only, items)),
            Some((only, 3)) => with_best_cpu!(|cpu| run.stream::<3>(cpu, only, items)),
            Some((only, 4)) => with_best_cpu!(|cpu| run.stream::<4>(cpu, only, items)),
            _ => with_best_cpu!(|cpu| run.search(cpu, full, open, items)),
        };
        let new_items = room - run.room;
        self.growth.changed |= new_items > 0 || run.revived;
        self.count(new_items);
        flow
    }
}

/// Adds during which no layer comes or fills.
struct Run<'a> {
    seed: u64,
    /// How many more new items the open layer takes.
    room: u64,
    deleted: Option<&'a mut Deleted>,
    revived: bool,
    each: &'a mut dyn FnMut(&[Added]),
}

impl Run<'_> {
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

    /// Adds a group's items in order. `insert` gets an item's place and whether there is room, and
    /// says whether the item was new, or `None` to stop before it.
    #[inline(always)]
    fn group(
        &mut self,
        hashes: &[Hash],
        mut insert: impl FnMut(usize, bool) -> Option<bool>,
    ) -> ControlFlow<usize> {
        const _: () = assert!(stream::GROUP <= search::GROUP);
        let (mut added, mut done, mut room) = ([Added::Known; search::GROUP], 0, self.room);
        while done < hashes.len()
            && let Some(is_new) = insert(done, room > 0)
        {
            added[done] = outcome(is_new, hashes[done], None);
            room -= u64::from(is_new);
            done += 1;
        }
        self.room = room;
        if let Some(deleted) = &mut self.deleted {
            for (added, &hash) in added[..done].iter_mut().zip(hashes) {
                *added = outcome(*added == Added::New, hash, Some(deleted));
                self.revived |= *added == Added::Revived;
            }
        }
        (self.each)(&added[..done]);
        if done < hashes.len() { ControlFlow::Break(done) } else { ControlFlow::Continue(()) }
    }
}

/// Ends an item's deletion, if it has one.
#[inline(always)]
fn outcome(is_new: bool, hash: Hash, deleted: Option<&mut Deleted>) -> Added {
    match (is_new, deleted.is_some_and(|deleted| deleted.revive(hash))) {
        (true, _) => Added::New,
        (false, true) => Added::Revived,
        (false, false) => Added::Known,
    }
}
