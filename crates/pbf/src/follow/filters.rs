//! The filters and shards that are followed, and the commands that the follower sends them.

use super::source::{EachTable, Identity};
use crate::db::config::FilterSpec;
use crate::db::item::Form;
use crate::db::keys::Keys;
use crate::error::{Error, Result};
use crate::link::Link;
use cacheguard::link::{self, Request};
use cacheguard_core::filter::{FollowRefusal, Wear};
use cacheguard_core::follow::{self, Batch, Claimed, Receipt, Response};
use cacheguard_core::protocol::Error as ModuleError;
use redis::{Cmd, Value};

#[derive(Clone)]
pub struct Filters {
    /// In the order of the follower's lanes.
    pub lanes: Vec<Filter>,
    pub tables: Vec<Table>,
}

#[derive(Clone)]
pub struct Table {
    pub name: String,
    /// 0 for a single filter.
    pub shards: u16,
    /// Why it cannot be followed.
    pub flaw: Option<String>,
}

/// One filter or shard.
#[derive(Clone)]
pub struct Filter {
    pub table: usize,
    pub key: Vec<u8>,
    /// The arguments that name its shard.
    pub shard: Option<(&'static str, u16, u16)>,
    /// `None` if its table cannot be followed.
    pub cache_keys: Option<Keys>,
}

/// `PBF.FOLLOW key STATUS`: the follower at work, the live generation, and whether a rebuild that
/// was asked for is still to come.
pub type Standing = (Option<u64>, u64, bool);

pub fn follow(key: &[u8], verb: &str) -> Cmd {
    let mut cmd = redis::cmd("PBF.FOLLOW");
    cmd.arg(key).arg(verb);
    cmd
}

impl Filters {
    pub fn new(specs: &[FilterSpec], forms: EachTable<Vec<Form>>) -> Self {
        let mut filters = Self { lanes: Vec::new(), tables: Vec::new() };
        for (table, (spec, forms)) in specs.iter().zip(forms).enumerate() {
            let (shards, mut flaw) = (spec.shards.map_or(0, u16::from), None);
            for (index, key) in (0..).zip(cacheguard::Keys::new(&spec.name, shards).filters()) {
                let cache_keys = (forms.clone())
                    .and_then(|forms| {
                        Keys::new(spec, &forms, key).map_err(|error| error.to_string())
                    })
                    .map_err(|cause| flaw = Some(cause))
                    .ok();
                let shard = (shards > 0).then_some(("SHARD", index, shards));
                filters.lanes.push(Filter { table, key: key.clone(), shard, cache_keys });
            }
            filters.tables.push(Table { name: spec.name.clone(), shards, flaw });
        }
        filters
    }

    /// Fails unless every table can be followed, and Redis would take what is sent. It changes
    /// nothing.
    pub fn check(&self, link: &mut Link) -> Result<()> {
        if let Some(flaw) = self.tables.iter().find_map(|table| table.flaw.as_ref()) {
            return Err(Error::new(flaw));
        }
        // No claim is 0, so the module refuses what gets past the ACL and the cluster's slots.
        for (lane, reply) in self.lanes.iter().zip(self.call_each(link, |lane| lane.probe(0))) {
            match reply {
                Err(error) if error.code() == Some("CROSSSLOT") => {
                    let name = &self.tables[lane.table].name;
                    return Err(Error::new(format!(
                        "in a cluster, the cache keys of {name} must be in its slot: give --shards or \
                         a name with a hash tag, and start each --cache-key with {{filter}}"
                    )));
                }
                Err(error) if !is_unclaimed(&error) && !error.is_passing() => {
                    return Err(Error::about(&lane.key, error));
                }
                _ => {}
            }
        }
        let first = &self.lanes[0].key;
        for cmd in [&follow(first, "STATUS"), redis::cmd("SCAN").arg(0).arg("COUNT").arg(1)] {
            link.call::<Value>(first, cmd)?;
        }
        Ok(())
    }

