//! `pbf verify`: lists the ids of a table that its filter would turn away.
//!
//! Under live traffic a row can be in the table a moment before its add arrives, or be deleted
//! while it is being looked up. So an id is listed only if a second reading finds the same.

use crate::args::Server;
use crate::db::args::Tables;
use crate::error::{Error, Result};
use crate::from_table::{self, Scanned};
use crate::interrupt;
use crate::link::Link;
use crate::outcome::Status;
use crate::target::{State, Target};
use crate::terminal::{self, count};
use cacheguard::link::{self, Request};
use cacheguard_core::filter::Shard;
use cacheguard_core::guard::ItemRule;
use std::collections::HashSet;
use std::time::Duration;
use xxhash_rust::xxh3::xxh3_64;

/// The time between the readings, which is the default of `max-lag-ms`.
const PAUSE: Duration = Duration::from_secs(1);

/// With more ids than this lacking, a few that are only late do not matter.
const MOST_REMEMBERED: usize = 1 << 20;

/// The bytes of ids that are looked up at once, each counted with its share of the command.
const BATCH_BYTES: usize = 128 << 10;
const ITEM_BYTES: usize = 8;

pub fn run(server: &Server, args: &Tables) -> Result<Status> {
    let (mut link, tables) = from_table::open(server, &args.config(|_| ())?)?;
    let mut status = Status::Done;
    for table in &tables {
        let prefix =
            if tables.len() > 1 { format!("{}: ", table.spec.name) } else { String::new() };
        if !verify(&mut link, table, &prefix)? {
            status = Status::Failed;
        }
    }
    Ok(status)
}

fn verify(link: &mut Link, table: &Scanned, prefix: &str) -> Result<bool> {
    let target = table.target(link)?;
    if target.filters.iter().all(|filter| filter.stats.state() == State::Missing) {
        terminal::warn(format!("there is no filter {target}"));
        return Ok(false);
    }
    let (mut suspects, mut lacking) = (HashSet::new(), 0);
    let mut ids = read(link, table, &target, &mut |item| {
        if suspects.len() < MOST_REMEMBERED {
            suspects.insert(xxh3_64(item));
        }
        Ok(())
    })?;
    if !suspects.is_empty() {
        interrupt::sleep(PAUSE)?;
        ids = read(link, table, &target, &mut |item| {
            if suspects.len() < MOST_REMEMBERED && !suspects.contains(&xxh3_64(item)) {
                return Ok(());
            }
            lacking += 1;
            terminal::print(format!("{prefix}{}", terminal::text(item))).map_err(Error::new)
        })?;
    }
    let (ids, table) = (count(ids, "id"), &table.spec.table);
    terminal::warn(match lacking {
        0 => format!("{target} has the {ids} of {table}"),
        _ => format!("{target} lacks {} of the {ids} of {table}", indicatif::HumanCount(lacking)),
    });
    Ok(lacking == 0)
}

type Lacking<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Looks up every item of the table, and gives their number.
fn read(link: &mut Link, table: &Scanned, target: &Target, lacking: Lacking) -> Result<u64> {
    let rules: Vec<ItemRule> = target.rules(link)?;
    let progress = terminal::progress(target.items());
    let mut lanes = vec![Vec::new(); rules.len()];
    let (mut ids, mut bytes) = (0, 0);
    table.each_item(|item| {
        ids += 1;
        let lane = usize::from(Shard::of(item, lanes.len() as u16));
        if rules[lane].check(item).is_err() {
            return lacking(item);
        }
        lanes[lane].push(item.to_vec());
        bytes += item.len() + ITEM_BYTES;
        if bytes < BATCH_BYTES {
            return Ok(());
        }
        bytes = 0;
        progress.set_position(ids);
        progress.suspend(|| look_up(link, target, &mut lanes, lacking))
    })?;
    progress.finish_and_clear();
    look_up(link, target, &mut lanes, lacking).map(|()| ids)
}

fn look_up(
    link: &mut Link,
    target: &Target,
    lanes: &mut [Vec<Vec<u8>>],
    lacking: Lacking,
) -> Result<()> {
    let asked = target.filters.iter().zip(lanes).filter(|(_, items)| !items.is_empty());
    let asked: Vec<_> = asked.map(|(filter, items)| (filter, std::mem::take(items))).collect();
    let requests = asked.iter().map(|(filter, items)| {
        Request::new(&filter.key, filter.command("PBF.TEST").arg("ITEMS").arg(items))
    });
    for ((filter, items), reply) in asked.iter().zip(link.call_all(&requests.collect::<Vec<_>>())) {
        let answers: Vec<u8> =
            reply.and_then(link::parse).map_err(|error| Error::about(&filter.key, error))?;
        for (index, item) in items.iter().enumerate() {
            if answers.get(index) != Some(&b'1') {
                lacking(item)?;
            }
        }
    }
    interrupt::check()
}
