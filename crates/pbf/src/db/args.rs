//! The flags that name a table, or a config file in their place.

use super::config::{Config, FilterSpec};
use super::template::{ItemTemplate, KeyTemplate};
use super::url::DbUrl;
use crate::error::{Error, Result};
use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;

#[derive(Clone, clap::Args)]
pub struct Tables {
    /// The filter's key, or the name that its shards share. With --config, only this filter
    #[arg(value_name = "FILTER", required_unless_present = "config")]
    pub name: Option<OsString>,
    /// Use the N filters {FILTER:0}, {FILTER:1}... [default: as many as exist]
    #[arg(long, value_name = "N", conflicts_with = "config")]
    pub shards: Option<NonZeroU16>,
    /// A postgres:// or mysql:// address. Put the password in PGPASSWORD or MYSQL_PWD
    #[arg(long, value_name = "URL", conflicts_with = "config")]
    pub db: Option<String>,
    /// The table that holds the ids
    #[arg(long, value_name = "TABLE", conflicts_with = "config", requires = "db")]
    pub table: Option<String>,
    /// How a row is spelled, such as '{tenant}:{email:lower}' [default: the primary key]
    #[arg(long, value_name = "TEMPLATE", conflicts_with = "config", requires = "db")]
    pub item: Option<ItemTemplate>,
    /// Read the database and any number of filters from this TOML file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct CacheKeys {
    /// Where a row is cached; may be repeated [default: '{filter}:{item}']
    #[arg(long, value_name = "TEMPLATE", conflicts_with = "config")]
    pub cache_key: Vec<KeyTemplate>,
    /// Every key that fits a --cache-key is a cached row, so a sweep may drop it
    #[arg(long, conflicts_with = "config")]
    pub owns_keys: bool,
}

#[derive(clap::Args)]
pub struct Slot {
    /// Name PostgreSQL's slot cacheguard_NAME, if several caches follow one table [default: after
    /// the filter]
    #[arg(long, value_name = "NAME", conflicts_with = "config")]
    pub slot: Option<String>,
}

impl Tables {
    /// `more` adds a command's own flags to the filter, unless it comes from a file.
    pub fn config(&self, more: impl FnOnce(&mut FilterSpec)) -> Result<Config> {
        let name = self.name.as_ref().map(|name| {
            name.to_str().ok_or_else(|| Error::new("with a database, FILTER must be UTF-8"))
        });
        match (self, name.transpose()?) {
            (Self { config: Some(path), .. }, name) => {
                let mut config = Config::read(path)?;
                if let Some(name) = name {
                    config.filters.retain(|filter| filter.name == name);
                    if config.filters.is_empty() {
                        let path = path.display();
                        return Err(Error::new(format!("{path} has no filter `{name}`")));
                    }
                }
                Ok(config)
            }
            (Self { db: Some(db), table: Some(table), .. }, Some(name)) => {
                let (item, shards) = (self.item.clone(), self.shards);
                let mut filter = FilterSpec { item, shards, ..FilterSpec::new(name, table) };
                more(&mut filter);
                let (db, filters) = (DbUrl::parse(db)?, vec![filter]);
                let config = Config { redis: None, db, slot: None, filters };
                config.check().map(|()| config).map_err(Error::new)
            }
            _ => Err(Error::new("give --db and --table, or --config")),
        }
    }

    pub fn names_database(&self) -> bool {
        self.db.is_some() || self.config.is_some()
    }

    /// For `pbf unfollow`, which reads no table, and so needs no `--table`.
    pub fn config_without_tables(&self) -> Result<Config> {
        Self { table: Some("unread".into()), ..self.clone() }.config(|_| ())
    }
}

impl CacheKeys {
    pub fn apply(&self, filter: &mut FilterSpec) {
        filter.owns_keys = self.owns_keys;
        if !self.cache_key.is_empty() {
            filter.cache_keys = self.cache_key.clone();
        }
    }
}

impl Slot {
    pub fn apply(&self, config: Config) -> Result<Config> {
        let config = Config { slot: self.slot.clone().or(config.slot), ..config };
        config.check().map(|()| config).map_err(Error::new)
    }
}
