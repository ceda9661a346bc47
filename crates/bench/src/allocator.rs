//! Starts large blocks on a cache line, as a server's jemalloc does and the C library does not.
//! Otherwise each line of a filter in this process would lie across two.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

pub const CACHE_LINE_BYTES: usize = 64;

#[global_allocator]
static ALLOCATOR: Aligned = Aligned;

struct Aligned;

/// A filter's lines come in powers of two.
fn aligned(layout: Layout) -> Layout {
    let holds_lines = layout.size() >= CACHE_LINE_BYTES && layout.size().is_power_of_two();
    layout.align_to(if holds_lines { CACHE_LINE_BYTES } else { 1 }).unwrap_or(layout)
}

// SAFETY: it is the system's allocator, and a block is freed with the layout that made it.
unsafe impl GlobalAlloc for Aligned {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the size is the caller's.
        unsafe { System.alloc(aligned(layout)) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is from `alloc`.
        unsafe { System.dealloc(block, aligned(layout)) }
    }
}
