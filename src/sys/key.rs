//! Open keys.

use super::compact::Compact;
use super::context::Ctx;
use super::data_type::{DataType, Store};
use super::listed::{Held, Listed};
use super::string::Str;
use redis_module::raw;
use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// As GET does: it counts as a keyspace hit or miss.
    Read,
    /// To read, leaving no trace in the statistics or the key's warmth.
    Peek,
    /// It does not count as a change by itself. On 7.0 nothing else escapes the hit count.
    Write,
    /// To write without keeping the key warm.
    WriteCold,
}

/// It has no size, so that an open key stays in registers on its way out of a `Result`.
pub struct WrongType;

/// The keyspace event of a change.
#[derive(Clone, Copy)]
pub enum Event {
    Module(&'static CStr),
    Set,
    Del,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Nothing,
    String,
    /// A value of the key's data type.
    Value,
}

/// The right to open keys. Each call from the server gets one.
pub struct Keyspace<'c>(pub(super) &'c Ctx);

/// A key that holds nothing, a string, or a `T`. The methods that write need a mode that does.
pub struct Key<'k, 'c, T> {
    ctx: &'c Ctx,
    name: &'k Str,
    /// Null for a missing key that was opened for reading.
    raw: *mut raw::RedisModuleKey,
    holds: Holds,
    value: *mut c_void,
    borrows: PhantomData<(&'k mut Keyspace<'c>, T)>,
}

impl<'c> Keyspace<'c> {
    /// For an event, whose context is no client's.
    pub fn select(&mut self, db: i32) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_SelectDb)(self.0.raw(), db) };
    }

    #[inline(always)]
    pub fn open<'k, T: DataType>(
        &'k mut self,
        name: &'k Str,
        mode: Mode,
    ) -> Result<Key<'k, 'c, T>, WrongType> {
        let (read, cold) = (raw::REDISMODULE_READ, raw::REDISMODULE_OPEN_KEY_NOTOUCH);
        let unseen = raw::REDISMODULE_OPEN_KEY_NOSTATS | raw::REDISMODULE_OPEN_KEY_NONOTIFY;
        let flags = match mode {
            Mode::Read => read,
            Mode::Peek => read | unseen | cold,
            Mode::Write => read | raw::REDISMODULE_WRITE,
            Mode::WriteCold => read | raw::REDISMODULE_WRITE | cold,
        };
        // SAFETY: the context and the name are live, and a null key has the empty type.
        unsafe {
            let raw = api!(RedisModule_OpenKey)(self.0.raw(), name.0, flags as c_int);
            let (holds, value) = (Holds::Nothing, null_mut());
            let mut key = Key { ctx: self.0, name, raw, holds, value, borrows: PhantomData };
            match api!(RedisModule_KeyType)(raw) as isize {
                raw::REDISMODULE_KEYTYPE_EMPTY => {}
                raw::REDISMODULE_KEYTYPE_STRING => key.holds = Holds::String,
                raw::REDISMODULE_KEYTYPE_MODULE
                    if api!(RedisModule_ModuleTypeGetType)(raw) == T::kind().raw() =>
                {
                    key.holds = Holds::Value;
                    key.value = api!(RedisModule_ModuleTypeGetValue)(raw);
                }
                _ => return Err(WrongType),
            }
            Ok(key)
        }
    }
}

impl<T: DataType> Key<'_, '_, T> {
    #[inline(always)]
    pub fn holds(&self) -> Holds {
        self.holds
    }

    /// The string, in the server's own buffer. It is empty if the key holds none.
    #[inline(always)]
    pub fn string(&self) -> &[u8] {
        if self.holds != Holds::String {
            return &[];
        }
        let (mut len, mode) = (0, raw::REDISMODULE_READ as c_int);
        // SAFETY: the key holds a string, which cannot change while `self` is borrowed.
        unsafe {
            let bytes = api!(RedisModule_StringDMA)(self.raw, &mut len, mode);
            std::slice::from_raw_parts(bytes.cast(), len)
        }
    }

    /// In Unix milliseconds.
    pub fn expires_at_ms(&self) -> Option<u64> {
        // SAFETY: the key is open, and holds something.
        let at_ms = || unsafe { api!(RedisModule_GetAbsExpire)(self.raw) };
        (self.holds != Holds::Nothing).then(at_ms)?.try_into().ok()
    }

