//! A module's data type: the server's callbacks, passed on to a safe trait.

use super::base::shield;
use super::context::Ctx;
use super::lock::Lock;
use super::string::Str;
use redis_module::raw;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub trait DataType: Sized + Send + 'static {
    type Store: Store<Self> + 'static;
    const NAME: &CStr;
    /// What it saves as. The server does not check the version that it loads.
    const VERSION: u8;

    fn kind() -> &'static Kind<Self::Store>;
    /// `None` refuses the data.
    fn load(reader: &Reader, version: i32, to: &Target) -> Option<Self>;
    fn save(&self, writer: &Writer);
    /// Gives `emit` the commands that make the value: each a name and the arguments after the key.
    fn rewrite(&self, emit: &mut dyn FnMut(&CStr, &[&[u8]]));
    /// The numbers that stand for it in DEBUG DIGEST.
    fn digest(&self) -> impl Iterator<Item = u64>;
    fn memory_usage(&self) -> usize;
    /// The value is leaving its key. If it lives on, RENAME or MOVE has it.
    fn unlinked(&mut self);
    /// `None` refuses the COPY.
    fn copy(&self, to: &Target) -> Option<Self>;
    /// This can run on another thread.
    fn free(self) {}
}

/// How values are kept behind the server's pointers.
///
/// # Safety
/// A pointer from `put` is not null, and `with` lends its value to nobody else meanwhile.
pub unsafe trait Store<T>: Sync {
    fn put(&self, value: T) -> *mut c_void;

    /// # Safety
    /// The pointer came from `put` and has not been freed, and the server's lock is held.
    unsafe fn with<R>(&self, raw: *mut c_void, visit: impl FnOnce(&mut T) -> R) -> R;

    /// # Safety
    /// The pointer came from `put`, and the server is done with it. Any thread may call this.
    unsafe fn free(&self, raw: *mut c_void);
}

/// A data type's registration, and its values.
pub struct Kind<S> {
    raw: AtomicPtr<raw::RedisModuleType>,
    pub store: S,
}

impl<S> Kind<S> {
    pub const fn new(store: S) -> Self {
        Self { raw: AtomicPtr::new(null_mut()), store }
    }

    #[inline(always)]
    pub(super) fn raw(&self) -> *mut raw::RedisModuleType {
        self.raw.load(Relaxed)
    }
}

/// The key that a loaded or copied value is for.
pub struct Target {
    pub lock: Lock,
    pub db: i32,
    name: Option<Str>,
}

impl Target {
    /// # Safety
    /// The server's lock is held, and the name is null or live, for as long as the result is.
    unsafe fn new(db: i32, name: *const raw::RedisModuleString) -> Self {
        let name = (!name.is_null()).then(|| Str(name.cast_mut()));
        // SAFETY: the caller's promise.
        Self { lock: unsafe { Lock::new(null_mut()) }, db, name }
    }

    pub fn name(&self) -> Option<&Str> {
        self.name.as_ref()
    }
}

pub struct Reader(*mut raw::RedisModuleIO);

impl Reader {
    /// Zero after an error.
    pub fn number(&self) -> u64 {
        // SAFETY: the stream is live.
        unsafe { api!(RedisModule_LoadUnsigned)(self.0) }
    }

    /// `None` after an error.
    pub fn string(&self) -> Option<Buffer> {
        let mut len = 0;
        // SAFETY: the stream is live. After an error the server gives null, and sets its flag.
        let (bytes, failed) = unsafe {
            let bytes = api!(RedisModule_LoadStringBuffer)(self.0, &mut len);
            (bytes, api!(RedisModule_IsIOError)(self.0) != 0)
        };
        NonNull::new(bytes.cast()).map(|bytes| Buffer(bytes, len)).filter(|_| !failed)
    }
}

/// A string that the server has read for us.
pub struct Buffer(NonNull<u8>, usize);

