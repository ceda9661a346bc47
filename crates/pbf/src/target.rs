//! The filters that a name stands for: one, or all its shards.

use crate::args;
use crate::error::{Error, Result};
use crate::interrupt;
use crate::link::Link;
use cacheguard_core::guard::ItemRule;
use redis::Cmd;
use std::collections::HashMap;
use std::fmt;

/// A reply that is a map, with its values as text.
pub type Fields = HashMap<String, Option<String>>;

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
    pub state: State,
    pub items: u64,
    pub capacity: u64,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Enforcing,
    Warming,
    Suspect,
    Missing,
}

impl Target {
    pub fn find(link: &mut Link, args: &args::Filter) -> Result<Self> {
        let name = args.name.as_encoded_bytes();
        let shard_key = |index: u16| [b"{", name, format!(":{index}}}").as_bytes()].concat();
        let shards = match args.shards {
            Some(shards) => Some(shards),
            None if State::of(&stats(link, name)?) != State::Missing => None,
            // An error is ignored: the user may have no right to this key.
            None => match stats(link, &shard_key(0)) {
                // An add has made it anew, as after an eviction.
                Ok(first) if State::of(&first) != State::Missing => {
                    Some(shard_count(&first).ok_or_else(|| {
                        Error::new("the first shard does not say how many there are; give --shards")
                    })?)
                }
                _ => None,
            },
        };
        let filters = match shards {
            None => vec![Filter::find(link, name.to_vec(), None)?],
            Some(n) => (0..n)
                .map(|index| Filter::find(link, shard_key(index), Some((index, n))))
                .collect::<Result<_>>()?,
        };
        Ok(Self { name: args.name.to_string_lossy().into_owned(), filters })
    }

    pub fn is_sharded(&self) -> bool {
        self.filters[0].shard.is_some()
    }

    pub fn items(&self) -> u64 {
        self.filters.iter().map(|filter| filter.items).sum()
    }

    /// One filter's part of a capacity. Ids fall on shards by chance, so a shard gets four standard
    /// deviations over the mean; otherwise half of them would have to grow.
    pub fn share(&self, capacity: u64) -> u64 {
        match self.filters.len() as u64 {
            1 => capacity,
            n => capacity.div_ceil(n) + 4 * capacity.div_ceil(n).isqrt(),
        }
    }

    /// Fails if a filter would have to be created, for want of a size.
    pub fn must_exist(&self) -> Result<()> {
        match self.filters.iter().find(|filter| filter.state == State::Missing) {
            None => Ok(()),
            Some(filter) => Err(Error::new(format!(
                "there is no filter {}; to create it, give --capacity with the number of ids to \
                 make room for",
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
    fn find(link: &mut Link, key: Vec<u8>, shard: Option<(u16, u16)>) -> Result<Self> {
        interrupt::check()?;
        let stats = stats(link, &key)?;
        if let (Some((_, wanted)), Some(actual)) = (shard, shard_count(&stats))
            && wanted != actual
        {
            let key = String::from_utf8_lossy(&key);
            return Err(Error::new(format!("{key} is one of {actual} shards, not of {wanted}")));
        }
        let (items, capacity) = (number(&stats, "items"), number(&stats, "capacity"));
        Ok(Self { key, shard, state: State::of(&stats), items, capacity })
    }

    /// The start of a command on this filter.
    pub fn command(&self, name: &str) -> Cmd {
        command(name, &self.key)
    }

    /// The arguments that make a new filter check its shard.
    pub fn shard_args(&self) -> Option<(&'static str, u16, u16)> {
        self.shard.map(|(index, shards)| ("SHARD", index, shards))
    }

    pub fn rule(&self, link: &mut Link) -> Result<ItemRule> {
        let settings: Fields = (link.call(&self.key, &self.command("GUARD.CONFIG")))
            .map_err(|error| error.about(&self.key))?;
        let mut rule = ItemRule::default();
        for name in ["item-format", "item-min", "item-max", "item-maxlen"] {
            if let Some(value) = text(&settings, name) {
                let unknown = |_| Error::new(format!("{name} {value} needs a newer pbf"));
                rule.set(name.as_bytes(), value.as_bytes()).map_err(unknown)?;
            }
        }
        Ok(rule)
    }
}

impl State {
    pub fn of(stats: &Fields) -> Self {
        let named = |state: &Self| text(stats, "state") == Some(state.name());
        [Self::Enforcing, Self::Warming, Self::Missing]
            .into_iter()
            .find(named)
            .unwrap_or(Self::Suspect)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Enforcing => "enforcing",
            Self::Warming => "warming",
            Self::Suspect => "suspect",
            Self::Missing => "missing",
        }
    }
}

/// `GUARD.STATS`, which is also the first thing that any run asks of a server.
pub fn stats(link: &mut Link, key: &[u8]) -> Result<Fields> {
    link.call(key, &command("GUARD.STATS", key)).map_err(|error| match &error {
        Error::Refused { code, .. } if code == "NOAUTH" => {
            Error::new("the server wants a password; put it in REDISCLI_AUTH")
        }
        _ if error.says("unknown command") => {
            Error::new("the server has not loaded the cacheguard module")
        }
        _ => error.about(key),
    })
}

pub fn text<'a>(fields: &'a Fields, name: &str) -> Option<&'a str> {
    fields.get(name)?.as_deref()
}

/// Zero for a field that has no value.
pub fn number<T: std::str::FromStr + Default>(fields: &Fields, name: &str) -> T {
    text(fields, name).and_then(|text| text.parse().ok()).unwrap_or_default()
}

fn shard_count(stats: &Fields) -> Option<u16> {
    text(stats, "shard")?.split_once('/')?.1.parse().ok().filter(|shards| *shards > 0)
}

fn command(name: &str, key: &[u8]) -> Cmd {
    let mut cmd = redis::cmd(name);
    cmd.arg(key);
    cmd
}
