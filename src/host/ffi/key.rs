//! Open keys, as the two kinds that the module uses.

use super::context::replicated;
use super::registry::{self, Slot};
use super::{Ctx, Str, filter_type, placeholder_type, set_options};
use crate::host::Module;
use crate::host::value::Value;
use cacheguard_core::guard::{Entry, Guarded, Placeholder};
use cacheguard_core::protocol::{Command, Error};
use redis_module::raw;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{NonNull, null_mut};

/// Why a key is opened. No way of opening counts as a change by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Open {
    /// As GET does: it counts as a keyspace hit or miss.
    Read,
    /// To read on the side, in a command that may not write.
    Peek,
    /// To use a filter without changing its size. On 7.0 only a write open escapes the hit count.
    Consult,
    Change,
    /// To change it from the timer, which must not keep it warm.
    Tend,
}

/// It has no size, so that an open key stays in registers on its way out of a `Result`.
pub struct WrongType;

impl From<WrongType> for Error {
    fn from(_: WrongType) -> Self {
        Self::WrongType
    }
}

struct Handle<'a> {
    ctx: &'a Ctx,
    name: &'a Str,
    /// Null for a missing key that was opened for reading.
    raw: *mut raw::RedisModuleKey,
    /// The class and name of the keyspace event to send, if the key has changed.
    event: Option<(c_int, &'static CStr)>,
}

enum Held {
    Nothing,
    String,
    Module(*mut c_void),
}

impl<'a> Handle<'a> {
    /// Opens a key that holds nothing, a string, or a value of `module_type`.
    #[inline(always)]
    fn open(
        ctx: &'a Ctx,
        name: &'a Str,
        how: Open,
        module_type: *mut raw::RedisModuleType,
    ) -> Result<(Self, Held), WrongType> {
        let mode = match how {
            Open::Read => raw::REDISMODULE_READ,
            Open::Peek => {
                raw::REDISMODULE_READ
                    | raw::REDISMODULE_OPEN_KEY_NOSTATS
                    | raw::REDISMODULE_OPEN_KEY_NONOTIFY
                    | raw::REDISMODULE_OPEN_KEY_NOTOUCH
            }
            Open::Consult | Open::Change => raw::REDISMODULE_READ | raw::REDISMODULE_WRITE,
            Open::Tend => {
                raw::REDISMODULE_READ | raw::REDISMODULE_WRITE | raw::REDISMODULE_OPEN_KEY_NOTOUCH
            }
        };
        // SAFETY: the context and the name are live, and a null key has the empty type.
        unsafe {
            let handle = Self {
                ctx,
                name,
                raw: api!(RedisModule_OpenKey)(ctx.raw(), name.0, mode as c_int),
                event: None,
            };
            let held = match api!(RedisModule_KeyType)(handle.raw) as isize {
                raw::REDISMODULE_KEYTYPE_EMPTY => Held::Nothing,
                raw::REDISMODULE_KEYTYPE_STRING => Held::String,
                raw::REDISMODULE_KEYTYPE_MODULE
                    if api!(RedisModule_ModuleTypeGetType)(handle.raw) == module_type =>
                {
                    Held::Module(api!(RedisModule_ModuleTypeGetValue)(handle.raw))
                }
                _ => return Err(WrongType),
            };
            Ok((handle, held))
        }
    }
}

impl Drop for Handle<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the key is open or null, and is not used again. A subscriber to the event may
        // run commands, so it comes last.
        unsafe {
            let Some((class, event)) = self.event else {
                return api!(RedisModule_CloseKey)(self.raw);
            };
            set_options(self.ctx, true);
            api!(RedisModule_CloseKey)(self.raw);
            set_options(self.ctx, false);
            api!(RedisModule_NotifyKeyspaceEvent)(
                self.ctx.raw(),
                class,
                event.as_ptr(),
                self.name.0,
            );
        }
    }
}

/// A command opens its filter once, so the borrows that this gives out are the only ones.
pub struct FilterKey<'a> {
    handle: Handle<'a>,
    slot: Option<NonNull<Slot>>,
    /// If it may change: what the total of all filters holds for it.
    counted_bytes: Option<u64>,
}

