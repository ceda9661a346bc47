//! Writing chunks.

use super::{
    Chunk, END, GuardSections, PAYLOAD_BYTES, POSITION_BITS, PREFIX_SHIFT, VERSION, end_of_lines,
    find_line, header,
};
use crate::filter::hash::Hash;
use crate::filter::sizing::LINE_BYTES;
use crate::filter::{Doubt, Filter};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The cursor is not from a dump of this filter as it is now: the filter has grown, a rebuild has
/// begun or ended, or a deleted item has been added again.
#[derive(Debug, PartialEq, Eq)]
pub struct DumpChanged;

/// A view of a filter as chunks. It keeps no state between them.
pub struct Dump<'a> {
    filter: &'a Filter,
    guard: GuardSections,
    doubt: Option<Doubt>,
    stamp: u64,
    /// Short of the end for a filter that is itself half restored.
    pub(super) limit: u64,
}

impl<'a> Dump<'a> {
    pub fn new(filter: &'a Filter, guard: GuardSections) -> Self {
        Self { filter, guard, doubt: filter.trust.doubt, stamp: stamp(filter), limit: END }
    }

    /// Leaves out what is local to a node, for a digest that a replica shares.
    pub fn without_local_state(self) -> Self {
        Self { doubt: None, ..self }
    }

    /// Every chunk with its cursor.
    pub fn chunks(&self) -> impl Iterator<Item = (u64, Vec<u8>)> {
        std::iter::successors(self.chunk_at(0), |(cursor, _)| self.chunk_at(cursor & END))
    }

    /// The chunk after `cursor`, which is 0 at first, and its own cursor. `None` is the end.
    pub fn scan(&self, cursor: u64) -> Result<Option<(u64, Vec<u8>)>, DumpChanged> {
        let position = cursor & END;
        let is_ours = cursor == 0 || cursor == self.cursor(position);
        is_ours.then(|| self.chunk_at(position)).ok_or(DumpChanged)
    }

    /// A position under 20 check bits: 53 in all, to survive a JavaScript number.
    fn cursor(&self, position: u64) -> u64 {
        let revivals = self.filter.live.deleted.as_ref().map_or(0, |deleted| deleted.revivals);
        (self.stamp.wrapping_add(revivals) % (1 << 20)) << POSITION_BITS | position
    }

    fn chunk_at(&self, from: u64) -> Option<(u64, Vec<u8>)> {
        let (payload, to) = match from.checked_sub(end_of_lines(self.filter)) {
            _ if from >= self.limit => return None,
            _ if from == 0 => (header::write(self.filter, self.doubt, &self.guard), 1),
            None => self.lines(from),
            Some(prefix) => self.deletions(prefix),
        };
        let chunk = Chunk {
            version: VERSION,
            stamp: self.stamp,
            from,
            to: to.min(self.limit),
            payload: &payload,
        };
        Some((self.cursor(chunk.to), chunk.to_bytes()))
    }

    fn lines(&self, from: u64) -> (Vec<u8>, u64) {
        let end = end_of_lines(self.filter);
        let to = end.min(self.limit).min(from + PAYLOAD_BYTES as u64 / LINE_BYTES);
        let mut payload = Vec::with_capacity(((to - from) * LINE_BYTES / 8) as usize);
        let mut position = from;
        while position < to {
            let layers = self.filter.generations().flat_map(|generation| &generation.layers);
            let (layer, index) = find_line(layers, position - 1).expect("a line before the end");
            let run = layer.run(index);
            let run = &run[..run.len().min((to - position) as usize)];
            payload.extend(run.as_flattened().iter().map(|word| word.get().to_le_bytes()));
            position += run.len() as u64;
        }
        (
            payload.into_flattened(),
            if to == end && self.filter.live.deleted() == 0 && self.limit == END {
                END
            } else {
                to
            },
        )
    }

    fn deletions(&self, first_prefix: u64) -> (Vec<u8>, u64) {
        let mut payload = Vec::new();
        let start = u128::from(first_prefix).checked_mul(1 << PREFIX_SHIFT);
        let hashes = self.filter.live.deleted.as_ref().zip(start);
        let mut last_prefix = None;
        for hash in
            hashes.into_iter().flat_map(|(deleted, start)| deleted.ascending_from(Hash(start)))
        {
            let prefix = (hash.0 >> PREFIX_SHIFT) as u64;
            if last_prefix.replace(prefix) != Some(prefix) && payload.len() >= PAYLOAD_BYTES {
                return (payload, end_of_lines(self.filter) + prefix);
            }
            payload.extend(hash.0.to_le_bytes());
        }
        (payload, END)
    }
}

pub(super) fn stamp(filter: &Filter) -> u64 {
    filter.generations().fold(0, |stamp, generation| {
        let words = [generation.seed, generation.layers() as u64].map(u64::to_le_bytes);
        xxh3_64_with_seed(words.as_flattened(), stamp)
    })
}
