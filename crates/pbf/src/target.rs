//! The filters that a name stands for: one, or all its shards.

use crate::args;
use crate::error::{Error, Result};
pub use cacheguard::State;
use cacheguard::link::{self, Link, Request};
use cacheguard::{Keys, Stats};
use cacheguard_core::guard::ItemRule;
use cacheguard_core::protocol::fields;
use redis::{Cmd, FromRedisValue};
use std::collections::HashMap;
use std::fmt;

const ASKED_SHARDS: u16 = 8;

/// The most commands in one pipeline, which bounds the memory of its replies and the server's stall.
const AT_ONCE: usize = 256;

/// The values in effect, as `GUARD.CONFIG` gives them.
pub type Settings = HashMap<String, Option<String>>;

pub struct Target {
    pub name: String,
    /// In the order of their shard numbers.
    pub filters: Vec<Filter>,
}

/// One filter, as it was when the target was looked up.
pub struct Filter {
    pub key: Vec<u8>,
    /// Its number and the number of shards.
    pub shard: Option<(u16, u16)>,
    pub stats: Stats,
}

impl Target {
    pub fn find(link: &mut Link, args: &args::Filter) -> Result<Self> {
        let name = args.name.as_encoded_bytes();
        let shards = match args.shards {
            Some(shards) => shards,
            None if stats(link, name)?.state() != State::Missing => 0,
            None => count_shards(link, name)?,
        };
        Self::read(link, name, shards)
    }

    /// With 0 shards, the filter's key is `name`.
    pub fn read(link: &mut Link, name: &[u8], shards: u16) -> Result<Self> {
        let filter = |(index, key): (usize, &Vec<u8>)| Filter {
            key: key.clone(),
            shard: (shards > 0).then_some((index as u16, shards)),
            stats: Stats::default(),
        };
        let filters = Keys::new(name, shards).filters().iter().enumerate().map(filter).collect();
        let mut target = Self { name: String::from_utf8_lossy(name).into_owned(), filters };
        target.refresh(link)?;
        Ok(target)
    }

    /// Reads each filter's figures again.
    pub fn refresh(&mut self, link: &mut Link) -> Result<()> {
        let all = self.ask_each::<Stats>(link, |_, filter| filter.command("GUARD.STATS"))?;
        for (filter, stats) in self.filters.iter_mut().zip(all) {
            if let (Some((_, wanted)), Some(actual)) = (filter.shard, stats.shard())
                && wanted != actual.count()
            {
                let (key, actual) = (String::from_utf8_lossy(&filter.key), actual.count());
                return Err(Error::new(format!(
                    "{key} is one of {actual} shards, not of {wanted}"
                )));
            }
            filter.stats = stats;
        }
        Ok(())
    }

    /// Runs one command on each filter.
    pub fn call_each<T: FromRedisValue>(
        &self,
        link: &mut Link,
        command: impl Fn(usize, &Filter) -> Cmd,
    ) -> Vec<link::Result<T>> {
        let request =
            |(index, filter): (_, &Filter)| Request::new(&filter.key, &command(index, filter));
        let requests: Vec<Request> = self.filters.iter().enumerate().map(request).collect();
        let replies = requests.chunks(AT_ONCE).flat_map(|requests| link.call_all(requests));
        replies.map(|reply| link::parse(reply?)).collect()
    }

    /// The same where one failure is the end.
    pub fn ask_each<T: FromRedisValue>(
        &self,
        link: &mut Link,
        command: impl Fn(usize, &Filter) -> Cmd,
    ) -> Result<Vec<T>> {
        let replies = self.filters.iter().zip(self.call_each(link, command));
        replies
            .map(|(filter, reply)| reply.map_err(|error| Error::about(&filter.key, error)))
            .collect()
    }

    /// The format rule of each filter.
    pub fn rules(&self, link: &mut Link) -> Result<Vec<ItemRule>> {
        let rule = |settings: Settings| {
            let mut rule = ItemRule::default();
            for (name, _) in rule.values() {
                if let Some(Some(value)) = settings.get(name) {
                    let unknown = |_| Error::new(format!("{name} {value} needs a newer pbf"));
                    rule.set(name.as_bytes(), value.as_bytes()).map_err(unknown)?;
                }
            }
            Ok(rule)
        };
        self.settings(link)?.into_iter().map(rule).collect()
    }

    pub fn settings(&self, link: &mut Link) -> Result<Vec<Settings>> {
        self.ask_each(link, |_, filter| filter.command("GUARD.CONFIG"))
    }

    pub fn is_exact(&self) -> bool {
        self.filters.iter().any(|filter| filter.stats.integer(fields::EXACT) == Some(1))
    }

    pub fn is_sharded(&self) -> bool {
        self.filters[0].shard.is_some()
    }

    pub fn items(&self) -> u64 {
        self.filters.iter().map(|filter| filter.stats.items()).sum()
    }

    pub fn share(&self, capacity: u64) -> u64 {
        share(capacity, self.filters.len() as u64)
    }

    /// The error rate of the shards that have been complete, for those that have lost theirs.
    pub fn error_rate(&self) -> Option<f64> {
        let built = self.filters.iter().filter(|filter| filter.was_complete());
        built.map(|filter| filter.stats.error_rate()).reduce(f64::min)
    }

    /// Fails if a filter would have to be created, for want of a size.
    pub fn must_exist(&self) -> Result<()> {
        match self.filters.iter().find(|filter| filter.stats.state() == State::Missing) {
            None => Ok(()),
            Some(filter) => Err(Error::new(format!(
                "there is no filter {}; to create it, give --capacity with the number of ids to \
                 make room for, and --error with its false-positive rate",
                String::from_utf8_lossy(&filter.key)
            ))),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)?;
        if self.is_sharded() {
            write!(out, " ({})", crate::terminal::count(self.filters.len() as u64, "shard"))?;
        }
        Ok(())
    }
}

impl Filter {
    pub fn was_complete(&self) -> bool {
        matches!(self.stats.state(), State::Enforcing | State::Suspect)
    }

    /// The start of a command on this filter.
    pub fn command(&self, name: &str) -> Cmd {
        redis::cmd(name).arg(&self.key).clone()
    }

    /// The arguments that make a new filter check its shard.
    pub fn shard_args(&self) -> Option<(&'static str, u16, u16)> {
        self.shard.map(|(index, shards)| ("SHARD", index, shards))
    }
}

/// Asks the first few shards, since any may have been evicted, and made anew by an add.
fn count_shards(link: &mut Link, name: &[u8]) -> Result<u16> {
    let mut is_sharded = false;
    for key in Keys::new(name, ASKED_SHARDS).filters() {
        // An error is ignored: the user may have no right to this key.
        let Ok(stats) = stats(link, key) else { break };
        if let Some(shard) = stats.shard() {
            return Ok(shard.count());
        }
        is_sharded |= stats.state() != State::Missing;
    }
    if is_sharded {
        return Err(Error::new("the shards do not say how many there are; give --shards"));
    }
    Ok(0)
}

pub fn stats(link: &mut Link, key: &[u8]) -> Result<Stats> {
    link.call(key, redis::cmd("GUARD.STATS").arg(key)).map_err(|error| Error::about(key, error))
}

/// One filter's part of a capacity. Ids fall on shards by chance, so a shard gets four standard
/// deviations over the mean; otherwise half of them would have to grow.
pub fn share(capacity: u64, filters: u64) -> u64 {
    match filters {
        1 => capacity,
        n => capacity.div_ceil(n) + 4 * capacity.div_ceil(n).isqrt(),
    }
}
