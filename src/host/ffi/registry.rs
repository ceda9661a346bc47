//! Every filter on this server, for the events and totals that concern them all.
//!
//! The server may free a value on another thread (UNLINK, FLUSHALL ASYNC). That thread takes the
//! slot off the list under the lock first, and touches nothing but `index` in any other slot.

use super::Ctx;
use crate::host::value::Value;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const SLOT_BYTES: u64 = size_of::<Slot>() as u64;

/// What the server holds for a filter's key. No reference is ever made to a whole slot.
pub(super) struct Slot {
    /// `None` only for the moment in which a restore becomes a filter.
    value: Option<Value>,
    /// Its place in the list.
    index: u32,
    db: i32,
}

struct List(Vec<NonNull<Slot>>);

// SAFETY: see the top of the file.
unsafe impl Send for List {}

static LIST: Mutex<List> = Mutex::new(List(Vec::new()));
static BYTES: AtomicU64 = AtomicU64::new(0);

fn list() -> MutexGuard<'static, List> {
    LIST.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Slot {
    pub fn create(value: Value, db: i32) -> NonNull<Self> {
        recount(0, SLOT_BYTES + value.filter_bytes());
        let mut list = list();
        let slot = NonNull::from(Box::leak(Box::new(Self {
            value: Some(value),
            index: list.0.len() as u32,
            db,
        })));
        list.0.push(slot);
        slot
    }

    /// # Safety
    /// The slot came from [`Slot::create`] and is not used again. Any thread may call this.
    pub unsafe fn destroy(slot: NonNull<Self>) -> Option<Value> {
        let mut list = list();
        // SAFETY: the slots in the list are alive, and the lock guards their indexes.
        let value = unsafe {
            let index = (*slot.as_ptr()).index;
            list.0.swap_remove(index as usize);
            list.0.get(index as usize).inspect(|moved| (*moved.as_ptr()).index = index);
            Box::from_raw(slot.as_ptr()).value
        };
        if list.0.len() < list.0.capacity() / 4 {
            list.0.shrink_to_fit();
        }
        value.inspect(|value| recount(SLOT_BYTES + value.filter_bytes(), 0))
    }

    /// # Safety
    /// The slot is alive, the server's lock is held, and no other borrow of the value is.
    #[inline]
    pub unsafe fn value<'a>(slot: NonNull<Self>) -> &'a mut Option<Value> {
        // SAFETY: the caller's promise.
        unsafe { &mut (*slot.as_ptr()).value }
    }

    /// # Safety
    /// As for [`Slot::value`].
    #[inline]
    pub unsafe fn set_db(slot: NonNull<Self>, db: i32) {
        // SAFETY: the caller's promise.
        unsafe { (*slot.as_ptr()).db = db };
    }
}

/// Visits each filter with the number of its database. Not for use while a key is open.
pub fn each_filter(_: &Ctx, mut visit: impl FnMut(&mut Value, &mut i32)) {
    for &slot in &list().0 {
        // SAFETY: the list's lock keeps the slot alive, and the context proves the server's lock.
        if let (Some(value), db) = unsafe { (Slot::value(slot), &mut (*slot.as_ptr()).db) } {
            visit(value, db);
        }
    }
}

#[inline]
pub(super) fn recount(before_bytes: u64, after_bytes: u64) {
    if before_bytes != after_bytes {
        BYTES.fetch_add(after_bytes.wrapping_sub(before_bytes), Relaxed);
    }
}

pub fn total_filter_bytes() -> u64 {
    BYTES.load(Relaxed)
}
