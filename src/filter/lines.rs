//! An array of cache lines, allocated so that nothing is lost to rounding.
//!
//! jemalloc rounds a request up by as much as a quarter, but never a power of two. So the array is
//! split as its length is written in binary: one segment for each set bit, and none over 64 MiB.
//! The highest bit in which an index differs from the length names its segment.

use super::sizing::LINE_BYTES;
use std::hint::select_unpredictable;

/// Bytes, not words: an item's bits then seldom share one, which would stall the stores.
pub type Line = [u8; LINE_BYTES as usize];

const MAX_SEGMENT_LOG: u32 = 20;
pub const MAX_SEGMENT_BYTES: u64 = LINE_BYTES << MAX_SEGMENT_LOG;

/// Rounds a length up to ten significant bits, which costs under 0.2% and keeps the segments few.
pub fn round_up(len: u32) -> u32 {
    len.next_multiple_of(1 << len.ilog2().saturating_sub(9))
}

/// The length is the owner's to keep, and to pass in: a tiny filter has no bytes to spare.
#[derive(Clone)]
pub struct Lines(Box<[Box<[u8]>]>);

impl Lines {
    /// Lines whose segments are allocated by [`Lines::run_mut`], as their contents arrive.
    pub fn unallocated(len: u32) -> Self {
        let last = Spot::of(len, (len >> MAX_SEGMENT_LOG << MAX_SEGMENT_LOG).max(1) - 1);
        Self(vec![Box::default(); last.segment as usize + 1].into())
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
    pub fn get(&self, spot: Spot) -> &Line {
        &self.0[spot.segment as usize].as_chunks().0[spot.offset as usize]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, spot: Spot) -> &mut Line {
        &mut self.0[spot.segment as usize].as_chunks_mut().0[spot.offset as usize]
    }

    /// The lines from `index` to the end of its segment.
    pub fn run(&self, len: u32, index: u32) -> &[Line] {
        let spot = Spot::of(len, index);
        &self.0[spot.segment as usize].as_chunks().0[spot.offset as usize..]
    }

    pub fn run_mut(&mut self, len: u32, index: u32) -> &mut [Line] {
        let spot = Spot::of(len, index);
        let segment = &mut self.0[spot.segment as usize];
        if segment.is_empty() {
            *segment = vec![0; size_of::<Line>() << segment_log(len, index)].into();
        }
        &mut segment.as_chunks_mut().0[spot.offset as usize..]
    }

    pub fn bytes(&self, len: u32) -> u64 {
        size_of_val(&*self.0) as u64 + u64::from(len) * LINE_BYTES
    }
}

/// Where a line is.
#[derive(Clone, Copy, Default)]
pub struct Spot {
    segment: u32,
    offset: u32,
}

impl Spot {
    /// The table of segments starts at the lowest set bit of `len`, has an empty entry for each
    /// clear bit, and ends with the full segments.
    #[inline(always)]
    pub fn of(len: u32, index: u32) -> Self {
        let log = segment_log(len, index);
        let lowest = (len | 1 << MAX_SEGMENT_LOG).trailing_zeros();
        let full_before = select_unpredictable(log == MAX_SEGMENT_LOG, index >> MAX_SEGMENT_LOG, 0);
        Self { segment: log - lowest + full_before, offset: index & ((1 << log) - 1) }
    }
}

#[inline(always)]
fn segment_log(len: u32, index: u32) -> u32 {
    ((index ^ len) | 1).ilog2().min(MAX_SEGMENT_LOG)
}

/// Asks the processor to fetch a line that is about to be used.
#[inline]
#[allow(unsafe_code)]
pub fn prefetched(line: &Line) -> &Line {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that cannot fault, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that cannot fault, and every arm64 processor has it.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line.as_ptr(), options(nostack, readonly, preserves_flags));
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_cover_every_index_once() {
        let full = 1 << MAX_SEGMENT_LOG;
        for len in (1..300).chain([full - 1, full, full + 1, 3 * full + 4096 + 64]) {
            let mut lines = Lines::zeroed(len);
            assert_eq!(
                lines.0.iter().map(|segment| segment.len()).sum::<usize>(),
                len as usize * 64
            );
            let sample = (0..len).step_by(len as usize / 300 + 1).chain([len - 1]);
            sample.clone().for_each(|index| {
                lines.get_mut(Spot::of(len, index))[..4].copy_from_slice(&index.to_le_bytes())
            });
            sample.for_each(|index| {
                assert_eq!(lines.get(Spot::of(len, index))[..4], index.to_le_bytes())
            });
        }
    }
}
