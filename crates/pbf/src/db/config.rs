//! Which filters hold the ids of which tables: what the flags and a config file both come to.

use super::template::{ItemTemplate, KeyTemplate};
use super::url::DbUrl;
use crate::error::{Error, Result};
use cacheguard_core::guard::Settings;
use cacheguard_core::protocol;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Deserializer, de};
use std::collections::BTreeMap;
use std::io::Read;
use std::num::NonZeroU16;
use std::path::Path;

const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Redis's address, which `--url` overrides.
    pub redis: Option<String>,
    #[serde(deserialize_with = "url")]
    pub db: DbUrl,
    /// Names PostgreSQL's slot and publication, which are otherwise named after a filter.
    pub slot: Option<String>,
    /// At least one, each with a name of its own.
    #[serde(rename = "filter", default)]
    pub filters: Vec<FilterSpec>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct FilterSpec {
    /// The filter's key, or the name that its shards share.
    pub name: String,
    /// As the user wrote it, perhaps with a schema.
    pub table: String,
    /// By default the primary key.
    pub item: Option<ItemTemplate>,
    /// Empty if no row is cached under this item.
    #[serde(default = "default_keys")]
    pub cache_keys: Vec<KeyTemplate>,
    #[serde(default)]
    pub owns_keys: bool,
    /// By default as many as exist.
    pub shards: Option<NonZeroU16>,
    /// The false-positive rate, by default the filter's own.
    pub error: Option<f64>,
    /// Names and values for `GUARD.CONFIG`, to be set whenever the filter is made.
    #[serde(default, deserialize_with = "settings")]
    pub settings: Vec<(String, String)>,
}

impl FilterSpec {
    pub fn new(name: &str, table: &str) -> Self {
        Self {
            name: name.into(),
            table: table.into(),
            item: None,
            cache_keys: default_keys(),
            owns_keys: false,
            shards: None,
            error: None,
            settings: Vec::new(),
        }
    }

    fn check(&self) -> Result<(), String> {
        if self.name.is_empty() || self.table.is_empty() {
            return Err("its name and its table must not be empty".into());
        }
        if self.error.is_some_and(|rate| !(0.0 < rate && rate < 1.0)) {
            return Err("error must be between 0 and 1, such as 0.001".into());
        }
        let pairs = self.settings.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let words = |bad| protocol::Error::from(bad).to_string().replacen("ERR ", "", 1);
        Settings::default().with(pairs).map(drop).map_err(words)
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let config = read_text(path).and_then(|text| Self::parse(&text));
        config.map_err(|flaw| Error::new(format!("{}: {flaw}", path.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        // The parser's own report quotes the line, which may hold a password.
        let config: Self = toml::from_str(text).map_err(|error| match error.span() {
            Some(span) if span.end > 0 => {
                format!("line {}: {}", line_at(text.as_bytes(), span.start), error.message())
            }
            _ => error.message().to_owned(),
        })?;
        config.check().map(|()| config)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.filters.is_empty() {
            return Err("there is no [[filter]]".into());
        }
        let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '_');
        if self.slot.as_ref().is_some_and(|slot| slot.len() > 50 || !slot.chars().all(is_plain)) {
            return Err("a slot's name takes up to 50 of a-z, 0-9 and _".into());
        }
        for (index, filter) in self.filters.iter().enumerate() {
            filter.check().map_err(|flaw| format!("filter `{}`: {flaw}", filter.name))?;
            if self.filters[..index].iter().any(|earlier| earlier.name == filter.name) {
                return Err(format!("two filters are named `{}`", filter.name));
            }
        }
        Ok(())
    }
}

/// Takes UTF-8, and UTF-16 with a byte order mark, with any kind of line end.
fn read_text(path: &Path) -> Result<String, String> {
    let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut bytes = Vec::new();
    (decoder.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err("it is over 1 MiB, too large for a config file".into());
    }
    match std::str::from_utf8(&bytes) {
        Ok(text) if text.contains('\0') => Err("it holds NUL bytes; save it as UTF-8".into()),
        Ok(text) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        Err(error) => Err(format!(
            "line {} is not UTF-8; save the file as UTF-8",
            line_at(&bytes, error.valid_up_to())
        )),
    }
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

fn default_keys() -> Vec<KeyTemplate> {
    vec![KeyTemplate::default()]
}

fn url<'de, D: Deserializer<'de>>(input: D) -> Result<DbUrl, D::Error> {
    DbUrl::parse(&String::deserialize(input)?).map_err(de::Error::custom)
}

fn settings<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(String, String)>, D::Error> {
    let pairs = BTreeMap::<String, toml::Value>::deserialize(input)?.into_iter();
    let pairs = pairs.map(|(name, value)| match value {
        toml::Value::String(text) => Ok((name, text)),
        toml::Value::Integer(number) => Ok((name, number.to_string())),
        toml::Value::Boolean(on) => Ok((name, u8::from(on).to_string())),
        _ => Err(de::Error::custom(format!("{name} must be a whole number or a string"))),
    });
    pairs.collect()
}
