//! Reading chunks. Memory is asked for at the header, but each segment is taken only when its
//! lines begin to arrive.

use super::{
    Chunk, Damage, Dump, END, GuardSections, PREFIX_SHIFT, dump, end_of_lines, find_line, header,
};
use crate::filter::hash::Hash;
use crate::filter::lines::MAX_SEGMENT_BYTES;
use crate::filter::sizing::LINE_BYTES;
use crate::filter::{Doubt, Filter, Room};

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
        if first.to != 1 || first.stamp != dump::stamp(&filter) {
            return Err(Damage::Malformed);
        }
        for generation in filter.generations() {
            room.admit(0, generation.line_bytes()).map_err(Damage::Refused)?;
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
        if chunk.from != self.position || chunk.stamp != dump::stamp(&self.filter) {
            return Err(Damage::OutOfOrder);
        }
        let end = end_of_lines(&self.filter);
        if chunk.from < end {
            self.push_lines(chunk, end)?;
        } else {
            self.push_deletions(chunk, end)?;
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
            let Filter { live, build, .. } = &mut self.filter;
            let build = build.iter_mut().flat_map(|build| &mut build.generation.layers);
            let layers = live.layers.iter_mut().chain(build);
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
