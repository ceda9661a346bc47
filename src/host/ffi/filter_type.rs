//! The filter's data type. In an RDB it is its chunks, then an empty string.

use super::registry::{SLOT_BYTES, Slot};
use super::{Ctx, Str, background, free_without_stall, shield, warn};
use crate::host::MODULE;
use crate::host::room::ServerRoom;
use crate::host::value::Value;
use cacheguard_core::filter::Doubt;
use cacheguard_core::filter::stored::{Chunk, Damage, Progress, VERSION};
use cacheguard_core::protocol::{Command, Error};
use redis_module::raw;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use xxhash_rust::xxh3::xxh3_64;

static TYPE: AtomicPtr<raw::RedisModuleType> = AtomicPtr::new(null_mut());

#[inline]
pub fn get() -> *mut raw::RedisModuleType {
    TYPE.load(Relaxed)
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
        copy2: Some(copy),
        ..no_methods()
    };
    create_type(ctx, c"cg-filter", VERSION, methods).map(|created| TYPE.store(created, Relaxed))
}

pub fn no_methods() -> raw::RedisModuleTypeMethods {
    // SAFETY: every field is a number or an optional function.
    raw::RedisModuleTypeMethods { version: 4, ..unsafe { std::mem::zeroed() } }
}

pub fn create_type(
    ctx: &Ctx,
    name: &CStr,
    version: u8,
    mut methods: raw::RedisModuleTypeMethods,
) -> Result<*mut raw::RedisModuleType, String> {
    // SAFETY: the context is that of the load, and the server copies the methods.
    let created = unsafe {
        api!(RedisModule_CreateDataType)(ctx.raw(), name.as_ptr(), version.into(), &mut methods)
    };
    if created.is_null() {
        Err(format!("another module has the data type {name:?}"))
    } else {
        Ok(created)
    }
}

/// # Safety
/// The pointer is a value of this type, in a callback from the main thread or a forked child.
unsafe fn value<'a>(slot: *const c_void) -> &'a mut Value {
    // SAFETY: the caller's promise.
    let value =
        NonNull::new(slot.cast_mut().cast()).and_then(|slot| unsafe { Slot::value(slot) }.as_mut());
    value.expect("a key's slot holds a value")
}

/// Gives a new value to the server, under the key that `db` and `name` say.
fn adopt(ctx: &Ctx, value: Value, db: c_int, name: *const raw::RedisModuleString) -> *mut c_void {
    if value.has_build() && !name.is_null() {
        MODULE.lock(ctx).watch_build(db, Str(name.cast_mut()).as_ref());
    }
    Slot::create(value, db).as_ptr().cast()
}

unsafe extern "C" fn load(io: *mut raw::RedisModuleIO, version: c_int) -> *mut c_void {
    // SAFETY: loading holds the server's lock, and `io` is live.
    let (ctx, db, name) = unsafe {
        (
            Ctx::new(null_mut()),
            api!(RedisModule_GetDbIdFromIO)(io),
            api!(RedisModule_GetKeyNameFromIO)(io),
        )
    };
    // A full sync has just flushed the old copy, which must be gone before the new one is made.
    background::wait_for_frees();
    let read = || {
        if !(1..=VERSION.into()).contains(&version) {
            return Err(Damage::Version(version.try_into().unwrap_or(u8::MAX)));
        }
        let room = ServerRoom::new(&ctx, MODULE.lock(&ctx).config.max_filter_bytes);
        let mut value = Value::start(Chunk::parse(Buffer::load(io)?.bytes())?, &room)?;
        loop {
            match Buffer::load(io)?.bytes() {
                [] => return Ok(value),
                bytes if value.push(Chunk::parse(bytes)?)? == Progress::Complete => {
                    value = value.finish()
                }
                _ => {}
            }
        }
    };
    match shield(read) {
        Some(Ok(value)) => return adopt(&ctx, value, db, name),
        Some(Err(damage)) => warn(&format!("refused a stored filter: {}", Error::from(damage))),
        None => {}
    }
    null_mut()
}

