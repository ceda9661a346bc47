//! Registers the table of configs. Each one's private data is its `Field`.

use super::{Ctx, ERR, OK, OwnedStr, Str, check};
use crate::host::MODULE;
use crate::host::config::{self, Field, Kind};
use cacheguard_core::protocol::parse_rate;
use redis_module::raw;
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

type Complaint = *mut *mut raw::RedisModuleString;

pub fn register(ctx: &Ctx) -> Result<(), String> {
    fn leak<T>(field: Field<T>) -> *mut c_void {
        Box::into_raw(Box::new(field)).cast()
    }
    for (name, kind) in config::table() {
        let c_name = CString::new(name).expect("a name holds no NUL");
        let (ctx, c_name) = (ctx.raw(), c_name.as_ptr());
        // SAFETY: the context is that of the load. Each field goes with callbacks of its own type.
        let status = unsafe {
            match kind {
                Kind::Number { min, max, is_bytes, field } => {
                    let (data, flags) =
                        (leak(field), u32::from(is_bytes) * raw::REDISMODULE_CONFIG_MEMORY);
                    api!(RedisModule_RegisterNumericConfig)(
                        ctx,
                        c_name,
                        get_number(c_name, data),
                        flags,
                        min as i64,
                        max as i64,
                        Some(get_number),
                        Some(set_number),
                        None,
                        data,
                    )
                }
                Kind::Switch { is_fixed_at_load, field } => {
                    let (data, flags) = (
                        leak(field),
                        u32::from(is_fixed_at_load) * raw::REDISMODULE_CONFIG_IMMUTABLE,
                    );
                    api!(RedisModule_RegisterBoolConfig)(
                        ctx,
                        c_name,
                        get_switch(c_name, data),
                        flags,
                        Some(get_switch),
                        Some(set_switch),
                        None,
                        data,
                    )
                }
                Kind::Rate { field } => {
                    let data = leak(field);
                    let default = CString::new(with(data, |rate: &mut f64| rate.to_string()))
                        .expect("a number holds no NUL");
                    api!(RedisModule_RegisterStringConfig)(
                        ctx,
                        c_name,
                        default.as_ptr(),
                        0,
                        Some(get_rate),
                        Some(set_rate),
                        None,
                        data,
                    )
                }
            }
        };
        check(status, || format!("the server refused the config {name}"))?;
    }
    // SAFETY: the context is that of the load.
    check(unsafe { api!(RedisModule_LoadConfigs)(ctx.raw()) }, || {
        "a cacheguard.* config has a bad value".into()
    })
}

/// # Safety
/// `data` is a leaked `Field<T>`, and the server's lock is held.
unsafe fn with<T, R>(data: *mut c_void, access: impl FnOnce(&mut T) -> R) -> R {
    // SAFETY: the caller's promise.
    let (ctx, field) = unsafe { (Ctx::new(null_mut()), &*data.cast::<Field<T>>()) };
    access(field(&mut MODULE.lock(&ctx)))
}

unsafe extern "C" fn get_number(_: *const c_char, data: *mut c_void) -> i64 {
    // SAFETY: see `register`.
    unsafe { with(data, |number: &mut u64| *number as i64) }
}

/// The server has checked the range.
unsafe extern "C" fn set_number(
    _: *const c_char,
    value: i64,
    data: *mut c_void,
    _: Complaint,
) -> c_int {
    // SAFETY: see `register`.
    unsafe { with(data, |number: &mut u64| *number = value as u64) };
    OK
}

unsafe extern "C" fn get_switch(_: *const c_char, data: *mut c_void) -> c_int {
    // SAFETY: see `register`.
    unsafe { with(data, |switch: &mut bool| (*switch).into()) }
}

unsafe extern "C" fn set_switch(
    _: *const c_char,
    value: c_int,
    data: *mut c_void,
    _: Complaint,
) -> c_int {
    // SAFETY: see `register`.
    unsafe { with(data, |switch: &mut bool| *switch = value != 0) };
    OK
}

unsafe extern "C" fn get_rate(_: *const c_char, data: *mut c_void) -> *mut raw::RedisModuleString {
    thread_local! {
        /// The server borrows the string, so it is kept until the next call.
        static LENT: ManuallyDrop<RefCell<Option<OwnedStr>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    }
    // SAFETY: see `register`.
    let text = OwnedStr::new(unsafe { with(data, |rate: &mut f64| rate.to_string()) }.as_bytes());
    LENT.with(|lent| (**lent.borrow_mut().insert(text)).0)
}

unsafe extern "C" fn set_rate(
    _: *const c_char,
    value: *mut raw::RedisModuleString,
    data: *mut c_void,
    complaint: Complaint,
) -> c_int {
    let parsed = parse_rate(Str(value).as_ref());
    // SAFETY: see `register`. The server frees the complaint.
    unsafe {
        match &parsed {
            Ok(value) => with(data, |rate: &mut f64| *rate = *value),
            Err(error) => {
                *complaint = OwnedStr::new(error.to_string().trim_start_matches("ERR ").as_bytes())
                    .into_raw()
            }
        }
    }
    if parsed.is_ok() { OK } else { ERR }
}
