//! One application, which reads rows by id through Redis, written five ways.

use super::table::Table;
use crate::rig::{OURS, PEER, has_peer};
use redis::{Cmd, Connection, FromRedisValue};
use std::thread::sleep;
use std::time::Duration;
use testkit::cmd;

pub const FILTER: &str = "users";
pub const NULL_TTL_SECONDS: u64 = 60;
const VALUE_TTL_SECONDS: u64 = 3600;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Unprotected,
    NullCache,
    FilterOnly,
    Recipe,
    Cacheguard,
    /// The same, on an exact set.
    Exact,
}

impl Way {
    pub const ALL: [Self; 5] =
        [Self::Unprotected, Self::NullCache, Self::FilterOnly, Self::Recipe, Self::Cacheguard];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unprotected => "No protection",
            Self::NullCache => "Null cache only",
            Self::FilterOnly => "Filter only",
            Self::Recipe => "Hand-written recipe",
            Self::Cacheguard => "cacheguard",
            Self::Exact => "cacheguard, exact set",
        }
    }

    /// The command family of its filter, if it has one.
    pub fn family(self) -> Option<&'static str> {
        match self {
            Self::Unprotected | Self::NullCache => None,
            Self::FilterOnly | Self::Recipe if has_peer() => Some(PEER),
            _ => Some(OURS),
        }
    }
}

/// One thread of the application, with its own connection to Redis.
pub struct App<'a> {
    way: Way,
    exists: String,
    redis: Connection,
    table: &'a Table,
}

pub fn key(id: u64) -> String {
    format!("user:{id}")
}

impl<'a> App<'a> {
    pub fn connect(way: Way, port: u16, table: &'a Table) -> Self {
        let redis = redis::Client::open(("127.0.0.1", port)).and_then(|c| c.get_connection());
        let exists = format!("{}.EXISTS", way.family().unwrap_or_default());
        Self { way, exists, redis: redis.expect("Redis accepts us"), table }
    }

    pub fn read(&mut self, id: u64) -> Option<String> {
        match self.way {
            Way::Unprotected | Way::NullCache => self.cache_aside(id),
            Way::FilterOnly => self.may_exist(id).then(|| self.cache_aside(id))?,
            Way::Recipe => self.recipe(id),
            Way::Cacheguard | Way::Exact => self.guarded(id),
        }
    }

    /// Changes a row and invalidates it, the same in every way. Gives the new version.
    pub fn update(&mut self, id: u64) -> u64 {
        let version = self.table.update(id);
        self.ask::<()>(&cmd!("DEL", key(id)));
        version
    }

    fn cache_aside(&mut self, id: u64) -> Option<String> {
        self.cached(id).unwrap_or_else(|| self.load(id))
    }

    fn recipe(&mut self, id: u64) -> Option<String> {
        loop {
            if !self.may_exist(id) {
                return None;
            }
            if let Some(answer) = self.cached(id) {
                return answer;
            }
            let lock = format!("lock:{id}");
            if self.ask(&cmd!("SETNX", lock, 1)) {
                self.ask::<()>(&cmd!("EXPIRE", lock, 3));
                let answer = self.cache_aside(id);
                self.ask::<()>(&cmd!("DEL", lock));
                return answer;
            }
            sleep(Duration::from_millis(50));
        }
    }

    fn guarded(&mut self, id: u64) -> Option<String> {
        let key = key(id);
        loop {
            let (word, payload): (String, Option<String>) =
                self.ask(&cmd!("GUARD.GET", FILTER, id, key, "BLOCK", 1000));
            match &*word {
                "HIT" | "NULL" | "BLOCKED" => return payload,
                "MISS" => {
                    let row = self.table.select(id);
                    self.ask::<()>(&match &row {
                        Some(value) => cmd!("GUARD.SET", FILTER, id, key, payload, value),
                        None => cmd!("GUARD.NULL", FILTER, id, key, payload),
                    });
                    return row;
                }
                "BUSY" => sleep(Duration::from_millis(payload?.parse().expect("a wait"))),
                _ => panic!("the limits are out of reach, yet the guard answered {word}"),
            }
        }
    }

    fn may_exist(&mut self, id: u64) -> bool {
        self.ask(&cmd!(self.exists, FILTER, id))
    }

    /// The cache's answer, if it has one; that answer may be "no such row".
    fn cached(&mut self, id: u64) -> Option<Option<String>> {
        let value: Option<String> = self.ask(&cmd!("GET", key(id)));
        value.map(|value| (value != "NONE").then_some(value))
    }

    fn load(&mut self, id: u64) -> Option<String> {
        let row = self.table.select(id);
        match (&row, self.way) {
            (Some(value), _) => self.ask(&cmd!("SETEX", key(id), VALUE_TTL_SECONDS, value)),
            (None, Way::NullCache | Way::Recipe) => {
                self.ask(&cmd!("SETEX", key(id), NULL_TTL_SECONDS, "NONE"))
            }
            (None, _) => {}
        }
        row
    }

    fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> T {
        command.query(&mut self.redis).expect("Redis answers")
    }
}
