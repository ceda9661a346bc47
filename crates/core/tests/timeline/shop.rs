//! An application on the documented read loop, in front of a database with a pool of connections.
//! Time passes a millisecond a step.

use crate::world::{Answer, Token, World};
use fastrand::Rng;
use std::collections::VecDeque;

/// A reader gives up after this long.
const PATIENCE_MS: u64 = 1000;

#[derive(Clone, Copy)]
pub struct Read {
    pub filter: u32,
    pub id: u32,
    pub began_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// With the row's version.
    Row(u64),
    NotFound,
    Shed,
    OutOfTime,
    Failed,
}

#[derive(Clone, Copy)]
pub struct Done {
    pub read: Read,
    pub end: End,
    pub ended_ms: u64,
    pub was_busy: bool,
}

impl Done {
    pub fn took_ms(&self) -> u64 {
        self.ended_ms - self.read.began_ms
    }

    pub fn is_served(&self) -> bool {
        matches!(self.end, End::Row(_) | End::NotFound)
    }
}

struct Query {
    read: Read,
    was_busy: bool,
    token: Token,
    /// When it ends, and what it has read.
    result: Option<(u64, End)>,
}

/// How long a query takes once it has a connection, and whether it finds a row.
type Speed = Box<dyn FnMut(&mut Rng) -> (u64, bool)>;

pub struct Shop {
    pub world: World,
    pub rng: Rng,
    pub pool: usize,
    pub speed: Speed,
    pub is_down: bool,
    /// Of every row.
    pub version: u64,
    pub done: Vec<Done>,
    /// When each query began to wait for a connection.
    pub queried_ms: Vec<u64>,
    pub most_queries: usize,
    queries: VecDeque<Query>,
    waiting: Vec<(u64, Read)>,
    next_id: u32,
}

impl Shop {
    /// With the filters `f0`, `f1` and so on, which block nothing.
    pub fn new(filters: u32, settings: &str, pool: usize, query_ms: u64, seed: u64) -> Self {
        let mut world = World::new("");
        for filter in 0..filters {
            world.run(&format!("PBF.RESERVE f{filter} 0.01 100000"));
            world.run(&format!("GUARD.CONFIG f{filter} {settings}"));
        }
        Self {
            world,
            rng: Rng::with_seed(seed),
            pool,
            speed: Box::new(move |_| (query_ms, true)),
            is_down: false,
            version: 0,
            done: Vec::new(),
            queried_ms: Vec::new(),
            most_queries: 0,
            queries: VecDeque::new(),
            waiting: Vec::new(),
            next_id: 0,
        }
    }

    pub fn queries_take(&mut self, ms: u64) {
        self.speed = Box::new(move |rng| (rng.u64(ms * 9 / 10..=ms * 11 / 10), true));
    }

    /// Reads of rows that nobody has read before, at random times, on any of the filters.
    pub fn cold_reads(&mut self, per_second: u32, filters: u32, until_ms: u64) {
        self.run(until_ms, |shop| {
            for _ in 0..per_second / 1000 + u32::from(shop.rng.u32(..1000) < per_second % 1000) {
                shop.next_id += 1;
                let filter = shop.rng.u32(..filters);
                shop.read(filter, shop.next_id);
            }
        });
    }

    /// `each_ms` starts the reads.
    pub fn run(&mut self, until_ms: u64, mut each_ms: impl FnMut(&mut Self)) {
        for now_ms in self.world.now_ms() + 1..=until_ms {
            self.world.at(now_ms);
            self.work(now_ms);
            let due: Vec<_> = self.waiting.extract_if(.., |(at_ms, _)| *at_ms <= now_ms).collect();
            due.into_iter().for_each(|(_, read)| self.ask(read, true));
            each_ms(self);
        }
    }

    pub fn read(&mut self, filter: u32, id: u32) {
        self.ask(Read { filter, id, began_ms: self.world.now_ms() }, false);
    }

    /// The reads that began from then on.
    pub fn since(&self, from_ms: u64) -> Vec<Done> {
        self.done.iter().copied().filter(|done| done.read.began_ms >= from_ms).collect()
    }

    pub fn stat(&mut self, name: &str) -> String {
        let mut stats = self.world.run("GUARD.STATS f0").into_iter();
        stats.find(|word| word == name).and_then(|_| stats.next()).unwrap()
    }

    fn send(&mut self, verb: &str, Read { filter, id, .. }: Read, rest: &str) -> Vec<String> {
        self.world.run(&format!("GUARD.{verb} f{filter} {id} k{id} {rest}"))
    }

    fn ask(&mut self, read: Read, was_busy: bool) {
        let now_ms = self.world.now_ms();
        let waited = format!("WAITED {}", now_ms - read.began_ms);
        let reply = self.send("GET", read, if was_busy { &waited } else { "" });
        let end = match Answer::of(&reply) {
            Answer::Hit => End::Row(reply[1].parse().unwrap()),
            Answer::Null | Answer::Blocked | Answer::Invalid => End::NotFound,
            Answer::Shed { .. } => End::Shed,
            Answer::Busy { wait_ms } if now_ms + wait_ms > read.began_ms + PATIENCE_MS => {
                End::OutOfTime
            }
            Answer::Busy { wait_ms } => return self.waiting.push((now_ms + wait_ms, read)),
            Answer::Miss(token) => {
                self.queried_ms.push(now_ms);
                self.queries.push_back(Query { read, was_busy, token, result: None });
                self.most_queries = self.most_queries.max(self.queries.len());
                return;
            }
        };
        self.done.push(Done { read, end, ended_ms: now_ms, was_busy });
    }

    fn work(&mut self, now_ms: u64) {
        let mut place = 0;
        while place < self.pool.min(self.queries.len()) {
            let (ends_ms, mut end) = *self.queries[place].result.get_or_insert_with(|| {
                let (ms, has_row) = (self.speed)(&mut self.rng);
                let found = if has_row { End::Row(self.version) } else { End::NotFound };
                (now_ms + ms, if self.is_down { End::Failed } else { found })
            });
            if now_ms < ends_ms {
                place += 1;
                continue;
            }
            let Query { read, was_busy, token, .. } = self.queries.remove(place).unwrap();
            match end {
                End::Row(version) => self.send("SET", read, &format!("{token} {version}")),
                End::NotFound => self.send("NULL", read, &token.to_string()),
                _ => self.send("FAIL", read, &token.to_string()),
            };
            // The MGET after a failure.
            let key = self.world.server.key(format!("k{}", read.id).as_bytes());
            let value = key.and_then(|key| str::from_utf8(&key.value).ok()?.parse().ok());
            if let (End::Failed, Some(version)) = (end, value) {
                end = End::Row(version);
            }
            self.done.push(Done { read, end, ended_ms: now_ms, was_busy });
        }
    }
}
