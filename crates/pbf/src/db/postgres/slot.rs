//! The replication slot, which makes the server keep its log for us.

use super::connection::Connection;
use super::publication::Publication;
use super::writers::PAUSE;
use crate::db::config::Config;
use crate::error::{Error, Result};
use crate::{interrupt, terminal};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

const FIND: &str = "SELECT json_build_object(
        'reader', active_pid,
        'confirmed', confirmed_flush_lsn - '0/0',
        'is_lost', wal_status IS NOT DISTINCT FROM 'lost'
            OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
        'is_here', database IS NOT DISTINCT FROM current_database())
    FROM pg_replication_slots s WHERE slot_name = $1";

/// The statements that the server needs before it can be followed, or have one more slot.
const NEEDS: &str = "SELECT words FROM (VALUES
        (current_setting('wal_level') <> 'logical',
            'wal_level is not logical; run ALTER SYSTEM SET wal_level = logical, and restart it'),
        ($1 AND current_setting('max_slot_wal_keep_size') = '-1',
            'a slot would keep its log without limit, so a follower that stops could fill the disk; '
            'run ALTER SYSTEM SET max_slot_wal_keep_size = ''10GB''; SELECT pg_reload_conf()'),
        ($2 AND current_setting('max_replication_slots')::int
                <= (SELECT count(*) FROM pg_replication_slots),
            'no replication slot is free; raise max_replication_slots, and restart it')
    ) needs (applies, words) WHERE applies";

/// The first version whose standbys can keep a copy of a slot.
const SURVIVES_FAILOVER: u32 = 17;

#[derive(Deserialize)]
pub struct Slot {
    reader: Option<u32>,
    /// The log before this is not sent any more. `None` while the slot is being made.
    confirmed: Option<u64>,
    is_lost: bool,
    is_here: bool,
}

/// The name that each filter would give a slot. They need no quotes.
pub fn names(config: &Config) -> Vec<String> {
    if let Some(name) = &config.slot {
        return vec![format!("cacheguard_{name}")];
    }
    let named = |filter: &str| {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        let plain: String = filter.chars().map(plain).take(40).collect();
        // Slots of all databases share their names.
        let hash = xxh3_64(format!("{}\0{filter}", config.db.database).as_bytes()) as u32;
        format!("cacheguard_{plain}_{hash:08x}")
    };
    config.filters.iter().map(|filter| named(&filter.name)).collect()
}

/// The first name that is in use, so that filters can be added to a config file, or else the first.
pub fn choose_name(sql: &mut Connection, config: &Config) -> Result<String> {
    let mut names = names(config);
    for name in &names {
        if Publication::find(sql, name)?.is_some() {
            return Ok(name.clone());
        }
    }
    Ok(names.swap_remove(0))
}

impl Slot {
    fn find(sql: &mut Connection, name: &str) -> Result<Option<Self>> {
        match sql.json::<Self>(FIND, &[name])? {
            Some(slot) if !slot.is_here => {
                Err(Error::new(format!("slot {name} is of another database; give another --slot")))
            }
            slot => Ok(slot),
        }
    }

    /// Refuses a server on which this slot cannot be had safely.
    pub fn check(sql: &mut Connection, name: &str) -> Result<()> {
        let slot = Self::find(sql, name)?;
        let is_made = slot.as_ref().is_none_or(|slot| slot.is_lost).to_string();
        match &sql.query(NEEDS, &[&is_made, &slot.is_none().to_string()])?[..] {
            [] => Ok(()),
            needs => Err(Error::new(format!("on this server {}", needs.join(". Also, ")))),
        }
    }

    /// Ends the session of whoever reads the slot.
    fn free(sql: &mut Connection, name: &str) -> Result<Option<Self>> {
        loop {
            match Self::find(sql, name)? {
                Some(Self { reader: Some(process), .. }) => {
                    sql.query("SELECT pg_terminate_backend($1)", &[&process.to_string()])?;
                    interrupt::sleep(PAUSE / 4)?;
                }
                slot => return Ok(slot),
            }
        }
    }

    pub fn drop(sql: &mut Connection, name: &str) -> Result<()> {
        if Self::free(sql, name)?.is_some() {
            sql.query("SELECT pg_drop_replication_slot($1)", &[name])?;
        }
        Ok(())
    }

    /// Takes the slot, making it if need be, and gives the first place that it can send. Making one
    /// waits for every transaction that has written something.
    pub fn take(sql: &mut Connection, name: &str) -> Result<u64> {
        if let Some(Self { confirmed: Some(confirmed), is_lost: false, .. }) =
            Self::free(sql, name)?
        {
            return Ok(confirmed);
        }
        Self::drop(sql, name)?;
        let failover = if sql.version >= SURVIVES_FAILOVER { ", failover => true" } else { "" };
        let create = format!(
            "SELECT lsn - '0/0' FROM pg_create_logical_replication_slot($1, 'pgoutput'{failover})"
        );
        let _spinner = terminal::spinner(format!("making slot {name}, once open transactions end"));
        sql.one(&create, &[name])
    }
}
