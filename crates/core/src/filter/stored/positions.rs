//! Which part of a filter a position stands for.

use crate::filter::filter::Filter;
use crate::filter::generation::{Generation, MAX_PAGES};
use crate::filter::layer::Layer;
use crate::filter::lines::LINE_BYTES;
use std::borrow::Borrow;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const POSITION_BITS: u32 = 33;
pub const END: u64 = (1 << POSITION_BITS) - 1;
/// A deleted hash has the position of its top bits.
pub const PREFIX_SHIFT: u32 = 128 - 24;

/// What a position after the header lies in.
pub enum Part {
    Lines,
    Deletions,
    /// `index` counts the pages of the live generation (0) or the build (1).
    Pages {
        generation: usize,
        index: usize,
    },
}

/// The part that a position is in, and where the next one starts.
pub fn part_at(filter: &Filter, position: u64) -> (Part, u64) {
    let (mut part, mut end) = (Part::Lines, end_of_lines(filter));
    if position < end {
        return (part, end);
    }
    (part, end) = (Part::Deletions, end + (1 << (128 - PREFIX_SHIFT)));
    for (generation, _) in filter.generations().enumerate().filter(|(_, it)| it.is_exact()) {
        let Some(index) = position.checked_sub(end) else { return (part, end) };
        (part, end) =
            (Part::Pages { generation, index: index as usize }, end + u64::from(MAX_PAGES));
    }
    (part, END)
}

/// The position after the last line.
pub fn end_of_lines(filter: &Filter) -> u64 {
    1 + filter.generations().map(Generation::line_bytes).sum::<u64>() / LINE_BYTES
}

/// Finds the layer that holds line `index` of the whole filter, and the line's index there.
pub fn find_line<L: Borrow<Layer>>(
    layers: impl Iterator<Item = L>,
    mut index: u64,
) -> Option<(L, u32)> {
    for layer in layers {
        match index.checked_sub(layer.borrow().shape().lines.into()) {
            Some(beyond) => index = beyond,
            None => return Some((layer, index as u32)),
        }
    }
    None
}

/// Names the generations and their layers, which give the positions their meaning.
pub fn stamp(filter: &Filter) -> u64 {
    filter.generations().fold(0, |stamp, generation| {
        let words = [generation.seed, generation.layers() as u64].map(u64::to_le_bytes);
        xxh3_64_with_seed(words.as_flattened(), stamp)
    })
}
