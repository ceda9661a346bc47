//! Reading chunks. Memory is asked for at the header, but each segment is taken only when its
//! lines begin to arrive.

use super::chunk::{Chunk, Damage};
use super::dump::Dump;
use super::header::{self, GuardSections};
use super::positions::{END, PREFIX_SHIFT, Part, end_of_lines, find_line, part_at, stamp};
use crate::filter::exact::{PAGE_BYTES, PAGE_IDS, Page};
use crate::filter::filter::Filter;
use crate::filter::hash::Hash;
use crate::filter::lines::{LINE_BYTES, MAX_SEGMENT_BYTES};
use crate::filter::room::Room;
use crate::filter::trust::Doubt;
use std::collections::BTreeSet;

/// A filter whose chunks are still arriving. It answers nothing.
#[derive(Clone)]
pub struct Restore {
    filter: Filter,
    guard: GuardSections,
    position: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    More,
    /// Call [`Restore::finish`].
    Complete,
}

impl Restore {
    pub fn start(first: Chunk, room: &dyn Room) -> Result<Self, Damage> {
        if !first.is_first() {
            return Err(Damage::OutOfOrder);
        }
        let (filter, guard) = header::read(first.version, first.payload)?;
        if first.to != 1 || first.stamp != stamp(&filter) {
            return Err(Damage::Malformed);
        }
        for generation in filter.generations() {
            room.admit(0, generation.granted_bytes()).map_err(Damage::Refused)?;
        }
        Ok(Self { filter, guard, position: first.to })
    }

    pub fn guard_sections(&self) -> &GuardSections {
        &self.guard
    }

    /// The filter to come, for its sizes. A lookup in it may panic.
    pub fn layout(&self) -> &Filter {
        &self.filter
    }

    /// The most that taking this chunk can allocate.
    pub fn most_bytes_for(&self, chunk: Chunk) -> u64 {
        self.filter.bytes().min(MAX_SEGMENT_BYTES) + 3 * chunk.payload.len() as u64
    }

    /// Takes the next chunk, or changes nothing.
    pub fn push(&mut self, chunk: Chunk) -> Result<Progress, Damage> {
        if chunk.from != self.position || chunk.stamp != stamp(&self.filter) {
            return Err(Damage::OutOfOrder);
        }
        match part_at(&self.filter, chunk.from) {
            (Part::Lines, end) => self.push_lines(chunk, end)?,
            (_, end) if chunk.to > end => return Err(Damage::Malformed),
            (Part::Deletions, _) => self.push_deletions(chunk, end_of_lines(&self.filter))?,
            (Part::Pages { generation, index }, _) => self.push_pages(chunk, generation, index)?,
        }
        self.position = chunk.to;
        Ok(if chunk.to == END { Progress::Complete } else { Progress::More })
    }

    fn push_lines(&mut self, chunk: Chunk, end: u64) -> Result<(), Damage> {
        let to = if chunk.to == END { end } else { chunk.to };
        if to > end || chunk.payload.len() as u64 != (to - chunk.from) * LINE_BYTES {
            return Err(Damage::Malformed);
        }
        let mut position = chunk.from;
        while position < to {
            let layers = self.filter.generations_mut().flat_map(|it| &mut it.layers);
            let (layer, index) = find_line(layers, position - 1).expect("a line before the end");
            let run = layer.run_mut(index);
            let source = &chunk.payload[((position - chunk.from) * LINE_BYTES) as usize..];
            for (word, &bytes) in run.as_flattened().iter().zip(source.as_chunks().0) {
                word.set(u64::from_le_bytes(bytes));
            }
            position += run.len() as u64;
        }
        Ok(())
    }

    fn push_deletions(&mut self, chunk: Chunk, end: u64) -> Result<(), Damage> {
        let (entries, []) = chunk.payload.as_chunks() else { return Err(Damage::Malformed) };
        let hashes = entries.iter().map(|&bytes| Hash(u128::from_le_bytes(bytes)));
        let is_in_range =
            |hash: Hash| (chunk.from..chunk.to).contains(&(end + (hash.0 >> PREFIX_SHIFT) as u64));
        if !hashes.clone().all(is_in_range) || !hashes.clone().is_sorted_by(|a, b| a < b) {
            return Err(Damage::Malformed);
        }
        hashes.for_each(|hash| _ = self.filter.live.deleted.get_or_insert_default().insert(hash));
        Ok(())
    }

    /// Pages past those that the header allows were made during the dump, and are left out.
    fn push_pages(&mut self, chunk: Chunk, generation: usize, index: usize) -> Result<(), Damage> {
        let generation = self.filter.generations_mut().nth(generation);
        let ids = generation.and_then(|it| it.ids.as_mut()).expect("only an exact set has pages");
        let (entries, []) = chunk.payload.as_chunks::<{ 8 + PAGE_BYTES as usize }>() else {
            return Err(Damage::Malformed);
        };
        let word = |entry: &[u8], place: usize| u64::from_le_bytes(entry.as_chunks().0[place]);
        let mut numbers = BTreeSet::new();
        let is_new = |number| {
            number <= u64::MAX / PAGE_IDS && !ids.has_page(number) && numbers.insert(number)
        };
        if !entries.iter().map(|entry| word(entry, 0)).all(is_new)
            || entries.len() as u64 > chunk.to - chunk.from
            || (index != ids.pages().len() && !ids.is_full())
        {
            return Err(Damage::Malformed);
        }
        for entry in entries.iter().take(ids.max_pages as usize - ids.pages().len()) {
            ids.push_page(word(entry, 0), Page::new(std::array::from_fn(|at| word(entry, 1 + at))));
        }
        Ok(())
    }

    /// The filter, in doubt as every restored filter is.
    ///
    /// # Panics
    /// Before [`Progress::Complete`].
    pub fn finish(mut self) -> Filter {
        assert_eq!(self.position, END, "the last chunk is in");
        self.filter.cast_doubt(Doubt::Restored);
        self.filter
    }

    /// The chunks so far, so that a restore can itself be saved and go on later.
    pub fn dump(&self) -> Dump<'_> {
        let mut dump = Dump::new(&self.filter, self.guard.clone());
        dump.limit = self.position;
        dump
    }
}
