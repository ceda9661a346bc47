//! The placeholder's data type.
//!
//! A flood makes many confirmed ones, so those allocate nothing: the value is a fixed address.
//! A pending one points to its lease. In an RDB a placeholder is one of two codes, which differ in
//! so many bits that they are their own checksum.

use super::Ctx;
use super::filter_type::{create_type, no_methods};
use cacheguard_core::guard::{Lease, Placeholder};
use cacheguard_core::protocol::Command;
use redis_module::raw;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{dangling_mut, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

const CONFIRMED: *mut c_void = dangling_mut();
const PENDING_CODE: u64 = 0x1a5a;
const NULL_CODE: u64 = 0x25a5;
/// The server's own record of a module value, which MEMORY USAGE leaves to the module.
const WRAPPER_BYTES: usize = 16;

/// Of a placeholder's stored form, which does not change with a filter's.
const VERSION: u8 = 1;

static TYPE: AtomicPtr<raw::RedisModuleType> = AtomicPtr::new(null_mut());
static COUNT: AtomicU64 = AtomicU64::new(0);

#[inline]
pub fn get() -> *mut raw::RedisModuleType {
    TYPE.load(Relaxed)
}

pub fn placeholders() -> u64 {
    COUNT.load(Relaxed)
}

pub fn register(ctx: &Ctx) -> Result<(), String> {
    let methods = raw::RedisModuleTypeMethods {
        rdb_load: Some(load),
        rdb_save: Some(save),
        aof_rewrite: Some(rewrite),
        mem_usage: Some(memory_usage),
        digest: Some(digest),
        free: Some(free),
        unlink: Some(unlink),
        copy: Some(copy),
        ..no_methods()
    };
    create_type(ctx, c"cg-nullph", VERSION, methods).map(|created| TYPE.store(created, Relaxed))
}

pub fn create(placeholder: Placeholder) -> *mut c_void {
    COUNT.fetch_add(1, Relaxed);
    match placeholder {
        Placeholder::Null => CONFIRMED,
        Placeholder::Pending(lease) => Box::into_raw(Box::new(lease)).cast(),
    }
}

/// # Safety
/// The value came from [`create`], here and in the callbacks below.
#[inline]
pub unsafe fn read(value: *const c_void) -> Placeholder {
    if value == CONFIRMED {
        Placeholder::Null
    } else {
        // SAFETY: any other value is a box.
        Placeholder::Pending(unsafe { *value.cast() })
    }
}

pub unsafe extern "C" fn free(value: *mut c_void) {
    COUNT.fetch_sub(1, Relaxed);
    if value != CONFIRMED {
        // SAFETY: it is a box, and the server is done with it.
        drop(unsafe { Box::<Option<Lease>>::from_raw(value.cast()) });
    }
}

/// Its name in GUARD.APPLY.
pub fn word(placeholder: Placeholder) -> &'static CStr {
    if placeholder == Placeholder::Null { c"NULL" } else { c"PENDING" }
}

fn code(value: *const c_void) -> u64 {
    if value == CONFIRMED { NULL_CODE } else { PENDING_CODE }
}

fn from_code(code: u64) -> *mut c_void {
    match code {
        NULL_CODE => create(Placeholder::Null),
        PENDING_CODE => create(Placeholder::Pending(None)),
        _ => null_mut(),
    }
}

unsafe extern "C" fn load(io: *mut raw::RedisModuleIO, version: c_int) -> *mut c_void {
    // SAFETY: `io` is live. After an error the server gives zero, which is no code.
    let read = || unsafe { api!(RedisModule_LoadUnsigned)(io) };
    let value = if version == c_int::from(VERSION) { from_code(read()) } else { null_mut() };
    if value.is_null() {
        super::warn("refused a stored placeholder: it is damaged, or from a later release");
    }
    value
}

unsafe extern "C" fn save(io: *mut raw::RedisModuleIO, value: *mut c_void) {
    // SAFETY: `io` is live.
    unsafe { api!(RedisModule_SaveUnsigned)(io, code(value)) };
}

unsafe extern "C" fn rewrite(
    io: *mut raw::RedisModuleIO,
    name: *mut raw::RedisModuleString,
    value: *mut c_void,
) {
    let command = Command::GuardApply.spec().name.as_ptr();
    // SAFETY: `io` and the value are live, and the arguments are those of the format.
    unsafe {
        api!(RedisModule_EmitAOF)(io, command, c"sc".as_ptr(), name, word(read(value)).as_ptr())
    };
}

unsafe extern "C" fn digest(digest: *mut raw::RedisModuleDigest, value: *mut c_void) {
    // SAFETY: the digest is live.
    unsafe {
        api!(RedisModule_DigestAddLongLong)(digest, code(value) as i64);
        api!(RedisModule_DigestEndSequence)(digest);
    }
}

unsafe extern "C" fn memory_usage(value: *const c_void) -> usize {
    WRAPPER_BYTES + if value == CONFIRMED { 0 } else { size_of::<Option<Lease>>() }
}

/// The value is leaving its key. If RENAME or MOVE has it, a DEL of that key would now miss it, so
/// its token must die here.
unsafe extern "C" fn unlink(_: *mut raw::RedisModuleString, value: *const c_void) {
    if value != CONFIRMED {
        // SAFETY: it is a box, to which nobody holds a reference.
        unsafe { *value.cast_mut().cast::<Option<Lease>>() = None };
    }
}

unsafe extern "C" fn copy(
    _: *mut raw::RedisModuleString,
    _: *mut raw::RedisModuleString,
    value: *const c_void,
) -> *mut c_void {
    from_code(code(value))
}
