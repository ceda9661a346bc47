//! The placeholder's data type.
//!
//! A flood makes many confirmed ones, so those allocate nothing. In an RDB a placeholder is one of
//! two codes, which differ in so many bits that they are their own checksum.

use crate::sys::data_type::{DataType, Kind, Reader, Target, Writer};
use crate::sys::{self, Compact, Holds, Key};
use cacheguard_core::guard::{CacheKey, Entry, Placeholder};
use cacheguard_core::protocol::Command;
use std::ffi::CStr;

const PENDING_CODE: u64 = 0x1a5a;
const NULL_CODE: u64 = 0x25a5;
/// The server's own record of a module value, which MEMORY USAGE leaves to the module.
const WRAPPER_BYTES: usize = 16;

pub static PLACEHOLDERS: Kind<Compact<PlaceholderValue>> =
    Kind::new(Compact::new(PlaceholderValue(Placeholder::Null)));

#[derive(Clone, Copy, PartialEq)]
pub struct PlaceholderValue(pub Placeholder);

impl PlaceholderValue {
    fn code(self) -> u64 {
        if self.0 == Placeholder::Null { NULL_CODE } else { PENDING_CODE }
    }

    /// It has no lease.
    fn from_code(code: u64) -> Option<Self> {
        match code {
            NULL_CODE => Some(Self(Placeholder::Null)),
            PENDING_CODE => Some(Self(Placeholder::Pending(None))),
            _ => None,
        }
    }
}

impl DataType for PlaceholderValue {
    type Store = Compact<Self>;
    const NAME: &CStr = c"cg-nullph";
    const VERSION: u8 = 1;

    #[inline(always)]
    fn kind() -> &'static Kind<Compact<Self>> {
        &PLACEHOLDERS
    }

    fn load(reader: &Reader, version: i32, _: &Target) -> Option<Self> {
        let value = (version == Self::VERSION.into()).then(|| reader.number());
        let value = value.and_then(Self::from_code);
        if value.is_none() {
            sys::warn("refused a stored placeholder: it is damaged, or from a later release");
        }
        value
    }

    fn save(&self, writer: &Writer) {
        writer.number(self.code());
    }

    fn rewrite(&self, emit: &mut dyn FnMut(&CStr, &[&[u8]])) {
        emit(Command::GuardApply.spec().name, &[self.0.word().as_bytes()]);
    }

    fn digest(&self) -> impl Iterator<Item = u64> {
        [self.code()].into_iter()
    }

    fn memory_usage(&self) -> usize {
        WRAPPER_BYTES + if self.0 == Placeholder::Null { 0 } else { size_of::<Self>() }
    }

    /// Under another name a DEL of its key would miss it, so its token must die here.
    fn unlinked(&mut self) {
        if let Placeholder::Pending(lease) = &mut self.0 {
            *lease = None;
        }
    }

    fn copy(&self, _: &Target) -> Option<Self> {
        Self::from_code(self.code())
    }
}

impl CacheKey for Key<'_, '_, PlaceholderValue> {
    #[inline(always)]
    fn entry(&self) -> Entry {
        match self.holds() {
            Holds::String => Entry::Value,
            _ => self.get().map_or(Entry::Missing, |value| Entry::Placeholder(value.0)),
        }
    }

    #[inline(always)]
    fn value(&self) -> &[u8] {
        self.string()
    }

    fn expires_at_ms(&self) -> Option<u64> {
        Key::expires_at_ms(self)
    }

    #[inline(always)]
    fn ttl_ms(&self, _: impl FnOnce() -> u64) -> Option<u64> {
        Key::ttl_ms(self)
    }
}
