//! `pbf follow` and `pbf unfollow`: the I/O around [`cacheguard_core::follow`], which decides.
//!
//! | File | Job |
//! |---|---|
//! | `term` | One stream and its claims: starts the threads, and watches them |
//! | `stream`, `sender` | The threads that talk to the database, and to each node of Redis |
//! | `build`, `sweep` | The slow jobs, one of each at a time |
//! | `shared`, `journal` | What the threads share, and the log |
//! | `filters`, `source` | The commands to Redis, and what is asked of a database |
//! | `ask` | `pbf rebuild` on a followed filter |

pub mod ask;
mod build;
mod filters;
mod journal;
mod sender;
mod shared;
pub mod source;
mod stream;
mod sweep;
mod term;

use crate::db::config::FilterSpec;
use crate::error::{Error, Result};
use crate::link::{self, Link};
use crate::outcome::Status;
use crate::target::Target;
use crate::{args, db, interrupt, terminal};
use cacheguard_core::follow::{Backoff, End};
use filters::Filters;
use journal::Topic;
use shared::Process;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(200);
/// After a failover no filter has a claim. The follower that was at work gets this long to return.
const COURTESY: Duration = Duration::from_secs(1);

/// Runs until it is interrupted. Only a set-up that is wrong from the start is an error.
pub fn follow(server: &args::Server, args: &args::Follow) -> Result<Status> {
    let config = args.slot.apply(args.tables.config(|filter| {
        args.cache_keys.apply(filter);
        filter.error = args.error;
    })?)?;
    let (source, mut link) = (db::source(&config)?, link::open(&server.or_url(&config.redis))?);
    let (mut specs, keep) = (config.filters, Duration::from_secs(args.keep_log.into()));
    for spec in &mut specs {
        let target = find(&mut link, spec)?;
        spec.shards = target.filters[0].shard.and_then(|(_, count)| NonZeroU16::new(count));
    }
    let mut filters = Filters::new(&specs, source.check()?);
    filters.check(&mut link)?;
    let process = Arc::new(Process::new(source, specs, keep));
    link.patience = Duration::ZERO;
    let (mut is_first, mut restarts) = (true, Backoff::default());
    while let Ok(has_waited) = wait_for_turn(&process, &filters, &mut link) {
        let is_fresh = std::mem::take(&mut is_first) && !has_waited;
        let checked = if is_fresh { Ok(None) } else { process.source.check().map(Some) };
        let ending = checked.and_then(|tables| {
            if let Some(tables) = tables {
                filters = Filters::new(&process.specs, tables);
            }
            term::run(&process, filters.clone(), &link)
        });
        let line = match ending {
            _ if interrupt::check().is_err() => break,
            Err(error) if is_fresh && !process.has_streamed() => return Err(error),
            Err(error) => {
                process
                    .journal
                    .say(Topic::Database, format!("no stream from the database: {error}"));
                let _ = interrupt::sleep(POLL);
                continue;
            }
            Ok(End::Replaced) => continue,
            Ok(End::Rewind) => "a filter is further back than the stream; reading the log again",
            Ok(End::Catalog) => "a table has changed in the catalog; looking at it again",
        };
        process.journal.say(Topic::Database, line.into());
        while !restarts.allows(process.now_ms()) && interrupt::sleep(interrupt::POLL).is_ok() {}
        restarts.ran(process.now_ms(), process.now_ms());
    }
    terminal::warn(
        "stopped; each filter enforces for max-lag-ms more, and then waits for a follower",
    );
    Ok(Status::Done)
}

/// Waits until no other follower is at work, and says whether one was.
fn wait_for_turn(process: &Process, filters: &Filters, link: &mut Link) -> Result<bool> {
    let mut seen_at: Option<Instant> = None;
    loop {
        interrupt::check()?;
        let holders = filters.holders(link);
        if holders.iter().any(|holder| matches!(holder, Ok(Some(other)) if *other != process.id)) {
            process.journal.say(Topic::Database, "another follower is at work; standing by".into());
            seen_at = Some(Instant::now());
        } else if holders.iter().all(Result::is_err) {
            seen_at = seen_at.map(|_| Instant::now());
        }
        if seen_at.is_none_or(|seen_at| seen_at.elapsed() >= COURTESY) {
            return Ok(seen_at.is_some());
        }
        // Two that gave way to each other must not return together.
        interrupt::sleep(POLL.mul_f64(0.5 + fastrand::f64()))?;
    }
}

/// Redis comes first, since it knows whether a follower is still at work.
pub fn unfollow(server: &args::Server, args: &args::Unfollow) -> Result<Status> {
    let config = args.slot.apply(args.tables.config_without_tables()?)?;
    let (source, link) = (db::source(&config)?, &mut link::open(&server.or_url(&config.redis))?);
    let targets: Vec<_> =
        config.filters.iter().map(|spec| find(link, spec)).collect::<Result<_>>()?;
    for target in &targets {
        let ended =
            target.ask_each::<u64>(link, |_, filter| filters::follow(&filter.key, "END"))?;
        let _ = terminal::print(match ended.contains(&1) {
            true => {
                format!("{target} is no longer followed, and blocks nothing until it is rebuilt")
            }
            false => format!("{target} was not followed"),
        });
    }
    source.unfollow().map_err(|error| {
        Error::new(format!("the database still keeps its log for the follower: {error}"))
    })?;
    Ok(Status::Done)
}

/// With no number of shards given, as many as exist.
fn find(link: &mut Link, spec: &FilterSpec) -> Result<Target> {
    let (name, shards) = (spec.name.clone().into(), spec.shards.map(u16::from));
    Target::find(link, &args::Filter { name, shards })
}