/// A key that holds a value, a placeholder or nothing.
pub struct CacheKey<'a> {
    handle: Handle<'a>,
    entry: Entry,
}

impl Ctx {
    #[inline(always)]
    pub fn open_filter<'a>(&'a self, name: &'a Str, how: Open) -> Result<FilterKey<'a>, WrongType> {
        let (handle, slot) = match Handle::open(self, name, how, filter_type::get())? {
            (handle, Held::Module(slot)) => (handle, NonNull::new(slot.cast())),
            (handle, Held::Nothing) => (handle, None),
            (_, Held::String) => return Err(WrongType),
        };
        let mut key = FilterKey { handle, slot, counted_bytes: None };
        if matches!(how, Open::Change | Open::Tend) {
            key.counted_bytes = Some(key.bytes());
            // SAFETY: the slot lives as long as its key. MOVE does not say where a value goes, so
            // the database is noted whenever the filter could gain trust.
            slot.inspect(|&slot| unsafe { Slot::set_db(slot, self.db()) });
        }
        Ok(key)
    }

    #[inline(always)]
    pub fn open_cache<'a>(&'a self, name: &'a Str, how: Open) -> Result<CacheKey<'a>, WrongType> {
        let (handle, held) = Handle::open(self, name, how, placeholder_type::get())?;
        let entry = match held {
            Held::Nothing => Entry::Missing,
            Held::String => Entry::Value,
            // SAFETY: the value is of the placeholder type.
            Held::Module(value) => Entry::Placeholder(unsafe { placeholder_type::read(value) }),
        };
        Ok(CacheKey { handle, entry })
    }
}

impl FilterKey<'_> {
    #[inline]
    pub fn value(&mut self) -> Option<&mut Value> {
        // SAFETY: the slot lives as long as its key, and `self` is borrowed meanwhile.
        self.slot.and_then(|slot| unsafe { Slot::value(slot) }.as_mut())
    }

    #[inline]
    fn bytes(&mut self) -> u64 {
        self.value().map_or(0, |value| value.filter_bytes())
    }

    /// For the guard, to which a half-restored filter is a missing one.
    #[inline]
    pub fn usable(&mut self) -> Option<&mut Guarded> {
        self.value().and_then(Value::whole)
    }

    #[inline]
    pub fn whole(&mut self) -> Result<Option<&mut Guarded>, Error> {
        self.value().map(|value| value.whole().ok_or(Error::HalfRestored)).transpose()
    }

    #[inline]
    pub fn existing(&mut self) -> Result<&mut Guarded, Error> {
        self.whole()?.ok_or(Error::NotFound)
    }

    /// Sets the key, which was opened with [`Open::Change`].
    pub fn put(&mut self, value: Value) {
        let slot = Slot::create(value, self.handle.ctx.db());
        // SAFETY: the key is open for writing. The server frees the old slot and owns the new one.
        unsafe {
            api!(RedisModule_ModuleTypeSetValue)(
                self.handle.raw,
                filter_type::get(),
                slot.as_ptr().cast(),
            )
        };
        self.slot = Some(slot);
        self.counted_bytes = Some(self.bytes());
    }

    /// Makes a filter of a restore that has its last chunk, keeping the key's TTL.
    pub fn finish_restore(&mut self) {
        if let Some(slot) = self.slot {
            // SAFETY: as for `value`.
            let value = unsafe { Slot::value(slot) };
            *value = value.take().map(Value::finish);
        }
    }

    /// Has WATCH, client-side caches and keyspace subscribers hear of a change when the key closes.
    #[inline]
    pub fn announce(&mut self, command: Command) {
        self.handle.event = Some((raw::REDISMODULE_NOTIFY_MODULE, command.spec().name));
    }

    /// Has the timer look at the filter's build, if it has one.
    #[inline]
    pub fn watch_build(&mut self, module: &mut Module) {
        if self.value().is_some_and(|value| value.has_build()) {
            module.watch_build(self.handle.ctx.db(), self.handle.name.as_ref());
        }
    }
}

