//! Lookups and deletions in a generation.

use super::exact::{Bit, IdSet};
use super::generation::Generation;
use super::hash::Hash;
use super::probe;

/// How many items an exact set sorts at a time into its bitmap's and its layers'.
const ROUND: usize = 256;

/// What a batch of deletions did.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Deletions {
    pub recorded: usize,
    /// How many items came before the first that found the set of deleted items full.
    pub examined: usize,
}

impl Generation {
    #[inline(always)]
    pub fn may_contain(&self, item: &[u8]) -> bool {
        self.lookup(item).is_ok()
    }

    /// Like [`Generation::may_contain`], but a no comes with 64 bits of the item's seeded hash.
    #[inline(always)]
    pub fn lookup(&self, item: &[u8]) -> Result<(), u64> {
        if let Some(bit) = self.find_bit(item) {
            return if bit.is_set() { Ok(()) } else { Err(Hash::of(item, self.seed).0 as u64) };
        }
        let hash = Hash::of(item, self.seed);
        let is_found = probe::contains(&self.layers, hash) && !self.is_deleted(hash);
        if is_found { Ok(()) } else { Err(hash.0 as u64) }
    }

    /// Starts to fetch what a lookup of the item will need.
    pub fn prefetch(&self, item: &[u8]) {
        if self.find_bit(item).is_none() {
            probe::prefetch(&self.layers, Hash::of(item, self.seed));
        }
    }

    #[inline(always)]
    fn find_bit(&self, item: &[u8]) -> Option<Bit<'_>> {
        self.ids.as_ref()?.find(item)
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
        match &self.ids {
            None => self.each_in_layers(items, each),
            Some(ids) => self.each_in_exact_set(ids, items, each),
        }
    }

    fn each_in_layers<'a>(
        &self,
        items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(bool),
    ) {
        probe::contains_each(
            &self.layers,
            self.seed,
            items,
            #[inline(always)]
            |hash, is_found| {
                each(match self.deleted {
                    None => is_found,
                    Some(_) => is_found && !self.is_deleted(hash),
                })
            },
        );
    }

    fn each_in_exact_set<'a>(
        &self,
        ids: &IdSet,
        mut items: impl Iterator<Item = &'a [u8]>,
        mut each: impl FnMut(bool),
    ) {
        let (mut bits, mut len) = ([None; ROUND], ROUND);
        let mut others = Vec::new();
        while len == ROUND {
            len = 0;
            while len < ROUND
                && let Some(item) = items.next()
            {
                bits[len] = ids.find(item);
                if bits[len].is_none() {
                    others.push(item);
                }
                len += 1;
            }
            let (mut found, mut count) = ([false; ROUND], 0);
            if !others.is_empty() {
                self.each_in_layers(others.iter().copied(), |is_found| {
                    found[count % ROUND] = is_found;
                    count += 1;
                });
                others.clear();
            }
            let mut found = found.iter();
            for bit in &bits[..len] {
                each(bit.map_or_else(|| found.next() == Some(&true), Bit::is_set));
            }
        }
    }

    /// Makes items answer no. An id in a bitmap loses its bit. Any other item is recorded, until
    /// the set holds `max_deleted`: its bits stay, so no other item can be harmed.
    pub fn delete<'a>(
        &mut self,
        items: impl Iterator<Item = &'a [u8]>,
        max_deleted: u64,
    ) -> Deletions {
        let Self { seed, ref layers, ref mut deleted, ref mut ids, .. } = *self;
        let mut record = |hash: Hash, is_found: bool| {
            let has_room = deleted.as_ref().map_or(0, |deleted| deleted.len()) < max_deleted;
            has_room.then(|| is_found && deleted.get_or_insert_default().insert(hash))
        };
        let mut done = Deletions::default();
        let mut count = |recorded: bool| {
            done.recorded += usize::from(recorded);
            done.examined += 1;
        };
        match ids {
            None => probe::contains_each(layers, seed, items, |hash, is_found| {
                record(hash, is_found).map(&mut count);
            }),
            Some(ids) => {
                let delete = |item| {
                    ids.remove(item).or_else(|| {
                        let hash = Hash::of(item, seed);
                        record(hash, probe::contains(layers, hash))
                    })
                };
                items.map_while(delete).for_each(count);
            }
        }
        done
    }
}
