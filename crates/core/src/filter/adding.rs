//! Adds to a generation.
//!
//! The result is always that of adding the items one by one, however they come: an AOF depends on
//! that. A batch takes a faster way for as long as the open layer has room.

use super::deleted::Deleted;
use super::exact;
use super::generation::{Generation, Step};
use super::growth::{self, Newcomer};
use super::hash::Hash;
use super::layer::Layer;
use super::probe::{self, Inserts};
use super::room::{Refusal, Room};
use std::ops::ControlFlow;

/// How many items an exact set sorts at a time into its bitmap's and its layers'.
const ROUND: usize = 1024;
/// Of the items in a batch that go one by one.
const FETCH_AHEAD: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    New,
    /// It had been deleted, and answers yes again.
    Revived,
    /// It answered yes already.
    Known,
}

impl From<bool> for Added {
    #[inline(always)]
    fn from(is_new: bool) -> Self {
        if is_new { Self::New } else { Self::Known }
    }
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
    pub steps: Vec<Step>,
    /// Why the batch stopped early.
    pub refusal: Option<Refusal>,
}

impl Generation {
    /// See `Filter::add`.
    #[inline(always)]
    pub(super) fn add<'a>(
        &mut self,
        mut items: impl Iterator<Item = &'a [u8]>,
        when_full: WhenFull,
        room: &dyn Room,
        mut each: impl FnMut(Added),
    ) -> Growth {
        let mut growth = Growth::default();
        // In a replay there is no room, and the primary has said so first.
        if self.ids.is_some() && self.bitmap_is_useless() && room.would_admit(0, 0).is_ok() {
            self.drop_bitmap();
            (growth.changed, growth.steps) = (true, vec![Step::DropBitmap]);
        }
        let open = self.layers.iter().rposition(Layer::is_full).map_or(0, |full| full + 1);
        let mut adding = Adding {
            generation: self,
            open,
            when_full,
            room_for_layers: Some(room),
            room_for_pages: Some(room),
            newcomer: Newcomer::Other,
            growth,
        };
        if items.size_hint() == (1, Some(1)) {
            items.next().and_then(|item| adding.item(item)).map(each);
        } else {
            let each = &mut |added: &[Added]| added.iter().copied().for_each(&mut each);
            match adding.generation.ids {
                None => adding.many(items, each),
                Some(_) => adding.many_to_exact_set(items, each),
            }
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
    /// Each is gone once it has said no. A replica learns of all growth first, so growth later in
    /// the command would have it put the items between in another place.
    room_for_layers: Option<&'a dyn Room>,
    room_for_pages: Option<&'a dyn Room>,
    /// The last item that the bitmap did not take.
    newcomer: Newcomer,
    growth: Growth,
}

impl Adding<'_> {
    /// `None` is a refusal.
    #[inline(always)]
    fn item(&mut self, item: &[u8]) -> Option<Added> {
        match self.in_bitmap(item) {
            None => self.in_layers(Hash::of(item, self.generation.seed)),
            added => added,
        }
    }

    /// `None` is an item for the layers.
    #[inline(always)]
    fn in_bitmap(&mut self, item: &[u8]) -> Option<Added> {
        let Generation { rate, ref layers, ref mut ids, .. } = *self.generation;
        let ids = ids.as_deref_mut()?;
        let Some(id) = exact::id(item) else {
            self.newcomer = Newcomer::Other;
            return None;
        };
        let is_new = ids.insert(id, |ids| {
            // Even if the layers know the id, its spilling is a change.
            self.growth.changed = true;
            let room = &mut self.room_for_pages;
            *room = room.filter(|&room| growth::allow_pages(ids, layers, rate, room));
            if room.is_some() {
                self.growth.steps.retain(|step| !matches!(step, Step::Pages(_)));
                self.growth.steps.push(Step::Pages(ids.max_pages));
            }
        });
        match is_new {
            Some(is_new) => self.growth.changed |= is_new,
            None => self.newcomer = Newcomer::SpilledId,
        }
        is_new.map(Added::from)
    }

    /// `None` is a refusal.
    #[inline(always)]
    fn in_layers(&mut self, hash: Hash) -> Option<Added> {
        let is_new = loop {
            let (full, rest) = self.generation.layers.split_at_mut(self.open);
            match probe::insert(full, rest.first_mut(), hash) {
                Some(is_new) => break is_new,
                None => self.grow()?,
            }
        };
        self.count(is_new.into());
        let added = outcome(is_new, hash, self.generation.deleted.as_deref_mut());
        self.growth.changed |= added != Added::Known;
        Some(added)
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let room = self.room_for_layers.ok_or(Refusal::Full);
        let mut grown = room.and_then(|room| self.generation.grow(self.newcomer, room));
        if grown.is_err() && self.when_full == WhenFull::Overfill {
            self.room_for_layers = None;
            if self.open > 0 {
                self.open -= 1;
                return Some(());
            }
            grown = self.generation.grow_regardless();
        }
        match grown {
            Ok(shape) => self.growth.steps.push(Step::Layer(shape)),
            Err(refusal) => self.growth.refusal = Some(refusal),
        }
        grown.ok().map(drop)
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

    /// How many new items the open layer takes. One that is being overfilled takes all.
    fn vacancies(&self) -> u64 {
        self.generation.layers.get(self.open).map_or(0, |layer| match layer.is_full() {
            true => u64::MAX,
            false => layer.shape().capacity - layer.items,
        })
    }

    /// A round ends with the first item that may need a new layer, so that only its last can be
    /// refused.
    fn many_to_exact_set<'a>(
        &mut self,
        mut items: impl Iterator<Item = &'a [u8]>,
        each: &mut dyn FnMut(&[Added]),
    ) {
        let (mut answers, mut places) = ([Added::Known; ROUND], [0_u16; ROUND]);
        let mut others = Vec::new();
        while self.growth.refusal.is_none() {
            let (vacancies, mut len) = (self.vacancies(), 0);
            while len < ROUND
                && others.len() as u64 <= vacancies
                && let Some(item) = items.next()
            {
                match self.in_bitmap(item) {
                    Some(added) => answers[len] = added,
                    None => {
                        places[others.len()] = len as u16;
                        others.push(item);
                    }
                }
                len += 1;
            }
            if len == 0 {
                return;
            }
            if !others.is_empty() {
                let mut places = places.iter();
                self.many(others.iter().copied(), &mut |added| {
                    for (&added, &place) in added.iter().zip(&mut places) {
                        answers[usize::from(place)] = added;
                    }
                });
                others.clear();
            }
            each(&answers[..len - usize::from(self.growth.refusal.is_some())]);
        }
    }

    /// `each` is not generic, so that the loops are compiled once for each kind of `items`.
    fn many<'a>(
        &mut self,
        mut items: impl Iterator<Item = &'a [u8]>,
        each: &mut dyn FnMut(&[Added]),
    ) {
        while let ControlFlow::Break(rest) = self.while_there_is_room(&mut items, each) {
            for (place, &hash) in rest.iter().enumerate() {
                if let Some(&later) = rest.get(place + FETCH_AHEAD) {
                    probe::prefetch(&self.generation.layers, later);
                }
                let Some(added) = self.in_layers(hash) else { return };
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
        if self.generation.layers.iter().take(self.open + 1).any(Layer::defers) {
            let hashes = items.take(ROUND).map(|item| Hash::of(item, self.generation.seed));
            let some = Some(hashes.collect::<Vec<_>>()).filter(|hashes| !hashes.is_empty());
            return some.map_or(ControlFlow::Continue(()), ControlFlow::Break);
        }
        let (room, mut revived) = (self.vacancies(), false);
        let Generation { seed, ref layers, ref mut deleted, .. } = *self.generation;
        let mut inserts = Inserts::new(
            seed,
            room,
            #[inline(always)]
            |hashes, are_new| {
                let mut added = [Added::Known; probe::GROUP];
                for (added, &is_new) in added.iter_mut().zip(are_new) {
                    *added = Added::from(is_new);
                }
                if let Some(deleted) = deleted {
                    for (added, &hash) in added.iter_mut().zip(hashes) {
                        *added = outcome(*added == Added::New, hash, Some(deleted));
                        revived |= *added == Added::Revived;
                    }
                }
                each(&added[..hashes.len()]);
            },
        );
        let flow = inserts.run(&layers[..self.open], layers.get(self.open), items);
        let new_items = room - inserts.room;
        self.growth.changed |= new_items > 0 || revived;
        self.count(new_items);
        flow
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
