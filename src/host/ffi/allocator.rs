//! Allocates through the server, so that `used_memory` and `maxmemory` count the module's memory.
//! Outside a server (the tool, tests, benchmarks) it is the system's allocator.

use super::background;
use redis_module::raw;
use std::alloc::{GlobalAlloc, Layout, System};

/// What the server's allocator gives any size that is a multiple of it. jemalloc also aligns a
/// power of two to itself, up to a page, which puts each line of a filter in one cache line.
const NATURAL_ALIGN: usize = 16;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

fn is_in_server() -> bool {
    // SAFETY: it is written once, when the module loads, before the module allocates.
    unsafe { raw::RedisModule_Alloc }.is_some()
}

/// # Safety
/// `allocate` gives a block of the size asked for.
unsafe fn place(layout: Layout, allocate: impl FnOnce(usize) -> *mut u8) -> *mut u8 {
    if layout.align() <= NATURAL_ALIGN {
        let block = allocate(layout.pad_to_align().size());
        background::note_allocated(block, layout.size());
        return block;
    }
    // A rare type in the standard library wants more. It is placed inside a larger block, just
    // after the block's address.
    let block = allocate(layout.size() + layout.align());
    // SAFETY: the block is aligned to a word at least, so there is a word before the start.
    unsafe {
        let start = block.add(layout.align() - block.addr() % layout.align());
        start.cast::<*mut u8>().sub(1).write(block);
        start
    }
}

// SAFETY: the server's allocator is thread-safe and never returns null, and a block is freed by
// the allocator that made it.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout is passed on.
        unsafe {
            match raw::RedisModule_Alloc {
                Some(alloc) => place(layout, |size| alloc(size).cast()),
                None => System.alloc(layout),
            }
        }
    }

    /// Calloc maps zero pages lazily, where filling them would hold the server.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        unsafe {
            match raw::RedisModule_Calloc {
                Some(calloc) => place(layout, |size| calloc(1, size).cast()),
                None => System.alloc_zeroed(layout),
            }
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: this undoes `place` for the same layout.
        unsafe {
            if !is_in_server() {
                System.dealloc(start, layout);
            } else if layout.align() <= NATURAL_ALIGN {
                background::release(start, layout.size());
                api!(RedisModule_Free)(start.cast());
            } else {
                api!(RedisModule_Free)(start.cast::<*mut u8>().sub(1).read().cast());
            }
        }
    }
}
