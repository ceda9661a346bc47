//! Lets a command of one item start its cache miss before it has looked up its filter.
//!
//! A trail is a copy of where a large filter's newest layer was when it was last used. Its
//! addresses are only ever prefetched, so a stale or mistaken one costs a little time and no more.

use super::cpu::prefetch;
use super::generation::{CACHED_BYTES, Generation};
use super::hash::Hash;
use super::lines::{Line, place};
use xxhash_rust::xxh3::xxh3_64;

/// Several for each shard that a node may hold. Names that collide take turns.
const TRAILS: usize = 256;

#[derive(Default)]
struct Trail {
    seed: u64,
    layer: u8,
    /// Zero until a filter has been here.
    probes: u8,
    lines: u32,
    segment_addresses: Vec<usize>,
}

/// By the hash of a filter's name.
pub struct Trails {
    trails: Box<[Trail; TRAILS]>,
    /// Small filters gain nothing, so a run of them is spared the work.
    last_was_large: bool,
}

impl Default for Trails {
    fn default() -> Self {
        Self { trails: Box::new(std::array::from_fn(|_| Trail::default())), last_was_large: false }
    }
}

impl Trails {
    #[inline(always)]
    fn of(&mut self, name: &impl AsRef<[u8]>) -> &mut Trail {
        &mut self.trails[xxh3_64(name.as_ref()) as usize % TRAILS]
    }

    /// Starts to fetch the item's lines.
    #[inline(always)]
    pub fn follow(&mut self, name: &impl AsRef<[u8]>, item: &[u8]) {
        if self.last_was_large {
            self.of(name).addresses(item).for_each(prefetch);
        }
    }

    /// Notes where the generation is now.
    #[inline(always)]
    pub fn leave(&mut self, name: &impl AsRef<[u8]>, generation: &Generation) {
        let (seed, layer) = (generation.seed, generation.layers.len() - 1);
        let (newest, layer) = (&generation.layers[layer], layer as u8);
        let shape = newest.shape();
        self.last_was_large = shape.bytes() > CACHED_BYTES;
        if self.last_was_large {
            let trail = self.of(name);
            // A copy or a restore keeps the seed, and a new generation may get the old memory.
            let last = newest.segment_addresses().next_back();
            if (trail.seed, trail.segment_addresses.last().copied()) != (seed, last) {
                (trail.seed, trail.layer) = (seed, layer);
                (trail.probes, trail.lines) = (shape.probes, shape.lines);
                trail.segment_addresses.clear();
                trail.segment_addresses.extend(newest.segment_addresses());
            }
        }
    }
}

impl Trail {
    #[inline(always)]
    fn addresses(&self, item: &[u8]) -> impl Iterator<Item = usize> {
        let hash = Hash::of(item, self.seed);
        (0..self.probes).map(move |probe| {
            let (segment, offset) = place(self.lines, hash.line(self.layer, probe, self.lines));
            self.segment_addresses[segment] + offset * size_of::<Line>()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::{Params, Plan, Unlimited};

    fn generation(capacity: u64, seed: u64) -> Generation {
        let plan = Plan::new(Params { capacity, rate: 0.001, expansion: 2 }, seed);
        Generation::new(plan.unwrap(), &Unlimited).unwrap()
    }

    #[track_caller]
    fn assert_leads_to_the_newest_lines(trails: &mut Trails, generation: &Generation) {
        trails.leave(b"users", generation);
        let newest = generation.layers.last().unwrap();
        for item in (0..1000_u32).map(u32::to_le_bytes) {
            let hash = Hash::of(&item, generation.seed);
            let lines = (0..newest.shape().probes).map(|probe| newest.probe(probe).fetch(hash));
            let addresses = trails.of(b"users").addresses(&item);
            assert!(addresses.eq(lines.map(|line| line.as_ptr().addr())));
        }
    }

    #[test]
    fn a_trail_keeps_up_with_growth_copies_and_rebuilds() {
        let (trails, mut users) = (&mut Trails::default(), generation(1_000_000, 0));
        assert_leads_to_the_newest_lines(trails, &users);
        users.grow(Some(&Unlimited)).unwrap();
        assert_leads_to_the_newest_lines(trails, &users);
        let mut copy = users.clone();
        assert_leads_to_the_newest_lines(trails, &copy);
        copy.seed = 1;
        assert_leads_to_the_newest_lines(trails, &copy);
        assert_leads_to_the_newest_lines(trails, &generation(80_000_000, 1));
    }

    #[test]
    fn a_small_filter_leaves_none() {
        let mut trails = Trails::default();
        trails.leave(b"users", &generation(100_000, 1));
        assert_eq!(trails.of(b"users").addresses(b"1").count(), 0);
    }
}
