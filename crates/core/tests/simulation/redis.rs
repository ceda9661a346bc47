//! One server, as the simulation's clients see it. Row 7 is the item `7` of the filter `f`, and has
//! the cache key `k7`.

use crate::database::Id;
use cacheguard_core::filter::State;
use cacheguard_core::guard::{Defaults, Guarded, Settings};
use cacheguard_core::model::{Key, Machine, Server, Snapshot, Words};
use cacheguard_core::protocol::Error;
use fastrand::Rng;

pub const FILTER: &[u8] = b"f";

/// Whose limits a load counts against: one filter's, or those that missing filters share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    identity: u64,
    /// Whether the filter has settings of its own.
    pub configured: bool,
}

pub struct Redis {
    pub server: Server,
    unfiltered_identity: u64,
    /// It changes whenever the filter is lost or replaced.
    filter_identity: u64,
}

pub fn key_name(id: Id) -> String {
    format!("k{id}")
}

impl Redis {
    pub fn boot(from: &Snapshot, defaults: Defaults, machine: Machine, rng: &mut Rng) -> Self {
        let mut server = Server::start(machine, rng.u64(..));
        server.state.node.shared.defaults = defaults;
        server.state.config.max_deleted_items = 8;
        server.load(from);
        Self { server, unfiltered_identity: rng.u64(..), filter_identity: rng.u64(..) >> 1 }
    }

    pub fn load(&mut self, from: &Snapshot) {
        self.server.load(from);
        self.filter_identity += 1;
    }

    /// A line of words, with the reply's words.
    pub fn run(&mut self, line: &str) -> Result<Vec<String>, Error> {
        let reply = self.server.run(&Vec::from_iter(line.split_whitespace()))?;
        Ok(reply.into_iter().map(|word| String::from_utf8(word).expect("text")).collect())
    }

    pub fn replay(&mut self, command: &Words) {
        let result = self.server.replay(command);
        assert!(result.is_ok(), "promise 5 is broken: a replica met {result:?}");
        self.filter_identity += u64::from(command[..] == [&b"del"[..], FILTER]);
    }

    /// What DEBUG DIGEST would cover.
    pub fn digest(&self) -> (Vec<Vec<u8>>, Vec<String>) {
        let filters = self.server.filters.values().flat_map(|key| &key.0);
        let chunks = filters.flat_map(|value| value.dump().without_local_state().chunks());
        let key = |(name, key): (&Vec<u8>, &Key)| {
            let kind = match key.entry {
                cacheguard_core::guard::Entry::Placeholder(placeholder) => placeholder.word(),
                _ => "value",
            };
            format!("{name:?} {kind} {:?} {:?}", key.value, key.expires_at_ms)
        };
        (chunks.map(|(_, chunk)| chunk).collect(), self.server.keys.iter().map(key).collect())
    }

    pub fn evict_filter(&mut self) {
        self.server.delete(FILTER);
        self.filter_identity += 1;
    }

    pub fn filter(&mut self) -> Option<&mut Guarded> {
        self.server.filters.get_mut(FILTER)?.ready()
    }

    pub fn scope(&mut self) -> Scope {
        match self.filter().map(|guarded| guarded.settings() != Settings::default()) {
            Some(configured) => Scope { identity: self.filter_identity, configured },
            None => Scope { identity: self.unfiltered_identity, configured: false },
        }
    }

    /// Those of the ids that a read would find blocked.
    pub fn would_block(&mut self, ids: impl Iterator<Item = Id>) -> Vec<Id> {
        let Some(Guarded { filter, .. }) = self.filter() else { return Vec::new() };
        if filter.trust().state(false) != State::Enforcing {
            return Vec::new();
        }
        let has = |id: Id| {
            let digits = [b'0' + (id / 10) as u8, b'0' + (id % 10) as u8];
            filter.live.may_contain(&digits[usize::from(id < 10)..])
        };
        ids.filter(|&id| !has(id)).collect()
    }

    pub fn key(&mut self, id: Id) -> Option<&Key> {
        self.server.key(key_name(id).as_bytes())
    }

    /// DEL, or an eviction.
    pub fn delete(&mut self, id: Id) {
        self.server.delete(key_name(id).as_bytes());
    }

    /// `GUARD.<verb> f id key rest`.
    pub fn guard(&mut self, verb: &str, id: Id, rest: &str) -> Result<Vec<String>, Error> {
        self.run(&format!("GUARD.{verb} f {id} k{id} {rest}"))
    }

    pub fn stat(&mut self, name: &str) -> String {
        let mut stats = self.run("GUARD.STATS f").expect("it cannot fail").into_iter();
        stats.find(|word| word == name).and_then(|_| stats.next()).expect("a field")
    }
}
