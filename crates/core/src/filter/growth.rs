//! How much a generation grows by. Only a primary asks, and it tells its replicas the outcome, so
//! none of this is part of the stored format.

use super::exact::{self, IdSet, PAGE_BYTES, PAGE_IDS};
use super::generation::{Generation, MAX_PAGES};
use super::layer::Layer;
use super::plan::{Plan, Start};
use super::room::{Refusal, Room, Unlimited};
use super::sizing::{MAX_LAYERS, Params, Shape, classic_bytes, share_of_rate};
use std::ops::RangeInclusive;

/// The least capacity of a layer of an exact set, and of one that is smaller than planned.
const SMALL_LAYER: u64 = 100;
/// An exact set may take this many times the memory of the Bloom filter that it stands for.
const BUDGET: f64 = 1.2;
/// It may have these pages whatever it holds.
const FREE_PAGES: u64 = 4;
/// Past this many pages, only ids that lie together get pages that they have not earned.
const TRIAL_PAGES: usize = 1024;
/// The most ids that a bitmap may hold when it is dropped, since moving them holds the server.
const MAX_MOVED: u64 = 10_000;

/// The item that needs a new layer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Newcomer {
    /// An exact set's id, which shows that the ids are scattered.
    SpilledId,
    Other,
}

impl Generation {
    /// Appends the next layer, or a smaller one if that does not fit.
    pub(super) fn grow(&mut self, newcomer: Newcomer, room: &dyn Room) -> Result<Shape, Refusal> {
        if self.expansion == 0 {
            return Err(Refusal::Full);
        }
        if self.layers.len() == MAX_LAYERS {
            return Err(Refusal::TooManyLayers);
        }
        let (planned, rate) = self.next_layer(newcomer);
        // Lookups visit every layer, so a sliver is not worth having.
        let least = planned.min(SMALL_LAYER.max(self.layer_capacity() / 64));
        // Every add to a filter that cannot grow comes here, and planning a shape takes long.
        room.would_admit(self.granted_bytes(), classic_bytes(planned.min(2 * least), rate))?;

        // The largest that fits would leave no room for the rebuild that is now due.
        let first_try = if self.is_exact() { planned / 2 } else { self.layer_capacity() / 8 };
        let mut push = |capacity| {
            let shape = Shape::plan(capacity, rate)?;
            self.push_layer(shape, room).map(|()| shape)
        };
        let smaller =
            std::iter::successors(Some(first_try.min(planned / 2)), |capacity| Some(capacity / 2));
        let smaller = smaller.take_while(|&capacity| capacity > least).chain([least]);
        smaller.fold(push(planned), |grown, capacity| grown.or_else(|_| push(capacity)))
    }

    /// Whether an exact set's ids are in its layers, but for a few to a page. The bitmap then only
    /// costs memory and time.
    pub(super) fn bitmap_is_useless(&self) -> bool {
        let (Some(ids), Some(newest)) = (&self.ids, self.layers.last()) else { return false };
        ids.spilled.is_some()
            && (1..=movable(ids)).contains(&ids.len())
            && (MAX_MOVED..=newest.shape().capacity.saturating_sub(ids.len()))
                .contains(&newest.items)
    }

    /// Gives an exact set that has no layer a small one, to overfill.
    pub(super) fn grow_regardless(&mut self) -> Result<Shape, Refusal> {
        let shape = Shape::plan(SMALL_LAYER, self.rate * share_of_rate(1, true))?;
        self.push_layer(shape, &Unlimited).map(|()| shape)
    }

