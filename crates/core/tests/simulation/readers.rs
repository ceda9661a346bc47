//! The read path, one row or a page at a time, with loaders that are slow, fail, die and send their reports twice.

use crate::checkers::{Freshness, Load};
use crate::database::{IDS, Id, ROWS, Row};
use crate::world::World;
use cacheguard_core::guard::{Entry, Placeholder::Null};

type Token = String;

#[derive(Clone)]
pub enum Reader {
    Idle,
    Asking {
        id: Id,
        at_ms: u64,
        /// When the read began, and the version below which a row would be stale for it.
        began: Option<(u64, Freshness)>,
    },
    /// The misses of one command.
    Querying(Vec<(Load, Token)>),
    /// `None` is a failed query.
    Reporting {
        loads: Vec<(Load, Token, Option<Row>)>,
        at_ms: u64,
    },
}

impl Reader {
    pub fn step(self, world: &mut World) -> Self {
        let now_ms = world.now_ms();
        match self {
            Self::Idle if world.is_calm => self,
            Self::Idle => {
                // Hot rows, all rows, and a flood.
                let ids = [3, ROWS, ROWS, IDS][world.rng.usize(..4)];
                if world.rng.u32(..4) == 0 {
                    let page = Vec::from_iter((0..4).map(|_| world.rng.usize(..ids)));
                    return ask_many(&page, world);
                }
                ask(world.rng.usize(..ids), None, world)
            }
            Self::Asking { .. } if world.fault(50) => Self::Idle,
            Self::Asking { at_ms, .. } | Self::Reporting { at_ms, .. } if now_ms < at_ms => self,
            Self::Asking { id, began, .. } => ask(id, began, world),
            Self::Querying(..) if world.fault(30) => {
                world.note("loader died");
                Self::Idle
            }
            Self::Querying(loads) => {
                let fails = world.fault(if world.database_is_down { 1 } else { 20 });
                let row = |load: Load| Some(world.database.rows[load.id]).filter(|_| !fails);
                let loads =
                    loads.into_iter().map(|(load, token)| (load, token, row(load))).collect();
                let slow_ms = if world.fault(8) { 5 * world.rules.lease_ms } else { 0 };
                Self::Reporting { loads, at_ms: now_ms + world.rng.u64(..=slow_ms) }
            }
            Self::Reporting { mut loads, at_ms } => {
                let (load, token, row) = loads[0].clone();
                report(load, &token, row, world);
                if !world.fault(10) {
                    loads.remove(0);
                }
                match (loads.is_empty(), world.is_calm) {
                    (false, _) => Self::Reporting { loads, at_ms },
                    // Its own query has served it, but the cache must come back to life too.
                    (true, true) => Self::Asking { id: load.id, at_ms: now_ms, began: None },
                    (true, false) => Self::Idle,
                }
            }
        }
    }
}

fn ask(id: Id, began: Option<(u64, Freshness)>, world: &mut World) -> Reader {
    let now_ms = world.now_ms();
    let waited = began.map(|(ms, _)| format!("WAITED {}", now_ms - ms)).unwrap_or_default();
    let answer = world.primary.guard("GET", id, &waited).expect("a read cannot fail");
    let began = began.unwrap_or((now_ms, world.checkers.freshness(id)));
    match hear(id, &answer, began.1, None, world) {
        Next::Done => Reader::Idle,
        Next::Wait(ms) => Reader::Asking { id, at_ms: now_ms + ms, began: Some(began) },
        Next::Load(load) => Reader::Querying(vec![(load, answer[1].clone())]),
    }
}

