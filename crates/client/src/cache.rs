//! One table's options, and the names that they give a row.

use crate::codec::{Codec, Json};
use crate::error::BadTemplate;
use crate::keys::Keys;
use redis::Cmd;
use std::fmt::Display;
use std::time::Duration;

/// The cache of one table, whose rows are `T`. It holds no rows and no connection, so threads and
/// tasks share it freely.
///
/// An id is anything that prints as the filter holds it: an integer, a `Uuid`, a string.
pub struct Cache<T> {
    table: String,
    keys: Keys,
    /// The key's template, cut at each `{item}` and then at each `{filter}`.
    template: Vec<Vec<String>>,
    lower: bool,
    pub(crate) timeout: Duration,
    pub(crate) codec: Box<dyn Codec<T>>,
}

/// Where a row is in Redis.
pub(crate) struct Place<'a> {
    pub filter: &'a [u8],
    pub item: String,
    pub key: Vec<u8>,
}

impl<T> Cache<T> {
    /// `table` is the filter's name, as given to `pbf`. Rows are cached as JSON.
    pub fn new(table: &str) -> Self
    where
        Json: Codec<T>,
    {
        Self::with_codec(table, Json)
    }

    pub fn with_codec(table: &str, codec: impl Codec<T> + 'static) -> Self {
        Self {
            table: table.into(),
            keys: Keys::new(table, 0),
            template: cut("{filter}:{item}"),
            lower: false,
            timeout: Duration::from_secs(1),
            codec: Box::new(codec),
        }
    }

    /// As given to `pbf --shards`. The default, 0, means a single filter.
    pub fn shards(self, shards: u16) -> Self {
        Self { keys: Keys::new(&self.table, shards), ..self }
    }

    /// The cache key, as in `pbf follow --cache-key`. The default is `{filter}:{item}`.
    pub fn key(self, template: &str) -> Result<Self, BadTemplate> {
        if !template.contains("{item}") {
            return Err(BadTemplate(template.into()));
        }
        Ok(Self { template: cut(template), ..self })
    }

    /// Lower-cases each id, as `:lower` does in `pbf`.
    pub fn lower(self) -> Self {
        Self { lower: true, ..self }
    }

    /// How long a call waits for another loader, or for a slot to move. The default is 1 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The key at which the row is cached.
    pub fn key_of(&self, id: impl Display) -> String {
        String::from_utf8_lossy(&self.place(&id).key).into_owned()
    }

    pub(crate) fn item(&self, id: &impl Display) -> String {
        if self.lower { id.to_string().to_lowercase() } else { id.to_string() }
    }

    pub(crate) fn place(&self, id: &impl Display) -> Place<'_> {
        let item = self.item(id);
        let filter = self.keys.filter_of(item.as_bytes());
        let mut key = Vec::with_capacity(64);
        for (index, between_items) in self.template.iter().enumerate() {
            for (inner, text) in between_items.iter().enumerate() {
                key.extend_from_slice(match (index, inner) {
                    (0, 0) => b"",
                    (_, 0) => item.as_bytes(),
                    _ => filter,
                });
                key.extend_from_slice(text.as_bytes());
            }
        }
        Place { filter, item, key }
    }
}

impl Place<'_> {
    /// The start of a guard command.
    pub fn command(&self, name: &str) -> Cmd {
        let mut cmd = Cmd::with_capacity(6, 128);
        cmd.arg(name).arg(self.filter).arg(&self.item).arg(&self.key);
        cmd
    }
}

fn cut(template: &str) -> Vec<Vec<String>> {
    template
        .split("{item}")
        .map(|part| part.split("{filter}").map(String::from).collect())
        .collect()
}
