//! Allocates through the server, so that `used_memory` and `maxmemory` count the module's memory.
//! Outside a server (the tool, tests, benchmarks) it uses the C library.

use super::background;
use redis_module::raw;
use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;

/// What either allocator gives any size that is a multiple of it.
const NATURAL_ALIGN: usize = 16;
const CACHE_LINE_BYTES: usize = 64;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

fn is_in_server() -> bool {
    // SAFETY: it is written once, when the module loads, before the module allocates.
    unsafe { raw::RedisModule_Alloc }.is_some()
}

/// The alignment that a block must be given by hand, if any. Each line of a filter should lie in
/// one cache line, which the server's jemalloc sees to for a power of two and the C library does not.
fn extra_align(layout: Layout) -> Option<usize> {
    let wanted = if !is_in_server() && layout.size() >= 4096 { CACHE_LINE_BYTES } else { 1 };
    Some(layout.align().max(wanted)).filter(|&align| align > NATURAL_ALIGN)
}

/// # Safety
/// `allocate` gives null or a block of the size asked for.
unsafe fn place(layout: Layout, allocate: impl FnOnce(usize) -> *mut c_void) -> *mut u8 {
    let Some(align) = extra_align(layout) else {
        let block = allocate(layout.pad_to_align().size()).cast();
        background::note_allocated(block, layout.size());
        return block;
    };
    // It goes inside a larger block, just after that block's address.
    let block = allocate(layout.size() + align).cast::<u8>();
    if block.is_null() {
        return block;
    }
    // SAFETY: the block is aligned to a word at least, so there is a word before the start.
    unsafe {
        let start = block.add(align - block.addr() % align);
        start.cast::<*mut u8>().sub(1).write(block);
        start
    }
}

// SAFETY: both allocators are thread-safe, and a block is freed by the one that made it.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: either is a malloc.
        unsafe { place(layout, |size| raw::RedisModule_Alloc.unwrap_or(libc::malloc)(size)) }
    }

    /// Calloc maps zero pages lazily, where filling them would hold the server.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: either is a calloc.
        unsafe { place(layout, |size| raw::RedisModule_Calloc.unwrap_or(libc::calloc)(1, size)) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: this undoes `place` for the same layout.
        unsafe {
            let block = if extra_align(layout).is_some() {
                start.cast::<*mut u8>().sub(1).read()
            } else {
                background::release(start, layout.size());
                start
            };
            raw::RedisModule_Free.unwrap_or(libc::free)(block.cast());
        }
    }
}