impl Buffer {
    pub fn bytes(&self) -> &[u8] {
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

pub struct Writer(*mut raw::RedisModuleIO);

impl Writer {
    pub fn number(&self, number: u64) {
        // SAFETY: the stream is live.
        unsafe { api!(RedisModule_SaveUnsigned)(self.0, number) };
    }

    pub fn string(&self, bytes: &[u8]) {
        // SAFETY: the stream is live, and the server copies the bytes.
        unsafe { api!(RedisModule_SaveStringBuffer)(self.0, bytes.as_ptr().cast(), bytes.len()) };
    }
}

pub fn register<T: DataType>(ctx: &Ctx) -> Result<(), String> {
    let mut methods = raw::RedisModuleTypeMethods {
        version: 4,
        rdb_load: Some(load::<T>),
        rdb_save: Some(save::<T>),
        aof_rewrite: Some(rewrite::<T>),
        mem_usage: Some(memory_usage::<T>),
        digest: Some(digest::<T>),
        free: Some(free::<T>),
        unlink: Some(unlink::<T>),
        copy2: Some(copy::<T>),
        // SAFETY: every field is a number or an optional function.
        ..unsafe { std::mem::zeroed() }
    };
    let (name, version) = (T::NAME.as_ptr(), T::VERSION.into());
    // SAFETY: the context is live, and the server copies the methods.
    let created =
        unsafe { api!(RedisModule_CreateDataType)(ctx.raw(), name, version, &mut methods) };
    T::kind().raw.store(created, Relaxed);
    match created.is_null() {
        true => Err(format!("another module has the data type {:?}", T::NAME)),
        false => Ok(()),
    }
}

/// # Safety
/// The server has passed the value to a callback, on the main thread or in a forked child.
unsafe fn with<T: DataType, R>(value: *const c_void, visit: impl FnOnce(&mut T) -> R) -> R {
    // SAFETY: the caller's promise.
    unsafe { T::kind().store.with(value.cast_mut(), visit) }
}

fn adopt<T: DataType>(make: impl FnOnce() -> Option<T>) -> *mut c_void {
    shield(make).flatten().map_or(null_mut(), |value| T::kind().store.put(value))
}

unsafe extern "C" fn load<T: DataType>(io: *mut raw::RedisModuleIO, version: c_int) -> *mut c_void {
    // SAFETY: loading holds the server's lock, and `io` is live.
    let to = unsafe {
        Target::new(api!(RedisModule_GetDbIdFromIO)(io), api!(RedisModule_GetKeyNameFromIO)(io))
    };
    adopt(|| T::load(&Reader(io), version, &to))
}

unsafe extern "C" fn save<T: DataType>(io: *mut raw::RedisModuleIO, value: *mut c_void) {
    // SAFETY: this is such a callback.
    unsafe { with(value, |value: &mut T| value.save(&Writer(io))) }
}

unsafe extern "C" fn rewrite<T: DataType>(
    io: *mut raw::RedisModuleIO,
    name: *mut raw::RedisModuleString,
    value: *mut c_void,
) {
    let mut emit = |command: &CStr, args: &[&[u8]]| {
        let args: Vec<_> = args.iter().map(|arg| super::string::OwnedStr::new(arg)).collect();
        let args: Vec<_> = args.iter().map(|arg| (**arg).0).collect();
        let (command, format) = (command.as_ptr(), c"sv".as_ptr());
        // SAFETY: `io` is live, and the format takes a string, then an array of strings and its length.
        unsafe { api!(RedisModule_EmitAOF)(io, command, format, name, args.as_ptr(), args.len()) };
    };
    // SAFETY: this is such a callback.
    unsafe { with(value, |value: &mut T| value.rewrite(&mut emit)) }
}

unsafe extern "C" fn digest<T: DataType>(digest: *mut raw::RedisModuleDigest, value: *mut c_void) {
    // SAFETY: this is such a callback, and the digest is live.
    unsafe {
        let add = |number: u64| api!(RedisModule_DigestAddLongLong)(digest, number as i64);
        with(value, |value: &mut T| value.digest().for_each(add));
        api!(RedisModule_DigestEndSequence)(digest);
    }
}

unsafe extern "C" fn memory_usage<T: DataType>(value: *const c_void) -> usize {
    // SAFETY: this is such a callback.
    unsafe { with(value, |value: &mut T| value.memory_usage()) }
}

unsafe extern "C" fn free<T: DataType>(value: *mut c_void) {
    // SAFETY: the server is done with a value of this type.
    unsafe { T::kind().store.free(value) }
}

unsafe extern "C" fn unlink<T: DataType>(_: *mut raw::RedisModuleString, value: *const c_void) {
    // SAFETY: this is such a callback.
    unsafe { with(value, T::unlinked) }
}

unsafe extern "C" fn copy<T: DataType>(
    keys: *mut raw::RedisModuleKeyOptCtx,
    value: *const c_void,
) -> *mut c_void {
    // SAFETY: COPY holds the server's lock, and passes its keys and a value of this type.
    unsafe {
        let db = api!(RedisModule_GetToDbIdFromOptCtx)(keys);
        let to = Target::new(db, api!(RedisModule_GetToKeyNameFromOptCtx)(keys));
        adopt(|| with(value, |value: &mut T| value.copy(&to)))
    }
}
