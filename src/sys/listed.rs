//! A store for values that are changed in place, outlive their open key, and can all be visited.
//!
//! The server may free a value on another thread (UNLINK, FLUSHALL ASYNC). That thread takes the
//! slot off the list under the lock first, and touches nothing but `index` in any other slot.

use super::data_type::{DataType, Store};
use super::lock::Lock;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What the server points to. No reference is ever made to a whole slot.
struct Slot<T> {
    value: T,
    /// Its place among the live ones.
    index: u32,
}

struct Slots<T> {
    live: Vec<NonNull<Slot<T>>>,
    /// Those that the server freed while some value was held.
    doomed: Vec<NonNull<Slot<T>>>,
}

// SAFETY: see the top of the file.
unsafe impl<T: Send> Send for Slots<T> {}

/// Only the holder of the server's lock writes `holders` and `is_lent`, so they need no atomic
/// updates. A free on another thread follows the command that asked for it, and so sees its holder.
pub struct Listed<T> {
    slots: Mutex<Slots<T>>,
    holders: AtomicU32,
    is_lent: AtomicBool,
    has_doomed: AtomicBool,
}

impl<T: DataType> Listed<T> {
    /// What a value takes besides its own allocations.
    pub const SLOT_BYTES: usize = size_of::<Slot<T>>();

    pub const fn new() -> Self {
        Self {
            slots: Mutex::new(Slots { live: Vec::new(), doomed: Vec::new() }),
            holders: AtomicU32::new(0),
            is_lent: AtomicBool::new(false),
            has_doomed: AtomicBool::new(false),
        }
    }

    fn slots(&self) -> MutexGuard<'_, Slots<T>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    fn lend(&self) -> Loan<'_> {
        assert!(!self.is_lent.load(Relaxed), "a value is borrowed already");
        self.is_lent.store(true, Relaxed);
        Loan(&self.is_lent)
    }

    pub fn for_each(&self, _: &Lock, mut visit: impl FnMut(&mut T)) {
        let _loan = self.lend();
        for slot in &self.slots().live {
            // SAFETY: the list's lock keeps the slot alive, and the loan makes this the one borrow.
            visit(unsafe { &mut (*slot.as_ptr()).value });
        }
    }

    /// Frees the values that were kept for a holder, if none is left.
    #[inline(always)]
    pub fn free_doomed(&self, _: &Lock) {
        if self.has_doomed.load(Relaxed) && self.holders.load(Relaxed) == 0 {
            self.free_doomed_now();
        }
    }

    #[cold]
    fn free_doomed_now(&self) {
        self.has_doomed.store(false, Relaxed);
        let doomed = std::mem::take(&mut self.slots().doomed);
        // SAFETY: they are off the list, the server is done with them, and nobody holds one.
        doomed.into_iter().for_each(|slot| unsafe { Box::from_raw(slot.as_ptr()) }.value.free());
    }

    /// # Safety
    /// The pointer came from `put`, and has not been freed.
    #[inline(always)]
    pub(super) unsafe fn hold<'a>(&'a self, lock: &'a Lock, raw: NonNull<c_void>) -> Held<'a, T> {
        self.holders.store(self.holders.load(Relaxed) + 1, Relaxed);
        Held { store: self, lock, slot: raw.cast() }
    }
}

struct Loan<'a>(&'a AtomicBool);

impl Drop for Loan<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

// SAFETY: a box is not null, and the loan keeps other borrows out.
unsafe impl<T: DataType> Store<T> for Listed<T> {
    fn put(&self, value: T) -> *mut c_void {
        let live = &mut self.slots().live;
        let slot = NonNull::from(Box::leak(Box::new(Slot { value, index: live.len() as u32 })));
        live.push(slot);
        slot.as_ptr().cast()
    }

    #[inline(always)]
    unsafe fn with<R>(&self, raw: *mut c_void, visit: impl FnOnce(&mut T) -> R) -> R {
        let _loan = self.lend();
        // SAFETY: the caller's promise, and the loan.
        visit(unsafe { &mut (*raw.cast::<Slot<T>>()).value })
    }

    unsafe fn free(&self, raw: *mut c_void) {
        let Some(slot) = NonNull::new(raw.cast::<Slot<T>>()) else { return };
        let mut slots = self.slots();
        // SAFETY: the slots in the list are alive, and the lock guards their indexes.
        unsafe {
            let index = (*slot.as_ptr()).index;
            slots.live.swap_remove(index as usize);
            slots.live.get(index as usize).inspect(|moved| (*moved.as_ptr()).index = index);
        }
        if slots.live.len() < slots.live.capacity() / 4 {
            slots.live.shrink_to_fit();
        }
        if self.holders.load(Relaxed) > 0 {
            slots.doomed.push(slot);
            return self.has_doomed.store(true, Relaxed);
        }
        drop(slots);
        // SAFETY: it is off the list, the server is done with it, and nobody holds it.
        unsafe { Box::from_raw(slot.as_ptr()) }.value.free();
    }
}

/// A value that stays alive, whatever becomes of its key.
pub struct Held<'a, T: DataType> {
    store: &'a Listed<T>,
    lock: &'a Lock,
    slot: NonNull<Slot<T>>,
}

impl<T: DataType> Held<'_, T> {
    /// # Panics
    /// If any value of the store is borrowed already.
    #[inline(always)]
    pub fn borrow(&self) -> Borrowed<'_, T> {
        let _loan = self.store.lend();
        // SAFETY: nothing is freed while it has a holder, and the loan makes this the one borrow.
        Borrowed { value: unsafe { &mut (*self.slot.as_ptr()).value }, _loan }
    }
}

pub struct Borrowed<'a, T> {
    value: &'a mut T,
    _loan: Loan<'a>,
}

impl<T> std::ops::Deref for Borrowed<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> std::ops::DerefMut for Borrowed<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.value
    }
}

impl<T: DataType> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.store.holders.store(self.store.holders.load(Relaxed) - 1, Relaxed);
        self.store.free_doomed(self.lock);
    }
}