    /// Its capacity and error rate.
    fn next_layer(&self, newcomer: Newcomer) -> (u64, f64) {
        let rate_of = |index| self.rate * share_of_rate(index, true);
        let newest = self.layers.last().map_or(0, |layer| layer.shape().capacity);
        let expanded = newest.saturating_mul(self.expansion.into());
        let Some(ids) = &self.ids else { return (expanded, rate_of(self.layers.len())) };

        // A few odd items must not cost an exact set the memory of a whole Bloom filter. So they
        // get a small layer, which leaves the large share of the rate to the next.
        let (items, to_come) = (self.items(), ids.capacity.saturating_sub(self.items()));
        let expected = match newcomer {
            Newcomer::SpilledId => {
                to_come.max(items / 32).saturating_add(ids.len().min(movable(ids)))
            }
            Newcomer::Other if self.layers.is_empty() => return (SMALL_LAYER, rate_of(1)),
            Newcomer::Other => (to_come as f64 * (1.0 - ids.len() as f64 / items as f64)) as u64,
        };
        let is_small =
            |layer: &Layer| layer.shape().rate_with(layer.shape().capacity) <= rate_of(1);
        let index = match &*self.layers {
            [only] if is_small(only) => 0,
            layers => layers.len(),
        };
        (expected.max(expanded).max(SMALL_LAYER), rate_of(index))
    }
}

/// Raises `max_pages` if the budget and the room allow, and says whether it did.
///
/// The budget is what is left of [`BUDGET`] if every item that is yet to come goes to the layers.
/// So each id earns its set what it would have cost there, and a fifth of the capacity is
/// advanced, for ids that come in no order.
pub fn allow_pages(ids: &mut IdSet, layers: &[Layer], rate: f64, room: &dyn Room) -> bool {
    let sum = |of: fn(&Layer) -> u64| layers.iter().map(of).fold(0, u64::saturating_add);
    let items = ids.capacity.max(sum(|layer| layer.items).saturating_add(ids.len()));
    let reserved = sum(|layer| layer.shape().capacity).max(ids.capacity.saturating_sub(ids.len()));
    let spare_items = ((items as f64 * BUDGET) as u64).saturating_sub(reserved);
    let pages_for = |items| classic_bytes(items, rate * share_of_rate(0, true)) / PAGE_BYTES;
    let mut budget = pages_for(spare_items);
    if ids.pages().len() >= TRIAL_PAGES && spread(ids) > budget {
        budget = budget.min(pages_for((ids.len() as f64 * BUDGET) as u64));
    }

    let pages = u64::from(ids.max_pages);
    let wanted = (pages + 1 + pages / 64).min(FREE_PAGES + budget).min(MAX_PAGES.into());
    let held_bytes = sum(|layer| layer.shape().bytes()) + pages * PAGE_BYTES;
    let is_granted =
        wanted > pages && room.admit(held_bytes, (wanted - pages) * PAGE_BYTES).is_ok();
    if is_granted {
        ids.max_pages = wanted as u32;
    }
    is_granted
}

/// How many ids the bitmap may hold and still be dropped.
fn movable(ids: &IdSet) -> u64 {
    let pages = ids.pages().len() as u64;
    if pages > MAX_MOVED { 0 } else { MAX_MOVED.min(8 * pages) }
}

/// How far apart the middle half of a sample of the pages lies.
fn spread(ids: &IdSet) -> u64 {
    let pages = ids.pages();
    let number = |ninth: usize| pages.get_index(ninth * pages.len() / 9).map_or(0, |page| *page.0);
    let mut sample: [u64; 9] = std::array::from_fn(number);
    sample.sort_unstable();
    sample[6] - sample[2]
}

/// Whether `count` ids that lie within `ids`, spread over `shards` filters (1 for none), take less
/// memory as exact sets than as Bloom filters at `rate`. Each shard needs a bitmap of the whole
/// range.
pub fn exact_is_smaller(count: u64, ids: RangeInclusive<u64>, shards: u16, rate: f64) -> bool {
    let pages = (ids.end() / PAGE_IDS).saturating_sub(ids.start() / PAGE_IDS) + 1;
    let capacity = count.div_ceil(shards.max(1).into()).max(1);
    match Plan::new(Params { rate, capacity, ..Params::DEFAULT }, 0).map(|plan| plan.start) {
        Ok(Start::Layer(shape)) => exact::bytes_of_pages(pages) < shape.bytes(),
        _ => pages <= MAX_PAGES.into(),
    }
}
