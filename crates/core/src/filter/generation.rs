//! A chain of layers under one seed: lookups, growth and deletion.

use super::cpu::{AnyCpu, Cpu, with_best_cpu};
use super::deleted::Deleted;
use super::hash::Hash;
use super::layer::Layer;
use super::lines::{Line, Lines};
use super::sizing::{self, MAX_BYTES, MAX_EXPANSION, MAX_LAYERS, Params, Shape};
use super::{Refusal, Room, search, stream};
use std::ops::ControlFlow;
use xxhash_rust::xxh3::xxh3_64;

/// A layer up to this size stays near the processor, so a line fetched in vain costs little.
pub(super) const CACHED_BYTES: u64 = 1 << 20;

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

    /// Each block of memory that holds lines.
    pub fn blocks(&self) -> impl Iterator<Item = &[Line]> {
        self.layers.iter().flat_map(Layer::blocks)
    }

    /// The false-positive rate that the present load should give.
    pub fn estimated_rate(&self) -> f64 {
        let rates = self.layers.iter().map(|layer| layer.shape().rate_with(layer.items));
        rates.fold(0.0, |any, rate| any + rate - any * rate)
    }

    #[inline]
    pub fn may_contain(&self, item: &[u8]) -> bool {
        let hash = Hash::of(item, self.seed);
        with_best_cpu!(|cpu| search::one(cpu, &self.layers, hash)) && !self.is_deleted(hash)
    }

    /// Starts to fetch what a lookup of the item will need.
    pub fn foresee(&self, item: &[u8]) {
        search::foresee(&self.layers, Hash::of(item, self.seed));
    }

    #[inline(always)]
    fn is_deleted(&self, hash: Hash) -> bool {
        self.deleted.as_ref().is_some_and(|deleted| deleted.contains(hash))
    }

    /// Answers for each item, in order. What `each` does hides the wait for later items' lines.
    pub fn may_contain_each<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        each: impl FnMut(bool),
    ) {
        let only = Some(self.layers[0].shape()).filter(|_| self.layers.len() == 1);
        match only.map(|shape| (shape.probes, shape.bytes())) {
            Some((1, _)) => with_best_cpu!(|cpu| self.stream::<1>(cpu, items, each)),
            Some((2, ..=CACHED_BYTES)) => with_best_cpu!(|cpu| self.stream::<2>(cpu, items, each)),
            _ => with_best_cpu!(|cpu| self.search(cpu, items, each)),
        }
    }

    #[inline(always)]
    fn stream<'a, const PROBES: usize>(
        &self,
        cpu: impl Cpu,
        mut items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(bool),
    ) {
        let probes = self.layers[0].first_probes::<PROBES>();
        let _ = stream::run::<PROBES>(
            &self.layers[0],
            &mut items,
            self.seed,
            #[inline(always)]
            |hashes, lines| {
                let mut found = [true; stream::GROUP];
                for ((found, &hash), &lines) in found.iter_mut().zip(hashes).zip(lines) {
                    for (probe, line) in probes.iter().zip(lines) {
                        *found &= probe.passes(cpu, line, hash);
                    }
                }
                self.answer(hashes, |place| found[place], &mut each)
            },
        );
    }

    #[inline(always)]
    fn search<'a>(
        &self,
        cpu: impl Cpu,
        mut items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(bool),
    ) {
        let _ = search::many(
            cpu,
            &self.layers,
            &mut items,
            self.seed,
            |_| {},
            #[inline(always)]
            |hashes, lacking| self.answer(hashes, |place| !lacking.has(place), &mut each),
        );
    }

    #[inline(always)]
    fn answer(
        &self,
        hashes: &[Hash],
        is_found: impl Fn(usize) -> bool,
        each: &mut impl FnMut(bool),
    ) -> ControlFlow<usize> {
        for (place, &hash) in hashes.iter().enumerate() {
            each(match self.deleted {
                None => is_found(place),
                Some(_) => is_found(place) && !self.is_deleted(hash),
            });
        }
        ControlFlow::Continue(())
    }

    pub(super) fn grow(&mut self, room: Option<&dyn Room>) -> Result<Shape, Refusal> {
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
        let Self { seed, ref layers, ref mut deleted, .. } = *self;
        let record = |hashes: &[Hash], lacking: search::Members| {
            for (place, &hash) in hashes.iter().enumerate() {
                if deleted.as_ref().map_or(0, |deleted| deleted.len()) >= max_deleted {
                    return ControlFlow::Break(place);
                }
                let recorded = !lacking.has(place) && deleted.get_or_insert_default().insert(hash);
                done.recorded += usize::from(recorded);
                done.examined += 1;
            }
            ControlFlow::Continue(())
        };
        let _ = search::many(AnyCpu, layers, &mut items, seed, |_| {}, record);
        done
    }
}
