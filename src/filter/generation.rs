//! A chain of layers under one seed: lookups, adds, growth and deletion.

use super::batch::{Batch, MAX_BATCH, Members};
use super::deleted::Deleted;
use super::layer::Layer;
use super::lines::Lines;
use super::sizing::{self, MAX_BYTES, MAX_EXPANSION, MAX_LAYERS, Params, Shape};
use super::{Refusal, Room};
use xxhash_rust::xxh3::xxh3_64;

/// Everything that decides a new generation, and so everything that a replica must be told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub seed: u64,
    pub rate: f64,
    pub expansion: u16,
    pub first: Shape,
}

impl Plan {
    pub fn new(params: Params, seed: u64) -> Result<Self, Refusal> {
        let rate = params.effective_rate();
        let share = sizing::share_of_rate(0, params.expansion > 0);
        let first = Shape::plan(params.capacity, rate * share)?;
        Ok(Self { seed, rate, expansion: params.expansion, first })
    }

    pub fn is_valid(&self) -> bool {
        sizing::is_effective_rate(self.rate)
            && self.expansion <= MAX_EXPANSION
            && self.first.is_valid()
    }
}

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

/// What a batch of deletions did.
#[derive(Debug, PartialEq, Eq)]
pub struct Deletions {
    pub recorded: usize,
    /// How many items were looked at before the set was full.
    pub examined: usize,
}

#[derive(Clone)]
pub struct Generation {
    pub(super) seed: u64,
    pub(super) rate: f64,
    pub(super) expansion: u16,
    pub(super) layers: Box<[Layer]>,
    pub(super) deleted: Option<Box<Deleted>>,
}

impl Generation {
    pub fn new(plan: Plan, room: &dyn Room) -> Result<Self, Refusal> {
        let mut generation = Self::without_layers(plan);
        generation.push_layer(plan.first, room)?;
        Ok(generation)
    }

    pub(super) fn without_layers(Plan { seed, rate, expansion, .. }: Plan) -> Self {
        Self { seed, rate, expansion, layers: Box::default(), deleted: None }
    }

    /// A name for this generation that does not give its seed away. It is positive, and small
    /// enough to survive a JavaScript number.
    pub fn id(&self) -> u64 {
        xxh3_64(&self.seed.to_le_bytes()) >> 11 | 1
    }

    pub fn plan(&self) -> Plan {
        let first = self.layers[0].shape();
        Plan { seed: self.seed, rate: self.rate, expansion: self.expansion, first }
    }

    pub fn layers(&self) -> usize {
        self.layers.len()
    }

