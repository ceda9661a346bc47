//! GUARD.GET against a Lua function on RedisBloom, and against plain GET.

use crate::meter::{Cost, Run, race, rounds};
use crate::report::{Report, Target, figure};
use crate::rig::{OURS, PEER, RATE, Rig, draw, filter_key, has_peer};
use crate::wire::{Input, Replies};
use std::ops::Range;
use testkit::cmd;

pub const FILTER_IDS: u64 = 5_000_000;
pub const CACHED: Range<u64> = 0..100_000;
pub const INVENTED: Range<u64> = FILTER_IDS..2 * FILTER_IDS;
pub const NULLS: Range<u64> = 100_000..200_000;
pub const VALUE_BYTES: usize = 100;
/// How many loads are in flight at once when misses are timed.
const WAVE: usize = 5_000;
/// What the Lua function's caller would draw at random.
const LUA_TOKEN: &str = "\u{0}0123456789abcdef";

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Guard,
    /// A function of guard.lua.
    Lua(&'static str),
    Get,
    Floor(&'static str),
}

impl Reader {
    /// The Lua functions keep their own cache keys, since their placeholders are strings.
    pub fn key(self, id: u64) -> String {
        format!("{}:{id}", if matches!(self, Self::Lua(_)) { "luau" } else { "user" })
    }

    pub fn read(self, run: &mut Run, ids: &[u64]) -> Replies {
        let command = match self {
            Self::Guard => "GUARD.GET",
            Self::Lua(_) => "FCALL",
            Self::Get => "GET",
            Self::Floor(command) => command,
        };
        let (ours, theirs) = (filter_key(OURS, FILTER_IDS), filter_key(PEER, FILTER_IDS));
        let input = Input::each(ids, |input, &id| {
            let (item, key) = (id.to_string(), self.key(id));
            match self {
                Self::Lua(name) => {
                    input.command(&[command, name, "2", &theirs, &key, &item, LUA_TOKEN, "60000"]);
                }
                Self::Get => input.command(&[command, &key]),
                _ => input.command(&[command, &ours, &item, &key]),
            }
        });
        run.time(command, &input)
    }

    pub fn miss_and_fill(self, run: &mut Run, ids: &[u64]) {
        let (filter, value) = (filter_key(OURS, FILTER_IDS), "v".repeat(VALUE_BYTES));
        for ids in ids.chunks(WAVE) {
            let misses = self.read(run, ids);
            let tokens = if self == Self::Guard { misses.strings() } else { vec![] };
            let command = match self {
                Self::Guard => "GUARD.SET",
                Self::Lua(_) => "FCALL",
                Self::Floor("FLOOR.MISS") => "FLOOR.FILL",
                _ => "FLOOR.NOTHING",
            };
            let fills = Input::each(ids.iter().enumerate(), |input, (index, &id)| {
                let (item, key) = (id.to_string(), self.key(id));
                let token =
                    tokens.get(index).map_or(LUA_TOKEN.into(), |t| String::from_utf8_lossy(t));
                match self {
                    Self::Lua(_) => {
                        input.command(&[command, "fill", "1", &key, &token, &value, "3600"])
                    }
                    _ => input.command(&[command, &filter, &item, &key, &token, &value]),
                }
            });
            let filled = run.time(command, &fills);
            if !matches!(self, Self::Floor(_)) {
                filled.expect(":1", ids.len(), 0.0);
            }
        }
    }

    pub fn forget(self, rig: &mut Rig, ids: &[u64]) {
        rig.pipe.send(&Input::each(ids, |input, &id| input.command(&["DEL", &self.key(id)])));
    }

    /// Caches `value` for each of `ids`, with a TTL as a fill would.
    pub fn store(self, rig: &mut Rig, ids: Range<u64>, value: &str) {
        let set =
            |input: &mut Input, id| input.command(&["SET", &self.key(id), value, "EX", "3600"]);
        rig.pipe.send(&Input::each(ids, set));
    }
}

/// Fills and enforces the filter. The limits stay on, so that their upkeep is timed, but high.
pub fn prepare(rig: &mut Rig) -> String {
    rig.fill(FILTER_IDS, FILTER_IDS);
    let filter = filter_key(OURS, FILTER_IDS);
    rig.client.ok(&format!("PBF.ENFORCE {filter}"));
    // Some misses of a flood are never filled, and must not lapse as failed loads meanwhile.
    let limits = "load-rate 1000000 max-loads 1000000 lease-ms 600000";
    rig.client.ok(&format!("GUARD.CONFIG {filter} null-ttl 3600 {limits}"));
    if has_peer() {
        let loaded = rig.client.send(&cmd!("FUNCTION", "LOAD", include_str!("guard.lua")));
        assert_eq!(loaded.text(), "guard");
    }
    filter
}

/// Confirms a placeholder for each of `ids`, which must pass `filter`.
pub fn confirm_nulls(rig: &mut Rig, filter: &str, ids: Range<u64>) {
    for ids in ids.collect::<Vec<_>>().chunks(500) {
        let start = |command: &str, id: u64| {
            [command, filter, &id.to_string(), &Reader::Guard.key(id)].map(Vec::from).to_vec()
        };
        let misses = Input::each(ids, |input, &id| input.command(&start("GUARD.GET", id)));
        let misses = rig.pipe.send(&misses);
        let nulls = Input::each(ids.iter().zip(misses.strings()), |input, (&id, token)| {
            input.command(&[start("GUARD.NULL", id), vec![token.to_vec()]].concat());
        });
        rig.pipe.send(&nulls).expect(":1", ids.len(), 0.0);
    }
}

/// The filter, with values cached for [`CACHED`] and placeholders for [`NULLS`].
pub fn prepare_cache(rig: &mut Rig) {
    let filter = prepare(rig);
    for reader in [Reader::Guard, Reader::Lua("get")] {
        reader.store(rig, CACHED, &"v".repeat(VALUE_BYTES));
    }
    confirm_nulls(rig, &filter, NULLS);
    Reader::Lua("get").store(rig, NULLS, "\0");
}

pub fn answers(_: &mut Rig, report: &mut Report) {
    let rig = &mut Rig::start("");
    prepare_cache(rig);
    let floors = [Reader::Floor("FLOOR.NOTHING"), Reader::Floor("FLOOR.ANSWER")];
    let mut readers = [&[Reader::Guard][..], &floors].concat();
    if has_peer() {
        readers.extend([Reader::Lua("get"), Reader::Lua("words")]);
    } else {
        report.note("PEER_MODULE is not set, so there is no Lua function to compare with.");
    }
    report.table(
        "Server CPU, ns a read | cacheguard | Lua | Speed-up | Target | Lua, same reply | No-op \
         | Floor | Inside the command, ours / theirs",
    );
    let reads = 10_000;
    for (word, range, bare) in
        [("HIT", CACHED, "v"), ("BLOCKED", INVENTED, ":0"), ("NULL", NULLS, "\0")]
    {
        let costs = race(rig, reads, &readers, |run, &reader| {
            let replies = reader.read(run, &draw(range.clone(), reads, run.round));
            let slack = if word == "BLOCKED" { 5.0 * RATE } else { 0.0 };
            match reader {
                Reader::Guard => replies.expect(&format!("+{word}"), reads, slack),
                Reader::Lua("get") => replies.expect(bare, reads, slack),
                Reader::Lua(_) => replies.expect(word, reads, slack),
                _ => {}
            }
        });
        add_row(report, &format!("GUARD.GET, {}", word.to_lowercase()), &costs);
    }
    let misses = reads / 2;
    readers[2] = Reader::Floor("FLOOR.MISS");
    let costs = race(rig, misses, &readers, |run, reader| {
        let ids = (NULLS.end + run.round..).step_by(rounds() as usize).take(misses);
        let ids: Vec<u64> = ids.collect();
        reader.miss_and_fill(run, &ids);
        reader.forget(run.rig, &ids);
    });
    add_row(report, "GUARD.GET, miss with its fill", &costs);

    start_get_table(report);
    against_get(rig, report, CACHED, VALUE_BYTES, reads, Some(1.5));
}

fn add_row(report: &mut Report, name: &str, costs: &[Cost]) {
    let (ours, inside) = (&costs[0].cpu, figure(costs[0].inside.median()));
    let floors = format!("{} | {}", costs[1].cpu, costs[2].cpu);
    let [lua, words] = &costs[3..] else {
        return report.row(&format!("{name} | {ours} | | | | | {floors} | {inside}"));
    };
    let (ratio, floor_ratio) = (lua.cpu.over(ours), lua.cpu.over(&costs[2].cpu));
    let speed_up = report.speed_up_with_floor(name, ratio, floor_ratio, Some(3.0));
    report.row(&format!(
        "{name} | {ours} | {} | {speed_up} | {} | {floors} | {inside} / {}",
        lua.cpu,
        words.cpu,
        figure(lua.inside.median())
    ));
}

pub fn start_get_table(report: &mut Report) {
    report.table("Server CPU, ns a hit | GUARD.GET | GET | Cost | Target | Floor | Floor's cost");
}

/// Times hits on `cached`, whose values are `bytes` long.
pub fn against_get(
    rig: &mut Rig,
    report: &mut Report,
    cached: Range<u64>,
    bytes: usize,
    reads: usize,
    target: Option<f64>,
) {
    let readers = [Reader::Guard, Reader::Get, Reader::Floor("FLOOR.ANSWER")];
    let costs = race(rig, reads, &readers, |run, reader| {
        let replies = reader.read(run, &draw(cached.clone(), reads, run.round));
        replies.expect(&format!("${bytes}\r"), reads, 0.0);
    });
    let [guard, get, floor] = [0, 1, 2].map(|index| &costs[index].cpu);
    let ratio = guard.over(get);
    let cost = match target {
        Some(most) => report.judge("GUARD.GET hit over GET", ratio, "x", Target::AtMost(most)),
        None => format!("{}x | none", figure(ratio)),
    };
    let (bytes, least) = (figure(bytes as f64), figure(floor.over(get)));
    report.row(&format!("{bytes} bytes | {guard} | {get} | {cost} | {floor} | {least}x"));
}
