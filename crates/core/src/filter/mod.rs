//! A blocked, scalable Bloom filter that knows whether it can be believed.
//!
//! A [`Filter`] is a live [`Generation`] and, during a rebuild, a second one that takes every add
//! too. A generation is a seed, a chain of layers and a set of deleted items. A layer is an array
//! of 64-byte lines. An item is hashed once, and sets a few bits in each of a few lines of the
//! first layer that has room.
//!
//! | File | Job |
//! |---|---|
//! | `hash` | Which lines and bits an item has. Part of the stored format |
//! | `sizing` | How many lines a capacity and an error rate need |
//! | `lines`, `layer`, `cpu` | The bits, and probing them |
//! | `search`, `stream` | Two ways to overlap the cache misses of many items |
//! | `trail` | A way to overlap one item's misses with the lookup of its filter |
//! | `generation`, `adding`, `deleted` | Lookups, adds, growth and deletion |
//! | `trust`, `rebuild` | When "no" is evidence, and how a filter is replaced |
//! | `stored` | The bytes of RDB, AOF, DUMP and SCANDUMP |
//!
//! Roads not taken: the classic layout saves 2 to 4% of the bits but misses the cache 7 to 20
//! times an item. A cuckoo filter can delete, but deleting an id that was never added can remove
//! another. Static filters are smaller, but take no adds.

mod adding;
mod batches;
mod cpu;
mod deleted;
mod generation;
mod hash;
mod layer;
mod lines;
mod rebuild;
mod search;
mod shard;
mod sizing;
pub mod stored;
mod stream;
mod trail;
mod trust;

pub use adding::{Added, Growth, WhenFull};
pub use generation::{Deletions, Generation, Plan};
pub use rebuild::{Build, BuildRefusal, Committed};
pub use shard::{Shard, WrongShard};
pub use sizing::{MAX_BYTES, MAX_CAPACITY, MAX_EXPANSION, MAX_LAYERS, MIN_RATE, Params, Shape};
pub use trail::Trails;
pub use trust::{Doubt, State, Trust};

/// Why a filter cannot be made, or cannot take one more item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It does not scale, and holds its capacity.
    Full,
    TooManyLayers,
    /// It would pass the limit on one generation.
    TooLarge,
    /// It does not fit in the server's memory.
    NoMemory,
}

/// Decides on memory before any is allocated.
pub trait Room {
    /// May a generation that takes `held_bytes` have `more_bytes`?
    fn admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal>;
}

/// Room for whatever the format can describe.
pub struct Unlimited;

impl Room for Unlimited {
    fn admit(&self, _: u64, _: u64) -> Result<(), Refusal> {
        Ok(())
    }
}

/// Whether a command is this node's own decision or a replay of another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    /// From a primary or an AOF: applied without checks, and no ground for trust.
    Replay,
}

#[derive(Clone)]
pub struct Filter {
    pub live: Generation,
    build: Option<Box<Build>>,
    shard: Option<Shard>,
    trust: Trust,
    /// Whether anyone chose the capacity, so that a rebuild may size itself from the contents.
    sized: bool,
}

/// How a filter comes to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Creation {
    Reserved,
    /// An add found no filter, perhaps because it had been evicted.
    ByAdd,
    /// A rebuild found no filter.
    ByBuild,
}

/// What a batch of adds did to each generation.
#[derive(Debug, Default)]
pub struct AddReport {
    pub live: Growth,
    pub build: Growth,
}

impl AddReport {
    /// Whether a replica must hear of it. A refusal counts: it puts the filter in doubt.
    pub fn changed(&self) -> bool {
        self.live.changed || self.build.changed || self.refusal().is_some()
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.live.refusal.or(self.build.refusal)
    }
}

impl Filter {
    pub fn new(live: Generation, shard: Option<Shard>, creation: Creation) -> Self {
        let mut trust = Trust::default();
        if creation == Creation::ByAdd {
            trust.cast_doubt(Doubt::CreatedByAdd);
        }
        Self { live, build: None, shard, trust, sized: creation == Creation::Reserved }
    }

    pub fn shard(&self) -> Option<Shard> {
        self.shard
    }

    /// Refuses a batch that holds an item of another shard.
    pub fn check_shard<'a>(
        &self,
        mut items: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), WrongShard> {
        self.shard.map_or(Ok(()), |shard| items.try_for_each(|item| shard.check(item)))
    }

    pub fn trust(&self) -> Trust {
        self.trust
    }

    /// Notes that adds may have passed this filter by, and so its build too.
    pub fn cast_doubt(&mut self, doubt: Doubt) {
        self.trust.cast_doubt(doubt);
        if let Some(build) = &mut self.build {
            build.doubt.get_or_insert(doubt);
        }
    }

    /// Takes the user's word that the filter is complete, whatever the doubt.
    pub fn enforce_by_force(&mut self, origin: Origin) {
        self.trust = Trust::complete(true, origin);
    }

    /// Starts refusing, unless the filter is in doubt.
    pub fn enforce(&mut self, origin: Origin, trust_restored: bool) -> Result<(), Doubt> {
        match (origin, self.trust.doubt(trust_restored)) {
            (Origin::Replay, _) => self.trust.cast_doubt(Doubt::Restored),
            (Origin::Client, Some(doubt)) => return Err(doubt),
            (Origin::Client, None) => {}
        }
        self.trust.enforced = true;
        Ok(())
    }

    pub fn stop_enforcing(&mut self) {
        self.trust.enforced = false;
    }

    /// Adds to the live generation and to the build, whatever the other one answers.
    /// `each` hears the live generation's answers, up to a refusal.
    ///
    /// A replica is told of each new layer first, and then runs this with a `room` that admits
    /// nothing. So it fills, overfills and refuses exactly as its primary did.
    pub fn add<'a>(
        &mut self,
        items: impl Iterator<Item = &'a [u8]> + Clone,
        when_full: WhenFull,
        room: &dyn Room,
        each: impl FnMut(Added),
    ) -> AddReport {
        let live = self.live.add(items.clone(), when_full, room, each);
        if live.refusal.is_some() {
            self.trust.cast_doubt(Doubt::RefusedAdd);
        }
        let build = match &mut self.build {
            Some(build) => build.generation.add(items, WhenFull::Overfill, room, |_| {}),
            None => Growth::default(),
        };
        AddReport { live, build }
    }

    /// The live generation, then the build's.
    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        [&self.live].into_iter().chain(self.build.as_ref().map(|build| &build.generation))
    }

    /// The bytes on the heap.
    pub fn bytes(&self) -> u64 {
        let build = |build: &Build| {
            size_of::<Build>() as u64 + build.generation.bytes() + build.batches.bytes()
        };
        self.live.bytes() + self.build.as_deref().map_or(0, build)
    }
}

#[cfg(test)]
mod tests;