    pub fn capacity(&self) -> u64 {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.shape().capacity))
    }

    /// Whether some layer has had to take more than its capacity.
    pub fn is_overfull(&self) -> bool {
        self.layers.iter().any(|layer| layer.items > layer.shape().capacity)
    }

    /// The items that have set bits, deleted or not.
    pub fn inserted(&self) -> u64 {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.items))
    }

    pub fn deleted(&self) -> u64 {
        self.deleted.as_ref().map_or(0, |deleted| deleted.len())
    }

    pub fn items(&self) -> u64 {
        self.inserted().saturating_sub(self.deleted())
    }

    /// The bytes on the heap.
    pub fn bytes(&self) -> u64 {
        let deleted = self.deleted.as_deref().map_or(0, Deleted::bytes);
        self.layers.iter().map(Layer::bytes).sum::<u64>() + deleted
    }

    /// The bytes of the bits alone, which is what the limit on a generation counts.
    pub fn line_bytes(&self) -> u64 {
        self.layers.iter().map(|layer| layer.shape().bytes()).sum()
    }

    /// The false-positive rate that the present load should give.
    pub fn estimated_rate(&self) -> f64 {
        let rates = self.layers.iter().map(|layer| layer.shape().rate_with(layer.items));
        rates.fold(0.0, |any, rate| any + rate - any * rate)
    }

    #[inline]
    pub fn may_contain(&self, item: &[u8]) -> bool {
        let mut answer = false;
        self.look_up::<1>([item].into_iter(), |yes| answer = yes);
        answer
    }

    /// Answers for each item, in order.
    pub fn may_contain_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        each: impl FnMut(bool),
    ) {
        self.look_up::<MAX_BATCH>(items, each);
    }

    #[inline(always)]
    fn look_up<'a, const N: usize>(
        &self,
        mut items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(bool),
    ) {
        let mut batch = Batch::<N>::new();
        while let Some(all) = batch.fill(&mut items, self.seed) {
            let mut held = all.without(lacking(&self.layers, &batch, all));
            if let Some(deleted) = &self.deleted {
                held = held.passing(|place| !deleted.contains(batch.hash(place)));
            }
            all.for_each(|place| each(held.has(place)));
        }
    }

    /// See [`super::Filter::add`].
    #[inline]
    pub(super) fn add<'a>(
        &mut self,
        items: impl Iterator<Item = &'a [u8]>,
        when_full: WhenFull,
        room: &dyn Room,
        each: impl FnMut(Added),
    ) -> Growth {
        match items.size_hint() {
            (_, Some(1)) => self.add_in_batches::<1>(items, when_full, room, each),
            _ => self.add_in_batches::<MAX_BATCH>(items, when_full, room, each),
        }
    }

    /// The result is that of adding the items one by one, whatever `N` is: an AOF depends on that.
    fn add_in_batches<'a, const N: usize>(
        &mut self,
        mut items: impl Iterator<Item = &'a [u8]>,
        when_full: WhenFull,
        room: &dyn Room,
        mut each: impl FnMut(Added),
    ) -> Growth {
        let (mut growth, mut room, mut batch) = (Growth::default(), Some(room), Batch::<N>::new());
        let mut open = self.layers.iter().rposition(Layer::is_full).map_or(0, |full| full + 1);
        while growth.refusal.is_none()
            && let Some(all) = batch.fill(&mut items, self.seed)
        {
            let (mut waiting, mut new) =
                (lacking(&self.layers[..open], &batch, all), Members::default());
            while !waiting.is_empty() {
                if open == self.layers.len() {
                    match (self.grow(room), when_full) {
                        (Ok(shape), _) => growth.new_layers.push(shape),
                        // Growing later in the command would have a replica, which learns of new
                        // layers first, put these items in another layer.
                        (Err(_), WhenFull::Overfill) => (room, open) = (None, open - 1),
                        (Err(refusal), WhenFull::Refuse) => {
                            growth.refusal = Some(refusal);
                            break;
                        }
                    }
                }
                self.layers[open].insert(&batch, &mut waiting, &mut new);
                if self.layers[open].is_full() {
                    waiting = lacking(&self.layers[open..=open], &batch, waiting);
                    open += 1;
                }
            }
            for place in all.before(waiting) {
                let revived =
                    self.deleted.as_mut().is_some_and(|deleted| deleted.revive(batch.hash(place)));
                growth.changed |= new.has(place) | revived;
                each(match (new.has(place), revived) {
                    (true, _) => Added::New,
                    (false, true) => Added::Revived,
                    (false, false) => Added::Known,
                });
            }
        }
        growth
    }

    #[cold]
    fn grow(&mut self, room: Option<&dyn Room>) -> Result<Shape, Refusal> {
        let room = room.filter(|_| self.expansion > 0).ok_or(Refusal::Full)?;
        let newest = self.layers[self.layers.len() - 1].shape();
        let capacity = newest.capacity.saturating_mul(self.expansion.into());
        let shape =
            Shape::plan(capacity, self.rate * sizing::share_of_rate(self.layers.len(), true))?;
        self.push_layer(shape, room).map(|()| shape)
    }

    /// Appends an empty layer.
    pub fn push_layer(&mut self, shape: Shape, room: &dyn Room) -> Result<(), Refusal> {
        self.push_layer_with(shape, room, Lines::zeroed)
    }

    pub(super) fn push_layer_with(
        &mut self,
        shape: Shape,
        room: &dyn Room,
        storage: fn(u32) -> Lines,
    ) -> Result<(), Refusal> {
        if self.expansion == 0 && !self.layers.is_empty() {
            return Err(Refusal::Full);
        }
        if self.layers.len() == MAX_LAYERS {
            return Err(Refusal::TooManyLayers);
        }
        if self.line_bytes() + shape.bytes() > MAX_BYTES {
            return Err(Refusal::TooLarge);
        }
        room.admit(self.line_bytes(), shape.bytes())?;
        let layer = Layer::new(self.layers.len() as u8, shape, storage(shape.lines));
        self.layers = std::mem::take(&mut self.layers).into_iter().chain([layer]).collect();
        Ok(())
    }

    /// Makes items answer no, until the set holds `max_deleted`. The bits stay, so no other item
    /// can be harmed; an item that answers no already needs no record.
    pub fn delete<'a>(
        &mut self,
        mut items: impl Iterator<Item = &'a [u8]>,
        max_deleted: u64,
    ) -> Deletions {
        let mut done = Deletions { recorded: 0, examined: 0 };
        let mut batch = Batch::<MAX_BATCH>::new();
        while let Some(all) = batch.fill(&mut items, self.seed) {
            let lacking = lacking(&self.layers, &batch, all);
            for place in all {
                if self.deleted() >= max_deleted {
                    return done;
                }
                let recorded = !lacking.has(place)
                    && self.deleted.get_or_insert_default().insert(batch.hash(place));
                done.recorded += usize::from(recorded);
                done.examined += 1;
            }
        }
        done
    }
}

/// Those of the `candidates` that none of the layers has.
#[inline(always)]
fn lacking<const N: usize>(layers: &[Layer], batch: &Batch<N>, mut candidates: Members) -> Members {
    const FEW: usize = 4;
    // A few items cannot keep the memory busy, so each one's own misses overlap instead. An absent
    // item stops at a layer's first line; a present one is most likely in the newest layer.
    if let Some((newest, older)) = layers.split_last()
        && candidates.take(FEW + 1).count() <= FEW
    {
        for hash in candidates.map(|place| batch.hash(place)) {
            (1..newest.shape().probes).for_each(|probe| _ = newest.fetch(hash, probe));
            older.iter().for_each(|layer| _ = layer.fetch(hash, 0));
        }
    }
    for layer in layers.iter().rev() {
        if candidates.is_empty() {
            break;
        }
        candidates = candidates.without(layer.may_contain(batch, candidates));
    }
    candidates
}