    /// From Redis 7.2 on this reads no clock.
    #[inline(always)]
    pub fn ttl_ms(&self) -> Option<u64> {
        // SAFETY: the key is open, and holds something.
        let ttl_ms = || unsafe { api!(RedisModule_GetExpire)(self.raw) };
        (self.holds != Holds::Nothing).then(ttl_ms)?.try_into().ok()
    }

    /// Sets the key, and closes it. Without a deadline, a `T` that it replaces passes its own on.
    #[inline(always)]
    pub fn put(self, value: T, expires_at_ms: Option<u64>, event: Option<Event>) {
        let (kind, value) = (T::kind(), T::kind().store.put(value));
        // SAFETY: the key is open. Replacing hands the old value back, and a refusal the new one.
        unsafe {
            let mut unused = value;
            if self.holds == Holds::Value {
                api!(RedisModule_ModuleTypeReplaceValue)(self.raw, kind.raw(), value, &mut unused);
                kind.store.free(unused);
            } else if api!(RedisModule_ModuleTypeSetValue)(self.raw, kind.raw(), value) != 0 {
                kind.store.free(unused);
            }
        }
        expires_at_ms.inspect(|&at_ms| self.expire_at(at_ms));
        self.close(event);
    }

    /// Does all that `SET key value PXAT ms` does but replicate, and closes the key.
    #[inline(always)]
    pub fn set_string(self, value: &Str, expires_at_ms: u64) {
        // SAFETY: the key is open, and the server retains the string.
        unsafe { api!(RedisModule_StringSet)(self.raw, value.0) };
        self.expire_at(expires_at_ms);
        self.close(Some(Event::Set));
    }

    #[inline(always)]
    fn expire_at(&self, at_ms: u64) {
        let at_ms = at_ms.try_into().unwrap_or(i64::MAX);
        // SAFETY: the key is open.
        unsafe { api!(RedisModule_SetAbsExpire)(self.raw, at_ms) };
    }

    /// Deletes what the key holds, if anything, and closes it.
    pub fn delete(self) {
        if self.holds != Holds::Nothing {
            // SAFETY: the key is open.
            unsafe { api!(RedisModule_DeleteKey)(self.raw) };
            self.close(Some(Event::Del));
        }
    }

    /// With an event, WATCH, client-side caches and keyspace subscribers hear of a change.
    #[inline(always)]
    pub fn close(self, event: Option<Event>) {
        let (class, event) = match event {
            None => return,
            Some(Event::Module(name)) => (raw::REDISMODULE_NOTIFY_MODULE, name),
            Some(Event::Set) => (raw::REDISMODULE_NOTIFY_STRING, c"set"),
            Some(Event::Del) => (raw::REDISMODULE_NOTIFY_GENERIC, c"del"),
        };
        let (ctx, name) = (self.ctx, self.name);
        ctx.signal_on_close(true);
        drop(self);
        ctx.signal_on_close(false);
        // SAFETY: the context and the name are live, and no key is open.
        unsafe { api!(RedisModule_NotifyKeyspaceEvent)(ctx.raw(), class, event.as_ptr(), name.0) };
    }
}

impl<'c, T: DataType<Store = Listed<T>>> Key<'_, 'c, T> {
    #[inline(always)]
    pub fn hold(&self) -> Option<Held<'c, T>> {
        // SAFETY: the value is the open key's.
        NonNull::new(self.value).map(|raw| unsafe { T::kind().store.hold(self.ctx, raw) })
    }
}

impl<T: DataType<Store = Compact<T>> + Copy + PartialEq + Sync> Key<'_, '_, T> {
    #[inline(always)]
    pub fn get(&self) -> Option<T> {
        // SAFETY: the value is the open key's.
        let read = || unsafe { T::kind().store.with(self.value, |value| *value) };
        (self.holds == Holds::Value).then(read)
    }
}

impl<T> Drop for Key<'_, '_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the key is open or null, and is not used again.
        unsafe { api!(RedisModule_CloseKey)(self.raw) };
    }
}
