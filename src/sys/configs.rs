//! Module configs. Each one's private data is the function that reads and sets it.

use super::base::{ERR, OK, check};
use super::context::Ctx;
use super::lock::Lock;
use super::string::{OwnedStr, Str};
use redis_module::raw;
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

type Complaint = *mut *mut raw::RedisModuleString;

/// Sets the config if it is given a value, and gives the one in effect, which at first is the
/// default. The server has checked a number's range.
pub type Access<T> = Box<dyn Fn(&Lock, Option<T>) -> T>;
/// The same for a text, which it may refuse with a reason.
pub type TextAccess = Box<dyn Fn(&Lock, Option<&[u8]>) -> Result<String, String>>;

pub enum Kind {
    Number { min: u64, max: u64, is_bytes: bool, access: Access<u64> },
    Switch { is_fixed_at_load: bool, access: Access<bool> },
    Text(TextAccess),
}

/// Registers the configs, and takes their values from the server.
pub fn register(ctx: &Ctx, table: Vec<(&str, Kind)>) -> Result<(), String> {
    fn leak<T>(access: T) -> *mut c_void {
        Box::into_raw(Box::new(access)).cast()
    }
    for (name, kind) in table {
        let c_name = CString::new(name).expect("a name holds no NUL");
        let (raw, c_name) = (ctx.raw(), c_name.as_ptr());
        // SAFETY: the context is live. Each function goes with callbacks of its own type.
        let status = unsafe {
            match kind {
                Kind::Number { min, max, is_bytes, access } => {
                    api!(RedisModule_RegisterNumericConfig)(
                        raw,
                        c_name,
                        access(ctx, None) as i64,
                        u32::from(is_bytes) * raw::REDISMODULE_CONFIG_MEMORY,
                        min as i64,
                        max as i64,
                        Some(get_number),
                        Some(set_number),
                        None,
                        leak(access),
                    )
                }
                Kind::Switch { is_fixed_at_load, access } => api!(RedisModule_RegisterBoolConfig)(
                    raw,
                    c_name,
                    access(ctx, None).into(),
                    u32::from(is_fixed_at_load) * raw::REDISMODULE_CONFIG_IMMUTABLE,
                    Some(get_switch),
                    Some(set_switch),
                    None,
                    leak(access),
                ),
                Kind::Text(access) => {
                    let default = CString::new(access(ctx, None)?).expect("a default holds no NUL");
                    api!(RedisModule_RegisterStringConfig)(
                        raw,
                        c_name,
                        default.as_ptr(),
                        0,
                        Some(get_text),
                        Some(set_text),
                        None,
                        leak(access),
                    )
                }
            }
        };
        check(status, || format!("the server refused the config {name}"))?;
    }
    // SAFETY: the context is live.
    check(unsafe { api!(RedisModule_LoadConfigs)(ctx.raw()) }, || {
        "a cacheguard.* config has a bad value".into()
    })
}

/// # Safety
/// `data` is a leaked `F`, and the server's lock is held.
unsafe fn with<F, R>(data: *mut c_void, call: impl FnOnce(&F, &Lock) -> R) -> R {
    // SAFETY: the caller's promise.
    unsafe { call(&*data.cast::<F>(), &Lock::new(null_mut())) }
}

unsafe extern "C" fn get_number(_: *const c_char, data: *mut c_void) -> i64 {
    // SAFETY: see `register`.
    unsafe { with(data, |access: &Access<u64>, lock| access(lock, None) as i64) }
}

unsafe extern "C" fn set_number(
    _: *const c_char,
    value: i64,
    data: *mut c_void,
    _: Complaint,
) -> c_int {
    // SAFETY: see `register`.
    unsafe { with(data, |access: &Access<u64>, lock| access(lock, Some(value as u64))) };
    OK
}

unsafe extern "C" fn get_switch(_: *const c_char, data: *mut c_void) -> c_int {
    // SAFETY: see `register`.
    unsafe { with(data, |access: &Access<bool>, lock| access(lock, None).into()) }
}

unsafe extern "C" fn set_switch(
    _: *const c_char,
    value: c_int,
    data: *mut c_void,
    _: Complaint,
) -> c_int {
    // SAFETY: see `register`.
    unsafe { with(data, |access: &Access<bool>, lock| access(lock, Some(value != 0))) };
    OK
}

unsafe extern "C" fn get_text(_: *const c_char, data: *mut c_void) -> *mut raw::RedisModuleString {
    thread_local! {
        /// The server borrows the string, so it is kept until the next call.
        static LENT: ManuallyDrop<RefCell<Option<OwnedStr>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    }
    // SAFETY: see `register`.
    let text = unsafe { with(data, |access: &TextAccess, lock| access(lock, None)) };
    let text = OwnedStr::new(text.unwrap_or_default().as_bytes());
    LENT.with(|lent| (**lent.borrow_mut().insert(text)).0)
}

unsafe extern "C" fn set_text(
    _: *const c_char,
    value: *mut raw::RedisModuleString,
    data: *mut c_void,
    complaint: Complaint,
) -> c_int {
    // SAFETY: see `register`. The server frees the complaint.
    unsafe {
        match with(data, |access: &TextAccess, lock| access(lock, Some(Str(value).as_ref()))) {
            Ok(_) => OK,
            Err(reason) => {
                *complaint = OwnedStr::new(reason.as_bytes()).into_raw();
                ERR
            }
        }
    }
}
