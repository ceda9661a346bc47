//! Every filter of a server or a cluster, with shards folded into their tables.

use crate::error::{Error, Result};
use crate::target::Target;
use cacheguard::link::{Link, Request, parse};
use cacheguard::{Keys, Stats};
use std::collections::{BTreeMap, BTreeSet};

/// In the order of their names. Filters that the user has no right to are left out.
pub fn targets(link: &mut Link) -> Result<Vec<Target>> {
    let lists: Vec<Vec<Vec<u8>>> = link.call_primaries(&redis::cmd("GUARD.LIST"))?;
    let keys = lists.concat();
    let ask = |key: &Vec<u8>| Request::new(key, redis::cmd("GUARD.STATS").arg(key));
    let replies = link.call_all(&keys.iter().map(ask).collect::<Vec<_>>());

    let mut allowed = Vec::new();
    let mut counts: BTreeMap<&[u8], BTreeSet<u16>> = BTreeMap::new();
    for (key, reply) in keys.iter().zip(replies) {
        let stats: Stats = match reply.and_then(parse) {
            Err(error) if error.code() == Some("NOPERM") => continue,
            stats => stats.map_err(|error| Error::about(key, error))?,
        };
        if let Some(((name, _), shard)) = Keys::split(key).zip(stats.shard()) {
            counts.entry(name).or_default().insert(shard.count());
        }
        allowed.push(key);
    }

    // A shard that an add has made anew does not know its table, but its key says. Shards that
    // disagree on their number stand alone.
    let table = |key| {
        let (name, index) = Keys::split(key)?;
        let count = *counts.get(name).filter(|counts| counts.len() == 1)?.first()?;
        (index < count).then_some((name, count))
    };
    let tables: BTreeSet<(&[u8], u16)> =
        allowed.into_iter().map(|key| table(key).unwrap_or((key, 0))).collect();
    tables.into_iter().map(|(name, shards)| Target::read(link, name, shards)).collect()
}
