//! One server with the filter `f`, where the item `7` has the cache key `k7`.

use cacheguard_core::filter::Filter;
use cacheguard_core::guard::{Counter, Defaults, Gate, Guarded, Stats};
use cacheguard_core::model::{Machine, Server};
use std::ops::Range;

/// The filter holds the ids below this one.
pub const ABSENT: u32 = 1000;
const STARTED_AT_UNIX_MS: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Invalid,
    Hit,
    Null,
    Busy { wait_ms: u64 },
    Blocked,
    Shed { wait_ms: u64 },
    Miss(Token),
}

/// What became of a fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Store {
        ttl_ms: u64,
    },
    /// The key was left alone.
    Refuse,
    /// The placeholder was deleted.
    Discard,
}

pub struct World {
    pub server: Server,
}

impl Answer {
    pub fn of(words: &[String]) -> Self {
        let wait_ms = || words[1].parse().unwrap();
        match &*words[0] {
            "INVALID" => Self::Invalid,
            "HIT" => Self::Hit,
            "NULL" => Self::Null,
            "BUSY" => Self::Busy { wait_ms: wait_ms() },
            "BLOCKED" => Self::Blocked,
            "SHED" => Self::Shed { wait_ms: wait_ms() },
            "MISS" => Self::Miss(Token(u128::from_str_radix(&words[1], 16).unwrap())),
            other => panic!("{other} is no answer"),
        }
    }
}

impl std::fmt::Display for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl World {
    /// An enforcing filter with the given settings, at time 0.
    pub fn new(settings: &str) -> Self {
        let machine = Machine { unix_ms: STARTED_AT_UNIX_MS, ..Machine::default() };
        let mut world = Self { server: Server::start(machine, 1) };
        world.run("PBF.RESERVE f 1e-9 2000");
        world.load(0..ABSENT);
        world.run("PBF.ENFORCE f");
        world.configure(settings);
        world
    }

    /// A line of words that must succeed, with the reply's words.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Vec<String> {
        let reply = self.server.run(&Vec::from_iter(line.split_whitespace())).unwrap();
        self.server.stream.clear();
        reply.into_iter().map(|word| String::from_utf8(word).unwrap()).collect()
    }

    /// `GUARD.<verb> f id key rest`.
    #[track_caller]
    pub fn guard(&mut self, verb: &str, id: u32, rest: &str) -> Vec<String> {
        self.run(&format!("GUARD.{verb} f {id} k{id} {rest}"))
    }

    pub fn guarded(&mut self) -> Option<&mut Guarded> {
        self.server.filters.get_mut(&b"f"[..])?.ready()
    }

    pub fn filter(&mut self) -> &mut Filter {
        &mut self.guarded().unwrap().filter
    }

    pub fn defaults(&mut self) -> &mut Defaults {
        &mut self.server.state.node.shared.defaults
    }

    pub fn load(&mut self, ids: Range<u32>) {
        let items = Vec::from_iter(ids.map(|id| id.to_string())).join(" ");
        self.run(&format!("PBF.LOAD f ITEMS {items}"));
    }

    pub fn configure(&mut self, settings: &str) {
        self.run(&format!("GUARD.CONFIG f {settings}"));
    }

    pub fn gate(&mut self) -> Gate<'_> {
        let guarded = self.server.filters.get_mut(&b"f"[..]).and_then(|key| key.ready());
        self.server.state.node.gate(guarded)
    }

    pub fn now_ms(&self) -> u64 {
        self.server.machine.now_ms
    }

    /// Moves the clock forward to `now_ms`.
    #[track_caller]
    pub fn at(&mut self, now_ms: u64) -> &mut Self {
        assert!(now_ms >= self.now_ms());
        let ticks = now_ms / 100 > self.now_ms() / 100;
        self.server.machine.now_ms = now_ms;
        self.server.machine.unix_ms = STARTED_AT_UNIX_MS + now_ms;
        if ticks {
            self.server.tidy();
        }
        self
    }

    pub fn keys(&mut self) -> usize {
        let unix_ms = self.server.machine.unix_ms;
        self.server.keys.retain(|_, key| key.expires_at_ms > Some(unix_ms));
        self.server.keys.len()
    }

    pub fn ttl_ms(&mut self, id: u32) -> Option<u64> {
        let expires_at_ms = self.server.key(format!("k{id}").as_bytes())?.expires_at_ms?;
        Some(expires_at_ms - self.server.machine.unix_ms)
    }

    pub fn del(&mut self, id: u32) {
        self.run(&format!("DEL k{id}"));
    }

    pub fn get(&mut self, id: u32) -> Answer {
        Answer::of(&self.guard("GET", id, ""))
    }

    /// The answer for a caller that was parked on the id's key.
    pub fn wake(&mut self, id: u32) -> Answer {
        let reply = self.server.wake(b"f", format!("k{id}").as_bytes());
        Answer::of(&Vec::from_iter(reply.into_iter().map(|word| String::from_utf8(word).unwrap())))
    }

    #[track_caller]
    pub fn miss(&mut self, id: u32) -> Token {
        match self.get(id) {
            Answer::Miss(token) => token,
            other => panic!("expected a miss, got {other:?}"),
        }
    }

    /// A read that must be `BUSY`; gives the wait.
    #[track_caller]
    pub fn busy(&mut self, id: u32) -> u64 {
        match self.get(id) {
            Answer::Busy { wait_ms } => wait_ms,
            other => panic!("expected busy, got {other:?}"),
        }
    }

    /// A read that must be `SHED`; gives the wait.
    #[track_caller]
    pub fn shed(&mut self, id: u32) -> u64 {
        match self.get(id) {
            Answer::Shed { wait_ms } => wait_ms,
            other => panic!("expected shed, got {other:?}"),
        }
    }

    /// Reads each id, and counts the misses.
    pub fn misses(&mut self, ids: Range<u32>) -> usize {
        ids.filter(|&id| matches!(self.get(id), Answer::Miss(_))).count()
    }

    pub fn set(&mut self, id: u32, token: Token) -> Fill {
        self.fill("SET", id, &format!("{token} row"))
    }

    pub fn null(&mut self, id: u32, token: Token) -> Fill {
        self.fill("NULL", id, &token.to_string())
    }

    pub fn fill(&mut self, verb: &str, id: u32, rest: &str) -> Fill {
        let had_key = self.ttl_ms(id).is_some();
        match (self.guard(verb, id, rest) == ["1"], self.ttl_ms(id)) {
            (true, ttl_ms) => Fill::Store { ttl_ms: ttl_ms.unwrap() },
            (false, None) if had_key => Fill::Discard,
            (false, _) => Fill::Refuse,
        }
    }

    pub fn fail(&mut self, id: u32, token: Token) -> bool {
        self.guard("FAIL", id, &token.to_string()) == ["1"]
    }

    pub fn add(&mut self, id: u32) {
        self.guard("ADD", id, "");
    }

    /// A miss for each id, ended at once by `end`: [`World::set`], [`World::null`] or [`World::fail`].
    #[track_caller]
    pub fn each<T>(&mut self, ids: Range<u32>, end: fn(&mut Self, u32, Token) -> T) -> Vec<T> {
        let load = |id| {
            let token = self.miss(id);
            end(self, id, token)
        };
        ids.map(load).collect()
    }

    pub fn stats(&mut self) -> Stats {
        let machine = self.server.local();
        self.gate().stats(u64::MAX, &machine)
    }

    pub fn count(&mut self, counter: Counter) -> u64 {
        self.stats().counters.get(counter)
    }
}