    fn call_each(&self, link: &mut Link, cmd: impl Fn(&Filter) -> Cmd) -> Vec<link::Result<Value>> {
        let requests = self.lanes.iter().map(|lane| Request::new(&lane.key, &cmd(lane)));
        link.call_all(&requests.collect::<Vec<_>>())
    }

    /// The follower that is at work on each filter.
    pub fn holders(&self, link: &mut Link) -> Vec<link::Result<Option<u64>>> {
        let replies = self.call_each(link, |lane| follow(&lane.key, "STATUS")).into_iter();
        replies.map(|reply| Ok(link::parse::<Standing>(reply?)?.0)).collect()
    }

    /// What each table's filters are built from: the table, and how its cache keys are spelt.
    pub fn sources(&self, identities: EachTable<Identity>) -> EachTable<u64> {
        let source = |(index, identity): (usize, Result<Identity, String>)| {
            let (identity, table) = (identity?, &self.tables[index]);
            let first = self.lanes.iter().find(|lane| lane.table == index);
            let keys = first.and_then(|lane| lane.cache_keys.as_ref());
            let affixes = keys.ok_or_else(|| table.flaw.clone().unwrap_or_default())?.affixes();
            let affixes = affixes.iter().flat_map(|(before, after)| [&before[..], after]);
            let own = [&identity[..], table.name.as_bytes(), &table.shards.to_le_bytes()];
            Ok(follow::source_of(own.into_iter().chain(affixes)))
        };
        identities.into_iter().enumerate().map(source).collect()
    }
}

impl Filter {
    pub fn claim(&self, follower: u64) -> Cmd {
        let mut cmd = follow(&self.key, "CLAIM");
        cmd.arg(follower).arg(self.shard);
        cmd
    }

    /// Drops cache keys that do not exist. A cluster refuses that while their slot is on its way.
    pub fn probe(&self, claim: u64) -> Cmd {
        let affixes = self.cache_keys.iter().flat_map(Keys::affixes);
        let keys = affixes.map(|(before, after)| [before, &b"\0probe"[..], after].concat());
        self.drop_swept(claim, &keys.collect::<Vec<_>>())
    }

    pub fn drop_swept(&self, claim: u64, keys: &[Vec<u8>]) -> Cmd {
        let mut cmd = redis::cmd("GUARD.FEED");
        cmd.arg(&self.key).arg(keys).arg(Batch::of_swept_keys(claim).to_bytes());
        cmd
    }

    /// A batch, with the cache keys of its items.
    pub fn feed(&self, batch: &Batch) -> Cmd {
        let mut cmd = redis::cmd("GUARD.FEED");
        cmd.arg(&self.key);
        let mut key = Vec::new();
        for (before, after) in self.cache_keys.iter().flat_map(Keys::affixes) {
            for item in batch.items() {
                key.clear();
                [before, item, after].into_iter().for_each(|part| key.extend_from_slice(part));
                cmd.arg(&key[..]);
            }
        }
        cmd.arg(batch.to_bytes());
        cmd
    }
}

fn is_unclaimed(error: &link::Error) -> bool {
    error.is(&ModuleError::Follow(FollowRefusal::Unclaimed))
}

/// An error is one that the follower can only report, and try again after.
pub fn response(request: &follow::Request, reply: link::Result<Value>) -> link::Result<Response> {
    match (request, reply) {
        (_, Err(error)) if is_unclaimed(&error) => Ok(Response::Unclaimed),
        (_, Err(error)) if error.is(&ModuleError::Follow(FollowRefusal::Taken)) => {
            Ok(Response::Taken)
        }
        (follow::Request::Claim, reply) => {
            let (claim, source, position, owes_sweep) = link::parse(reply?)?;
            Ok(Response::Claimed(Claimed { claim, source, position, owes_sweep }))
        }
        (follow::Request::Feed(_), reply) => {
            let (ticket, max_lag_ms, wear): (_, _, u8) = link::parse(reply?)?;
            let wear = Wear::ALL.into_iter().find(|known| *known as u8 == wear);
            Ok(Response::Fed(Receipt { ticket, max_lag_ms, wear }))
        }
    }
}