/// It gives up on the rows that are busy or shed.
fn ask_many(ids: &[Id], world: &mut World) -> Reader {
    let pairs = Vec::from_iter(ids.iter().map(|id| format!("{id} k{id}"))).join(" ");
    let answers = world.primary.run(&format!("GUARD.MGET f {pairs}")).expect("a read cannot fail");
    let mut loads: Vec<(Load, Token)> = Vec::new();
    for (&id, answer) in ids.iter().zip(answers.chunks(2)) {
        if let Some((_, token)) = loads.iter().find(|(load, _)| load.id == id) {
            assert_eq!(answer, ["MISS", token], "promise 3 is broken: one page has two leases");
            continue;
        }
        let (query, freshness) =
            (loads.first().map(|&(load, _)| load), world.checkers.freshness(id));
        if let Next::Load(load) = hear(id, answer, freshness, query, world) {
            loads.push((load, answer[1].clone()));
        }
    }
    if loads.len() > 1 {
        world.note("page loaded");
    }
    if loads.is_empty() { Reader::Idle } else { Reader::Querying(loads) }
}

enum Next {
    Done,
    Wait(u64),
    Load(Load),
}

/// Has the checkers judge an answer. `query` is the first miss of the same command, if any.
fn hear(
    id: Id,
    answer: &[String],
    began: Freshness,
    query: Option<Load>,
    world: &mut World,
) -> Next {
    let (now_ms, unix_ms) = (world.now_ms(), world.machine().unix_ms);
    let key = world.primary.key(id).map(|key| (key.entry, key.identity, key.expires_at_ms));
    let key = key.map(|(entry, identity, at_ms)| (entry, identity, at_ms.expect("a TTL")));
    let number = || answer[1].parse::<u64>().expect("a number");
    match (&*answer[0], key) {
        (word @ ("HIT" | "NULL"), _) => {
            world.note(if word == "HIT" { "hit" } else { "null" });
            let is_cached = matches!(key, Some((Entry::Value | Entry::Placeholder(Null), ..)));
            let row = match key.filter(|_| is_cached) {
                _ if word == "HIT" => Row { exists: true, version: number() },
                Some((.., expires_at_ms)) => world.nulls[&(id, expires_at_ms)],
                None => world.refused_nulls[&id],
            };
            if !is_cached {
                world.note("handed over");
            }
            let freshness = if is_cached { world.checkers.freshness(id) } else { began };
            if world.checkers.served(id, row, freshness) {
                world.note("stale read after a lost invalidation");
            }
            Next::Done
        }
        ("BLOCKED", _) => {
            world.note("blocked");
            world.checkers.blocked(id, &world.database);
            Next::Done
        }
        (word @ ("BUSY" | "SHED"), _) => {
            world.note(if word == "BUSY" { "busy" } else { "shed" });
            Next::Wait(number())
        }
        ("MISS", Some((entry, identity, expires_at_ms))) => {
            world.note(if entry == Entry::Value { "refresh" } else { "miss" });
            let ttl_ms = (entry != Entry::Value).then(|| expires_at_ms - unix_ms);
            let scope = world.primary.scope();
            let (load, takes_over) =
                world.checkers.granted(id, identity, ttl_ms, query, scope, now_ms);
            if takes_over {
                world.note("lease taken over");
            }
            Next::Load(load)
        }
        (other, _) => unreachable!("{other} with no format rule, or a miss with no placeholder"),
    }
}

fn report(load: Load, token: &str, row: Option<Row>, world: &mut World) {
    world.checkers.reported(load, row.is_none());
    let Some(row) = row else {
        world.note("load failed");
        world.primary.guard("FAIL", load.id, token).expect("it cannot fail");
        return;
    };
    let reply = match row.exists {
        true => world.primary.guard("SET", load.id, &format!("{token} {}", row.version)),
        false => world.primary.guard("NULL", load.id, token),
    };
    let is_stored = reply.is_ok_and(|reply| reply == ["1"]);
    world.note(if is_stored { "fill stored" } else { "fill refused" });
    if !is_stored && !row.exists {
        let newest = world.refused_nulls.entry(load.id).or_insert(row);
        newest.version = newest.version.max(row.version);
    }
    if is_stored {
        let expires_at_ms = world.primary.key(load.id).and_then(|key| key.expires_at_ms);
        let expires_at_ms = expires_at_ms.expect("a TTL");
        world.nulls.insert((load.id, expires_at_ms), row);
        let ttl_ms = expires_at_ms - world.machine().unix_ms;
        world.checkers.stored(load, row, ttl_ms);
    }
}
