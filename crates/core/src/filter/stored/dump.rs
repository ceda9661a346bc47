//! Writing chunks.

use super::chunk::{Chunk, VERSION};
use super::header::{self, GuardSections};
use super::positions::{
    END, POSITION_BITS, PREFIX_SHIFT, Part, end_of_lines, find_line, part_at, stamp,
};
use crate::filter::exact::PAGE_BYTES;
use crate::filter::filter::Filter;
use crate::filter::generation::Generation;
use crate::filter::hash::Hash;
use crate::filter::lines::LINE_BYTES;
use crate::filter::trust::Doubt;

/// Chunks are small, so that neither saving nor loading needs a second copy or holds the server.
const PAYLOAD_BYTES: usize = 1 << 20;

/// The cursor is not from a dump of this filter as it is now: the filter has grown or dropped its bitmap, a rebuild has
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
    pub fn chunks(self) -> impl Iterator<Item = (u64, Vec<u8>)> {
        std::iter::successors(self.chunk_at(0), move |(cursor, _)| self.chunk_at(cursor & END))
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
        // A bitmap that is dropped moves its ids to lines that may have been read already.
        let blooms = self.filter.generations().filter(|generation| !generation.is_exact()).count();
        (self.stamp.wrapping_add(revivals).wrapping_add(blooms as u64) % (1 << 20)) << POSITION_BITS
            | position
    }

    fn chunk_at(&self, from: u64) -> Option<(u64, Vec<u8>)> {
        let (payload, to) = match part_at(self.filter, from) {
            _ if from >= self.limit => return None,
            _ if from == 0 => (header::write(self.filter, self.doubt, &self.guard), 1),
            (Part::Lines, end) => self.lines(from, end),
            (Part::Deletions, end) => self.deletions(from - end_of_lines(self.filter), end),
            (Part::Pages { generation, index }, end) => {
                let (payload, count) = self.pages(generation, index);
                (payload, count.map_or(end, |count| from + count))
            }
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

    fn lines(&self, from: u64, end: u64) -> (Vec<u8>, u64) {
        let to = end.min(self.limit).min(from + PAYLOAD_BYTES as u64 / LINE_BYTES);
        let mut payload = Vec::with_capacity(((to - from) * LINE_BYTES / 8) as usize);
        let mut position = from;
        while position < to {
            let layers = self.filter.generations().flat_map(|generation| &generation.layers);
            let (layer, index) = find_line(layers, position - 1).expect("a line before the end");
            let run = layer.read(index, (to - position) as usize);
            payload.extend(run.as_flattened().iter().map(|word| word.get().to_le_bytes()));
            position += run.len() as u64;
        }
        let has_more =
            self.filter.live.deleted() > 0 || self.filter.generations().any(Generation::is_exact);
        let is_last = to == end && self.limit == END && !has_more;
        (payload.into_flattened(), if is_last { END } else { to })
    }

    fn deletions(&self, first_prefix: u64, end: u64) -> (Vec<u8>, u64) {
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
        (payload, end)
    }

    /// Some pages from `index` on, and if others follow, how many these are.
    fn pages(&self, generation: usize, index: usize) -> (Vec<u8>, Option<u64>) {
        const MOST: usize = PAYLOAD_BYTES / PAGE_BYTES as usize;
        let ids = self.filter.generations().nth(generation).and_then(|it| it.ids.as_ref());
        let pages = ids.and_then(|ids| ids.pages().get_range(index..)).unwrap_or_default();
        let mut words = Vec::new();
        for (number, page) in pages.iter().take(MOST) {
            words.push(number.to_le_bytes());
            words.extend(page.data.iter().map(|word| word.to_le_bytes()));
        }
        (words.into_flattened(), (pages.len() > MOST).then_some(MOST as u64))
    }
}
