//! A store for small values, of which one is so common that it takes no allocation.

use super::data_type::Store;
use std::ffi::c_void;
use std::ptr::dangling_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const COMMON: *mut c_void = dangling_mut();

pub struct Compact<T> {
    common: T,
    count: AtomicU64,
}

impl<T> Compact<T> {
    pub const fn new(common: T) -> Self {
        Self { common, count: AtomicU64::new(0) }
    }

    /// How many values the server holds.
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }
}

// SAFETY: neither a box nor `COMMON` is null. A visitor gets the box, or a copy of the common value,
// and has no way to open a key meanwhile.
unsafe impl<T: Copy + PartialEq + Sync> Store<T> for Compact<T> {
    #[inline]
    fn put(&self, value: T) -> *mut c_void {
        self.count.fetch_add(1, Relaxed);
        if value == self.common { COMMON } else { Box::into_raw(Box::new(value)).cast() }
    }

    /// A change to the common value is lost.
    #[inline(always)]
    unsafe fn with<R>(&self, raw: *mut c_void, visit: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: any other pointer is a box.
        if raw == COMMON { visit(&mut { self.common }) } else { visit(unsafe { &mut *raw.cast() }) }
    }

    #[inline]
    unsafe fn free(&self, raw: *mut c_void) {
        self.count.fetch_sub(1, Relaxed);
        if raw != COMMON {
            // SAFETY: it is a box, and the server is done with it.
            drop(unsafe { Box::<T>::from_raw(raw.cast()) });
        }
    }
}
