//! The filter's data type. In an RDB it is its chunks, then an empty string.

use crate::clock::CLOCK;
use crate::memory;
use crate::server::{KEY_BYTES, Server};
use crate::state::with_module;
use crate::sys::background::{self, Block, Bulky};
use crate::sys::data_type::{DataType, Kind, Reader, Target, Writer};
use crate::sys::{self, Listed};
use crate::watched::Watched;
use cacheguard_core::engine::{FilterKey, Garbage, ServerRoom, Value};
use cacheguard_core::filter::stored::{Chunk, Damage, VERSION};
use cacheguard_core::filter::{Doubt, Generation};
use cacheguard_core::protocol::{Command, Error};
use std::cell::Cell;
use std::ffi::CStr;
use xxhash_rust::xxh3::xxh3_64;

pub static FILTERS: Kind<Listed<FilterValue>> = Kind::new(Listed::new());

const _: () = assert!(Listed::<FilterValue>::SLOT_BYTES as u64 == KEY_BYTES);

pub struct FilterValue {
    pub key: FilterKey,
    /// MOVE does not say where a value goes, so this is noted whenever the filter could gain trust.
    pub db: i32,
    /// Whether [`Watched`] has its present name.
    is_watched: bool,
}

impl FilterValue {
    pub fn new(key: FilterKey, db: i32) -> Self {
        let value = Self { key, db, is_watched: false };
        memory::recount_filters(0, KEY_BYTES);
        value.resized_from(0);
        value
    }

    /// Keeps the total of all filters, and has new large blocks moved to huge pages.
    #[inline(always)]
    pub fn resized_from(&self, before_bytes: u64) {
        let bytes = self.key.filter_bytes();
        if bytes != before_bytes {
            memory::recount_filters(before_bytes, bytes);
            // Deletions and ranges of ids change the size a little, and often.
            if bytes.abs_diff(before_bytes) >= background::LARGE_BLOCK_BYTES as u64 {
                self.generations().flat_map(blocks).for_each(background::watch);
            }
        }
    }

    #[inline(always)]
    pub fn watch_if_needed(
        &mut self,
        watched: &mut Watched,
        db: impl Fn() -> i32,
        name: &sys::Str,
    ) {
        if !self.is_watched && self.key.needs_watching() {
            watched.insert(db(), name.as_ref());
            self.is_watched = true;
        }
    }

    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        self.key.0.iter().flat_map(Value::generations)
    }

    fn arrive(key: FilterKey, to: &Target) -> Self {
        let mut value = Self::new(key, to.db);
        with_module(&to.lock, |module| {
            module.core.node.data_arrived(CLOCK.now_ms());
            to.name().inspect(|name| value.watch_if_needed(&mut module.watched, || to.db, name));
        });
        value
    }

    fn chunks(&self) -> impl Iterator<Item = (u64, Vec<u8>)> {
        self.key.0.iter().flat_map(|value| value.dump().chunks())
    }
}

pub fn blocks(generation: &Generation) -> impl Iterator<Item = Block> {
    generation.blocks().filter_map(Block::of)
}

pub struct Freed(pub Garbage);

impl Bulky for Freed {
    fn blocks(&self) -> impl Iterator<Item = &[Cell<u64>]> {
        self.0.generations().into_iter().flat_map(Generation::blocks).map(<[_]>::as_flattened)
    }

    fn bytes(&self) -> u64 {
        self.0.generations().into_iter().map(Generation::bytes).sum()
    }
}

/// A filter that is freed without a stall when it is dropped.
struct Owned(FilterKey);

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(value) = self.0.0.take() {
            background::free_without_stall(Freed(Garbage::Value(value)));
        }
    }
}

fn read(reader: &Reader, version: i32, to: &Target) -> Result<FilterKey, Damage> {
    if !(1..=VERSION.into()).contains(&version) {
        return Err(Damage::Version(version.try_into().unwrap_or(u8::MAX)));
    }
    let is_import = to.name().is_some_and(|name| to.lock.is_importing(name));
    let server = Server { lock: &to.lock, is_import };
    let room = with_module(&to.lock, |module| ServerRoom::new(&server, &module.core.config));
    let next = || reader.string().ok_or(Damage::Checksum);
    let mut loading = Owned(FilterKey(Some(Value::start(Chunk::parse(next()?.bytes())?, &room)?)));
    loop {
        match next()?.bytes() {
            [] => return Ok(std::mem::take(&mut loading.0)),
            bytes => loading.0.push(Chunk::parse(bytes)?, sys::system_can_map)?,
        }
        let generations = loading.0.0.iter().flat_map(Value::generations);
        generations.flat_map(blocks).for_each(background::expect_writes);
    }
}

impl DataType for FilterValue {
    type Store = Listed<Self>;
    const NAME: &CStr = c"cg-filter";
    const VERSION: u8 = VERSION;

    #[inline(always)]
    fn kind() -> &'static Kind<Listed<Self>> {
        &FILTERS
    }

    fn load(reader: &Reader, version: i32, to: &Target) -> Option<Self> {
        // A full sync has just flushed the old copy, which must be gone before the new one is made.
        background::wait_for_frees();
        let refuse =
            |damage| sys::warn(&format!("refused a stored filter: {}", Error::from(damage)));
        let mut key = read(reader, version, to).map_err(refuse).ok()?;
        if !to.lock.is_loading() {
            key.note_arrival();
        }
        Some(Self::arrive(key, to))
    }

    fn save(&self, writer: &Writer) {
        self.chunks().for_each(|(_, chunk)| writer.string(&chunk));
        writer.string(&[]);
    }

    fn rewrite(&self, emit: &mut dyn FnMut(&CStr, &[&[u8]])) {
        for (cursor, chunk) in self.chunks() {
            emit(Command::LoadChunk.spec().name, &[cursor.to_string().as_bytes(), &chunk]);
        }
    }

    fn digest(&self) -> impl Iterator<Item = u64> {
        let dumps = self.key.0.iter().map(|value| value.dump().without_local_state());
        dumps.flat_map(|dump| dump.chunks()).map(|(_, chunk)| xxh3_64(&chunk))
    }

    fn memory_usage(&self) -> usize {
        (KEY_BYTES + self.key.0.as_ref().map_or(0, Value::bytes)) as usize
    }

    /// Under another name, adds will pass it by.
    fn unlinked(&mut self) {
        self.key.cast_doubt(Doubt::Moved);
        self.is_watched = false;
    }

    fn copy(&self, to: &Target) -> Option<Self> {
        let server = Server::new(&to.lock);
        let room = with_module(&to.lock, |module| ServerRoom::new(&server, &module.core.config));
        self.key.0.as_ref()?.copy(&room).map(|key| Self::arrive(key, to))
    }

    fn free(self) {
        memory::recount_filters(KEY_BYTES + self.key.filter_bytes(), 0);
        drop(Owned(self.key));
    }
}