impl Drop for FilterKey<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(before) = self.counted_bytes {
            registry::recount(before, self.bytes());
        }
    }
}

/// The methods that write need [`Open::Change`].
impl CacheKey<'_> {
    /// What the key held when it was opened.
    #[inline]
    pub fn entry(&self) -> Entry {
        self.entry
    }

    /// The string, in the server's own buffer.
    #[inline]
    pub fn value(&self) -> &[u8] {
        assert!(matches!(self.entry, Entry::Value));
        let mut len = 0;
        // SAFETY: the key holds a string, which cannot change while `self` is borrowed.
        unsafe {
            let bytes = api!(RedisModule_StringDMA)(
                self.handle.raw,
                &mut len,
                raw::REDISMODULE_READ as c_int,
            );
            std::slice::from_raw_parts(bytes.cast(), len)
        }
    }

    /// Writes a placeholder on this node alone. Without a deadline, one that it replaces passes its own on.
    pub fn put(&mut self, placeholder: Placeholder, expires_at_ms: Option<i64>) {
        let (key, kind, value) =
            (self.handle.raw, placeholder_type::get(), placeholder_type::create(placeholder));
        // SAFETY: the key is open for writing. Replacing hands the old value back, to be freed.
        unsafe {
            if let Entry::Placeholder(_) = self.entry {
                let mut old = null_mut();
                api!(RedisModule_ModuleTypeReplaceValue)(key, kind, value, &mut old);
                placeholder_type::free(old);
            } else {
                api!(RedisModule_ModuleTypeSetValue)(key, kind, value);
            }
            expires_at_ms.inspect(|&at_ms| _ = api!(RedisModule_SetAbsExpire)(key, at_ms));
        }
        self.entry = Entry::Placeholder(placeholder);
    }

    /// Writes a placeholder for `command`, replicates it as GUARD.APPLY, and announces it.
    pub fn publish(
        &mut self,
        command: Command,
        placeholder: Placeholder,
        expires_at_ms: Option<i64>,
    ) {
        self.put(placeholder, expires_at_ms);
        self.handle.event = Some((raw::REDISMODULE_NOTIFY_MODULE, command.spec().name));
        let command = Command::GuardApply.spec().name;
        let Handle { ctx, name, .. } = self.handle;
        let (format, at_ms) = expires_at_ms.map_or((c"sc", 0), |at_ms| (c"sccl", at_ms));
        let word = placeholder_type::word(placeholder).as_ptr();
        // SAFETY: the arguments are those of the longer format; the shorter one ignores the rest.
        replicated(unsafe {
            api!(RedisModule_Replicate)(
                ctx.raw(),
                command.as_ptr(),
                format.as_ptr(),
                name.0,
                word,
                c"PXAT".as_ptr(),
                at_ms,
            )
        });
    }

    /// Does all that `SET key value PXAT ms` does, and replicates as that.
    pub fn store(&mut self, value: &Str, expires_at_ms: i64) {
        let Handle { ctx, name, raw: key, .. } = self.handle;
        // SAFETY: the key is open for writing, and the arguments are those of the format.
        replicated(unsafe {
            api!(RedisModule_StringSet)(key, value.0);
            api!(RedisModule_SetAbsExpire)(key, expires_at_ms);
            api!(RedisModule_Replicate)(
                ctx.raw(),
                c"set".as_ptr(),
                c"sscl".as_ptr(),
                name.0,
                value.0,
                c"PXAT".as_ptr(),
                expires_at_ms,
            )
        });
        self.entry = Entry::Value;
        self.handle.event = Some((raw::REDISMODULE_NOTIFY_STRING, c"set"));
    }

    /// Deletes and announces, but does not replicate. Says whether the key held anything.
    pub fn delete(&mut self) -> bool {
        let existed = std::mem::replace(&mut self.entry, Entry::Missing) != Entry::Missing;
        if existed {
            // SAFETY: the key is open for writing.
            unsafe { api!(RedisModule_DeleteKey)(self.handle.raw) };
            self.handle.event = Some((raw::REDISMODULE_NOTIFY_GENERIC, c"del"));
        }
        existed
    }
}
