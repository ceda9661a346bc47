//! What one seed holds: a chain of layers, the deleted items, and in an exact set a bitmap.

use super::deleted::Deleted;
use super::exact::{IdSet, PAGE_BYTES};
use super::hash::Hash;
use super::layer::Layer;
use super::lines::Line;
use super::plan::{Plan, Start};
use super::probe;
use super::room::{Refusal, Room};
use super::sizing::{MAX_BYTES, MAX_LAYERS, Shape};
use xxhash_rust::xxh3::xxh3_64;

pub const MAX_PAGES: u32 = (MAX_BYTES / PAGE_BYTES) as u32;

/// One step of growth, as a replica is told of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Layer(Shape),
    /// An exact set may now have this many pages.
    Pages(u32),
    /// An exact set's ids have proved scattered, and it becomes a Bloom filter.
    DropBitmap,
}

#[derive(Clone)]
pub struct Generation {
    pub(super) seed: u64,
    pub(super) rate: f64,
    pub(super) expansion: u16,
    /// Only an exact set can have none.
    pub(super) layers: Box<[Layer]>,
    pub(super) deleted: Option<Box<Deleted>>,
    pub(super) ids: Option<Box<IdSet>>,
}

impl Generation {
    pub fn new(plan: Plan, room: &dyn Room) -> Result<Self, Refusal> {
        let Plan { seed, rate, expansion, start } = plan;
        let mut new = Self::empty(seed, rate, expansion);
        match start {
            Start::Layer(shape) => new.push_layer(shape, room)?,
            Start::Exact { capacity } => new.ids = Some(Box::new(IdSet::new(capacity, seed))),
        }
        Ok(new)
    }

    /// It needs a layer or a bitmap before it is used.
    pub(super) fn empty(seed: u64, rate: f64, expansion: u16) -> Self {
        Self { seed, rate, expansion, layers: Box::default(), deleted: None, ids: None }
    }

    /// A name for this generation that does not give its seed away. It is positive, and small
    /// enough to survive a JavaScript number.
    pub fn id(&self) -> u64 {
        xxh3_64(&self.seed.to_le_bytes()) >> 11 | 1
    }

    pub fn plan(&self) -> Plan {
        let start = match &self.ids {
            Some(ids) => Start::Exact { capacity: ids.capacity },
            None => Start::Layer(self.layers[0].shape()),
        };
        Plan { seed: self.seed, rate: self.rate, expansion: self.expansion, start }
    }

    pub fn is_exact(&self) -> bool {
        self.ids.is_some()
    }

    pub fn layers(&self) -> usize {
        self.layers.len()
    }

    pub(super) fn layer_capacity(&self) -> u64 {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.shape().capacity))
    }

    /// A bitmap has no capacity of its own, so an exact set's rises with its ids.
    pub fn capacity(&self) -> u64 {
        let of_layers = self.layer_capacity();
        let with_ids = |ids: &IdSet| ids.capacity.max(of_layers.saturating_add(ids.len()));
        self.ids.as_deref().map_or(of_layers, with_ids)
    }

    /// Whether some layer has had to take more than its capacity.
    pub fn is_overfull(&self) -> bool {
        self.layers.iter().any(|layer| layer.items > layer.shape().capacity)
    }

    /// The items whose bits are set, deleted or not.
    pub fn inserted(&self) -> u64 {
        let ids = self.ids.as_deref().map_or(0, IdSet::len);
        self.layers.iter().fold(ids, |sum, layer| sum.saturating_add(layer.items))
    }

    pub fn deleted(&self) -> u64 {
        self.deleted.as_ref().map_or(0, |deleted| deleted.len())
    }

    pub fn items(&self) -> u64 {
        self.inserted().saturating_sub(self.deleted())
    }

    /// The bytes on the heap.
    #[inline(always)]
    pub fn bytes(&self) -> u64 {
        let deleted = self.deleted.as_deref().map_or(0, Deleted::bytes);
        let ids = self.ids.as_deref().map_or(0, IdSet::bytes);
        self.layers.iter().map(Layer::bytes).sum::<u64>() + deleted + ids
    }

    /// The bytes of the bits alone, which is what the limit on a generation counts.
    pub fn granted_bytes(&self) -> u64 {
        self.line_bytes() + self.ids.as_ref().map_or(0, |ids| u64::from(ids.max_pages) * PAGE_BYTES)
    }

    /// The layers' part of those.
    pub fn line_bytes(&self) -> u64 {
        self.layers.iter().map(|layer| layer.shape().bytes()).sum()
    }

    /// Each block of memory that holds lines.
    pub fn blocks(&self) -> impl Iterator<Item = &[Line]> {
        self.layers.iter().flat_map(Layer::blocks)
    }

    /// The false-positive rate that the present load should give.
    pub fn estimated_rate(&self) -> f64 {
        let rates = self.layers.iter().map(|layer| layer.shape().rate_with(layer.items));
        rates.fold(0.0, |any, rate| any + rate - any * rate)
    }

    /// Grows as a primary did.
    pub fn take_step(&mut self, step: Step, room: &dyn Room) -> Result<(), Refusal> {
        let held_bytes = self.granted_bytes();
        match (step, &mut self.ids) {
            (Step::Layer(shape), _) => self.push_layer(shape, room),
            (Step::DropBitmap, _) => {
                self.drop_bitmap();
                Ok(())
            }
            (Step::Pages(_), None) => Err(Refusal::Full),
            (Step::Pages(pages), Some(ids)) => {
                let more = pages.min(MAX_PAGES).saturating_sub(ids.max_pages);
                room.admit(held_bytes, u64::from(more) * PAGE_BYTES).map(|()| ids.max_pages += more)
            }
        }
    }

    /// Moves the bitmap's ids to the newest layer, if there is one.
    pub(super) fn drop_bitmap(&mut self) {
        let Some((newest, older)) = self.layers.split_last_mut() else { return };
        for id in self.ids.take().iter().flat_map(|ids| ids.iter()) {
            let hash = Hash::of(id.to_string().as_bytes(), self.seed);
            let is_new = probe::insert(older, Some(newest), hash) == Some(true);
            newest.items = newest.items.saturating_add(is_new.into());
            self.deleted.as_mut().map(|deleted| deleted.revive(hash));
        }
    }

    /// Appends an empty layer.
    pub(super) fn push_layer(&mut self, shape: Shape, room: &dyn Room) -> Result<(), Refusal> {
        self.push_layer_with(shape, room, Layer::new)
    }

    pub(super) fn push_layer_with(
        &mut self,
        shape: Shape,
        room: &dyn Room,
        make: fn(u8, Shape) -> Layer,
    ) -> Result<(), Refusal> {
        if self.expansion == 0 && !self.layers.is_empty() {
            return Err(Refusal::Full);
        }
        if self.layers.len() == MAX_LAYERS {
            return Err(Refusal::TooManyLayers);
        }
        if self.granted_bytes() + shape.bytes() > MAX_BYTES {
            return Err(Refusal::TooLarge);
        }
        room.admit(self.granted_bytes(), shape.bytes())?;
        // Probing counts on it that only the newest layer defers.
        self.layers.iter_mut().for_each(Layer::stop_deferring);
        let layer = make(self.layers.len() as u8, shape);
        self.layers = std::mem::take(&mut self.layers).into_iter().chain([layer]).collect();
        Ok(())
    }
}
