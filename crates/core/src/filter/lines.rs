//! An array of cache lines, allocated so that nothing is lost to rounding.
//!
//! jemalloc rounds a request up by as much as a quarter, but never a power of two. So the array is
//! split as its length is written in binary: one segment for each set bit, and none over 64 MiB.
//! The highest bit in which an index differs from the length names its segment.

use std::cell::Cell;

/// A cell, so that a batch of adds can hold on to the lines that it has asked for.
pub type Line = [Cell<u64>; 8];

pub const LINE_BYTES: u64 = size_of::<Line>() as u64;
const MAX_SEGMENT_LOG: u32 = 20;
pub const MAX_SEGMENT_BYTES: u64 = LINE_BYTES << MAX_SEGMENT_LOG;

/// Rounds a length up to ten significant bits, which costs under 0.2% and keeps the segments few.
pub fn round_up(len: u32) -> u32 {
    len.next_multiple_of(1 << len.ilog2().saturating_sub(9))
}

/// The length is the owner's to keep, and to pass in: a tiny filter has no bytes to spare. Some
/// entries of the table stay empty, so that finding a line takes no branch.
#[derive(Clone)]
pub struct Lines(Box<[Box<[Line]>]>);

impl Lines {
    /// Lines whose segments are allocated by [`Lines::run_mut`], as their contents arrive.
    pub fn unallocated(len: u32) -> Self {
        Self(vec![Box::default(); segment(len, len - 1) + 1].into())
    }

    /// Zeroed lines. The allocator maps them lazily, so this takes no time.
    pub fn zeroed(len: u32) -> Self {
        let mut lines = Self::unallocated(len);
        let mut index = 0;
        while index < len {
            index += lines.run_mut(len, index).len() as u32;
        }
        lines
    }

    #[inline(always)]
    pub fn view(&self, len: u32) -> View<'_> {
        View { segments: &self.0, len }
    }

    /// Like [`View::run`], but it allocates the segment if need be.
    pub fn run_mut(&mut self, len: u32, index: u32) -> &[Line] {
        let segment = &mut self.0[segment(len, index)];
        if segment.is_empty() {
            *segment = bytemuck::zeroed_slice_box(segment_len(len, index));
        }
        self.view(len).run(index)
    }

    /// The segments that have been allocated.
    pub fn blocks(&self) -> impl Iterator<Item = &[Line]> {
        self.0.iter().map(|segment| &**segment).filter(|segment| !segment.is_empty())
    }

    pub fn bytes(&self, len: u32) -> u64 {
        size_of_val(&*self.0) as u64 + u64::from(len) * LINE_BYTES
    }
}

/// Lines with their length.
#[derive(Clone, Copy)]
pub struct View<'a> {
    segments: &'a [Box<[Line]>],
    pub len: u32,
}

impl<'a> View<'a> {
    #[inline(always)]
    pub fn get(self, index: u32) -> &'a Line {
        let (segment, offset) = self.find(index);
        &segment[offset]
    }

    /// The lines from `index` to the end of its segment.
    pub fn run(self, index: u32) -> &'a [Line] {
        let (segment, offset) = self.find(index);
        &segment[offset..]
    }

    #[inline(always)]
    fn find(self, index: u32) -> (&'a [Line], usize) {
        let segment = &self.segments[segment(self.len, index)];
        (segment, index as usize & (segment.len() - 1))
    }
}

#[inline(always)]
fn segment_len(len: u32, index: u32) -> usize {
    1 << (index ^ len).ilog2().min(MAX_SEGMENT_LOG)
}

/// Neither term ever falls as the index rises, and at the end of each segment one of them rises.
#[inline(always)]
fn segment(len: u32, index: u32) -> usize {
    let (len, index) = (len as usize, index as usize);
    (index >> MAX_SEGMENT_LOG) + (index ^ len).leading_zeros() as usize
        - len.leading_zeros() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_cover_every_index_once() {
        let full = 1 << MAX_SEGMENT_LOG;
        for len in (1..300).chain([full - 1, full, full + 1, 3 * full + 4096 + 64, 8 * full + 1]) {
            let lines = Lines::zeroed(len);
            assert_eq!(lines.blocks().map(<[Line]>::len).sum::<usize>(), len as usize);
            let (view, step) = (lines.view(len), len as usize / 300 + 1);
            let sample = (0..len).step_by(step).chain([len - 1]);
            sample.clone().for_each(|index| view.get(index)[0].set(index.into()));
            sample.for_each(|index| assert_eq!(view.get(index)[0].get(), index.into()));
        }
    }
}