/// A string that the server has read for us.
struct Buffer(NonNull<u8>, usize);

impl Buffer {
    fn load(io: *mut raw::RedisModuleIO) -> Result<Self, Damage> {
        let mut len = 0;
        // SAFETY: `io` is live. After an error the server gives null, and sets its flag.
        let (bytes, failed) = unsafe {
            (api!(RedisModule_LoadStringBuffer)(io, &mut len), api!(RedisModule_IsIOError)(io) != 0)
        };
        NonNull::new(bytes.cast())
            .map(|bytes| Self(bytes, len))
            .filter(|_| !failed)
            .ok_or(Damage::Checksum)
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the server allocated this many bytes.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr(), self.1) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the buffer is ours, from the server's allocator.
        unsafe { api!(RedisModule_Free)(self.0.as_ptr().cast()) };
    }
}

unsafe extern "C" fn save(io: *mut raw::RedisModuleIO, slot: *mut c_void) {
    // SAFETY: the server passes its own `io` and a value of this type.
    unsafe {
        for chunk in value(slot).dump().chunks().map(|(_, chunk)| chunk).chain([Vec::new()]) {
            api!(RedisModule_SaveStringBuffer)(io, chunk.as_ptr().cast(), chunk.len());
        }
    }
}

unsafe extern "C" fn rewrite(
    io: *mut raw::RedisModuleIO,
    name: *mut raw::RedisModuleString,
    slot: *mut c_void,
) {
    let command = Command::LoadChunk.spec().name.as_ptr();
    // SAFETY: as for `save`, and the arguments are those of the format.
    unsafe {
        for (cursor, chunk) in value(slot).dump().chunks() {
            api!(RedisModule_EmitAOF)(
                io,
                command,
                c"slb".as_ptr(),
                name,
                cursor as i64,
                chunk.as_ptr(),
                chunk.len(),
            );
        }
    }
}

unsafe extern "C" fn digest(digest: *mut raw::RedisModuleDigest, slot: *mut c_void) {
    // SAFETY: the server passes its own digest and a value of this type.
    unsafe {
        for (_, chunk) in value(slot).dump().without_local_state().chunks() {
            api!(RedisModule_DigestAddLongLong)(digest, xxh3_64(&chunk) as i64);
        }
        api!(RedisModule_DigestEndSequence)(digest);
    }
}

unsafe extern "C" fn memory_usage(slot: *const c_void) -> usize {
    // SAFETY: the server passes a value of this type.
    (SLOT_BYTES + unsafe { value(slot) }.bytes()) as usize
}

unsafe extern "C" fn free(slot: *mut c_void) {
    // SAFETY: the server is done with a value of this type.
    if let Some(value) = NonNull::new(slot.cast()).and_then(|slot| unsafe { Slot::destroy(slot) }) {
        free_without_stall(value.filter_bytes(), value);
    }
}

/// The value is leaving its key. If it lives on, RENAME or MOVE has it, and adds will pass it by.
unsafe extern "C" fn unlink(_: *mut raw::RedisModuleString, slot: *const c_void) {
    // SAFETY: the server passes a value of this type, on the main thread.
    unsafe { value(slot) }.cast_doubt(Doubt::Moved);
}

unsafe extern "C" fn copy(
    keys: *mut raw::RedisModuleKeyOptCtx,
    slot: *const c_void,
) -> *mut c_void {
    // SAFETY: COPY holds the server's lock, and passes its keys and a value of this type.
    let (ctx, source, db, name) = unsafe {
        (
            Ctx::new(null_mut()),
            value(slot),
            api!(RedisModule_GetToDbIdFromOptCtx)(keys),
            api!(RedisModule_GetToKeyNameFromOptCtx)(keys),
        )
    };
    let room = ServerRoom::new(&ctx, MODULE.lock(&ctx).config.max_filter_bytes);
    shield(|| source.copy(&room)).flatten().map_or(null_mut(), |copy| adopt(&ctx, copy, db, name))
}
