//! The server's strings, read as bytes without a copy.

use redis_module::raw;
use std::ptr::null_mut;

/// A string that someone else keeps alive: an argument of the running command, or an [`OwnedStr`].
/// It is only ever borrowed.
#[repr(transparent)]
pub struct Str(pub(super) *mut raw::RedisModuleString);

impl AsRef<[u8]> for Str {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: the string is alive, and the server gives its bytes and their number.
        unsafe {
            let bytes = api!(RedisModule_StringPtrLen)(self.0, &mut len);
            std::slice::from_raw_parts(bytes.cast(), len)
        }
    }
}

pub struct OwnedStr(Str);

impl OwnedStr {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: the server copies this many bytes. With no context, the string is ours to free.
        Self(Str(unsafe {
            api!(RedisModule_CreateString)(null_mut(), bytes.as_ptr().cast(), bytes.len())
        }))
    }

    pub fn of_number(number: u64) -> Self {
        let number = number.try_into().unwrap_or(i64::MAX);
        // SAFETY: as for `new`.
        Self(Str(unsafe { api!(RedisModule_CreateStringFromLongLong)(null_mut(), number) }))
    }

    /// Hands the string over to the server.
    pub(super) fn into_raw(self) -> *mut raw::RedisModuleString {
        std::mem::ManuallyDrop::new(self).0.0
    }
}

impl std::ops::Deref for OwnedStr {
    type Target = Str;

    fn deref(&self) -> &Str {
        &self.0
    }
}

impl Drop for OwnedStr {
    fn drop(&mut self) {
        // SAFETY: this is our one reference; the server counts its own.
        unsafe { api!(RedisModule_FreeString)(null_mut(), self.0.0) };
    }
}
