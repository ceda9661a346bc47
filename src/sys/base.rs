//! What every other file here stands on: status codes, optional functions, the log and panics.

use redis_module::raw;
use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub const OK: c_int = raw::REDISMODULE_OK as c_int;
pub const ERR: c_int = raw::REDISMODULE_ERR as c_int;

/// A function that not every server has.
pub fn find_api(name: &CStr) -> Option<*mut c_void> {
    let mut function: *mut c_void = std::ptr::null_mut();
    // SAFETY: the server writes one pointer to the address given.
    let status = unsafe { api!(RedisModule_GetApi)(name.as_ptr(), (&raw mut function).cast()) };
    (status == OK).then_some(function)
}

pub fn check(status: c_int, failure: impl FnOnce() -> String) -> Result<(), String> {
    if status == OK { Ok(()) } else { Err(failure()) }
}

/// Keeps a panic from unwinding into the server, and logs it.
#[inline(always)]
pub fn shield<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| log_panic(&*panic)).ok()
}

#[cold]
fn log_panic(panic: &dyn std::any::Any) {
    let message = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    warn(&format!(
        "cacheguard met a bug and went on; please report it: {}",
        message.unwrap_or("panic").escape_default()
    ));
}

/// Writes a line to the server's log.
pub fn warn(line: &str) {
    let length = c_int::try_from(line.len()).unwrap_or(c_int::MAX);
    // SAFETY: the format takes a length and that many bytes. A log line needs no context.
    unsafe {
        api!(RedisModule_Log)(
            std::ptr::null_mut(),
            c"warning".as_ptr(),
            c"cacheguard: %.*s".as_ptr(),
            length,
            line.as_ptr(),
        );
    }
}

/// From the server's generator, which the system seeds.
pub fn random() -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the buffer has the length given.
    unsafe { api!(RedisModule_GetRandomBytes)(bytes.as_mut_ptr(), bytes.len()) };
    u64::from_le_bytes(bytes)
}

/// The clock of TTLs.
pub fn unix_ms() -> u64 {
    // SAFETY: it takes nothing.
    unsafe { api!(RedisModule_Milliseconds)() as u64 }
}
