//! Allocates through the server, so that `used_memory` and `maxmemory` count the module's memory.

use redis_module::raw;
use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;

/// What the server's allocator gives any size that is a multiple of it.
const NATURAL_ALIGN: usize = 16;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

/// # Safety
/// `allocate` gives null or a block of the size asked for.
unsafe fn place(layout: Layout, allocate: impl FnOnce(usize) -> *mut c_void) -> *mut u8 {
    let align = layout.align();
    if align <= NATURAL_ALIGN {
        return allocate(layout.pad_to_align().size()).cast();
    }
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

// SAFETY: the server's allocator is thread-safe. The C library's serves only a load that fails
// before the server has handed out its functions.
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
            let is_inside = layout.align() > NATURAL_ALIGN;
            let block = if is_inside { start.cast::<*mut u8>().sub(1).read() } else { start };
            raw::RedisModule_Free.unwrap_or(libc::free)(block.cast());
        }
    }
}
