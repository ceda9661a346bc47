//! The one table of commands, for registration, `COMMAND DOCS`, key specs and ACL categories.

use std::ffi::CStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Reserve,
    Add,
    MAdd,
    Insert,
    Exists,
    MExists,
    Test,
    Card,
    Info,
    ScanDump,
    LoadChunk,
    Enforce,
    Del,
    Load,
    Begin,
    Commit,
    Abort,
    Apply,
    Follow,
    GuardGet,
    GuardMGet,
    GuardSet,
    GuardNull,
    GuardFail,
    GuardAdd,
    GuardConfig,
    GuardStats,
    GuardLog,
    GuardList,
    GuardFeed,
    GuardApply,
}

/// What a command does to its keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// It checks memory itself where it needs any, so that it works on a full server.
    Write,
    /// It is refused when the server is out of memory.
    Allocate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ArgKind {
    Key,
    Bytes,
    Integer,
    Double,
    Token,
    OneOf,
    Block,
}

/// One node of a command's syntax.
#[derive(Clone, Copy)]
pub struct Arg {
    pub name: &'static CStr,
    pub kind: ArgKind,
    pub token: Option<&'static CStr>,
    pub optional: bool,
    pub multiple: bool,
    pub parts: &'static [Arg],
}

impl Arg {
    const fn new(name: &'static CStr, kind: ArgKind) -> Self {
        Self { name, kind, token: None, optional: false, multiple: false, parts: &[] }
    }

    const fn group(name: &'static CStr, kind: ArgKind, parts: &'static [Arg]) -> Self {
        Self { parts, ..Self::new(name, kind) }
    }

    const fn flag(name: &'static CStr, token: &'static CStr) -> Self {
        Self::new(name, Token).after(token)
    }

    const fn after(self, token: &'static CStr) -> Self {
        Self { token: Some(token), ..self }
    }

    const fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    const fn many(self) -> Self {
        Self { multiple: true, ..self }
    }

    /// The fewest words that it takes, and whether it always takes just those.
    fn words(&self) -> (i32, bool) {
        let (fewest, is_fixed) = match self.kind {
            Token => (0, true),
            Block => words(self.parts),
            OneOf => (self.parts.iter().map(|part| part.words().0).min().unwrap_or(0), false),
            _ => (1, true),
        };
        let fewest = fewest + i32::from(self.token.is_some());
        if self.optional { (0, false) } else { (fewest, is_fixed && !self.multiple) }
    }
}

fn words(args: &[Arg]) -> (i32, bool) {
    args.iter()
        .map(Arg::words)
        .fold((0, true), |(sum, all), (count, fixed)| (sum + count, all && fixed))
}

pub struct Spec {
    pub command: Command,
    pub name: &'static CStr,
    /// The name that `bf-aliases` adds.
    pub alias: Option<&'static CStr>,
    pub access: Access,
    /// Whether its time is constant.
    pub fast: bool,
    pub summary: &'static CStr,
    pub args: &'static [Arg],
}

impl Spec {
    /// The number of words with the name; negative means at least that many.
    pub fn arity(&self) -> i32 {
        let (fewest, is_fixed) = words(self.args);
        if is_fixed { fewest + 1 } else { -(fewest + 1) }
    }

    /// The first key's place, the last's (-1 for the last argument) and the step between them.
    ///
    /// One range that steps over the items finds the filter and the cache keys. Two could give them
    /// separate rights, but would make cluster clients ask the server for the keys of every call.
    pub fn keys(&self) -> Option<(i32, i32, i32)> {
        let last = self.args.iter().rposition(|arg| arg.kind == Key)? as i32 + 1;
        match self.args.iter().flat_map(|arg| arg.parts).any(|part| part.kind == Key) {
            true => Some((1, -1, 2)),
            false if self.args[last as usize - 1].multiple => Some((1, -2, 1)),
            false => Some((1, last, (last - 1).max(1))),
        }
    }

    const fn alias(self, alias: &'static CStr) -> Self {
        Self { alias: Some(alias), ..self }
    }

    const fn fast(self) -> Self {
        Self { fast: true, ..self }
    }
}

impl Command {
    pub fn spec(self) -> &'static Spec {
        &TABLE[self as usize]
    }

    const fn is(
        self,
        name: &'static CStr,
        access: Access,
        summary: &'static CStr,
        args: &'static [Arg],
    ) -> Spec {
        Spec { command: self, name, alias: None, access, fast: false, summary, args }
    }
}

use Access::{Allocate, Read, Write};
use ArgKind::{Block, Bytes, Double, Integer, Key, OneOf, Token};

const KEY: Arg = Arg::new(c"key", Key);
const FILTER: Arg = Arg::new(c"filter", Key);
const ITEM: Arg = Arg::new(c"item", Bytes);
const ITEMS: Arg = ITEM.many();
const TOKEN: Arg = Arg::new(c"token", Bytes);
const CURSOR: Arg = Arg::new(c"cursor", Integer);
const ID: Arg = Arg::new(c"id", Integer);
const COUNT: Arg = Arg::new(c"count", Integer);
const RATE: Arg = Arg::new(c"rate", Double);
const CAPACITY: Arg = Arg::new(c"capacity", Integer);
const WITH_RATE: Arg = RATE.after(c"ERROR").optional();
const WITH_CAPACITY: Arg = CAPACITY.after(c"CAPACITY").optional();
const EXPANSION: Arg = Arg::new(c"expansion", Integer).after(c"EXPANSION").optional();
const NONSCALING: Arg = Arg::flag(c"nonscaling", c"NONSCALING").optional();
const EXACT: Arg = Arg::flag(c"exact", c"EXACT").optional();
const SHARD: Arg =
    Arg::group(c"shard", Block, &[Arg::new(c"index", Integer), COUNT]).after(c"SHARD").optional();
const VALUE: Arg = Arg::new(c"value", Bytes);
const TTL: Arg = Arg::group(
    c"ttl",
    OneOf,
    &[Arg::new(c"seconds", Integer).after(c"EX"), Arg::new(c"milliseconds", Integer).after(c"PX")],
)
.optional();
const FIELD: Arg = Arg::group(
    c"field",
    OneOf,
    &[
        Arg::flag(c"capacity", c"CAPACITY"),
        Arg::flag(c"size", c"SIZE"),
        Arg::flag(c"filters", c"FILTERS"),
        Arg::flag(c"items", c"ITEMS"),
        Arg::flag(c"expansion", c"EXPANSION"),
    ],
)
.optional();
const MODE: Arg =
    Arg::group(c"mode", OneOf, &[Arg::flag(c"force", c"FORCE"), Arg::flag(c"off", c"OFF")])
        .optional();
const BATCH: Arg = Arg::new(c"number", Integer).after(c"BATCH").optional();
const BUILD: Arg = Arg::group(c"build", Block, &[ID, BATCH]).after(c"BUILD").optional();
const SOURCE: Arg = Arg::group(
    c"source",
    OneOf,
    &[Arg::new(c"blob", Bytes).after(c"LINES"), ITEMS.after(c"ITEMS")],
);
const SETTINGS: Arg =
    Arg::group(c"setting", Block, &[Arg::new(c"name", Bytes), VALUE]).many().optional();
const VERB: Arg = Arg::group(
    c"verb",
    OneOf,
    &[
        Arg::group(c"claim", Block, &[Arg::new(c"follower", Integer), SHARD]).after(c"CLAIM"),
        ID.after(c"RELEASE"),
        Arg::flag(c"status", c"STATUS"),
        Arg::flag(c"rebuild", c"REBUILD"),
        Arg::flag(c"end", c"END"),
    ],
);
const OUTCOME: Arg = Arg::new(c"outcome", Bytes).many();

/// In the order of [`Command`].
#[rustfmt::skip]
pub const TABLE: &[Spec] = &[
    Command::Reserve.is(c"pbf.reserve", Allocate, c"Creates an empty Bloom filter or exact set.",
        &[KEY, RATE, CAPACITY, EXPANSION, NONSCALING, SHARD, EXACT]).alias(c"bf.reserve").fast(),
    Command::Add.is(c"pbf.add", Write, c"Adds an item, creating the filter if it is missing.",
        &[KEY, ITEM]).alias(c"bf.add").fast(),
    Command::MAdd.is(c"pbf.madd", Write, c"Adds items, creating the filter if it is missing.",
        &[KEY, ITEMS]).alias(c"bf.madd"),
    Command::Insert.is(c"pbf.insert", Write, c"Adds items, with options for a filter that it creates.",
        &[KEY, WITH_CAPACITY, WITH_RATE, EXPANSION, Arg::flag(c"nocreate", c"NOCREATE").optional(), NONSCALING,
            ITEMS.after(c"ITEMS")]).alias(c"bf.insert"),
    Command::Exists.is(c"pbf.exists", Read, c"Says whether an item may have been added.",
        &[KEY, ITEM]).alias(c"bf.exists").fast(),
    Command::MExists.is(c"pbf.mexists", Read, c"Says of each item whether it may have been added.",
        &[KEY, ITEMS]).alias(c"bf.mexists"),
    Command::Test.is(c"pbf.test", Read, c"Looks items up in bulk, and returns a 1 or a 0 for each in one string.",
        &[KEY, SOURCE]),
    Command::Card.is(c"pbf.card", Read, c"Returns the number of items in a filter.",
        &[KEY]).alias(c"bf.card").fast(),
    Command::Info.is(c"pbf.info", Read, c"Returns a filter's capacity, size and growth.",
        &[KEY, FIELD]).alias(c"bf.info").fast(),
    Command::ScanDump.is(c"pbf.scandump", Read, c"Returns the next chunk of a filter.",
        &[KEY, CURSOR]).alias(c"bf.scandump"),
    Command::LoadChunk.is(c"pbf.loadchunk", Allocate, c"Restores the next chunk of a filter.",
        &[KEY, CURSOR, Arg::new(c"data", Bytes)]).alias(c"bf.loadchunk"),
    Command::Enforce.is(c"pbf.enforce", Write, c"Declares a filter complete, or switches its refusals off.",
        &[KEY, MODE]).fast(),
    Command::Del.is(c"pbf.del", Allocate, c"Makes items answer no until they are added again.",
        &[KEY, ITEMS]),
    Command::Load.is(c"pbf.load", Write, c"Adds items in bulk to a filter or to its build.",
        &[KEY, BUILD, SOURCE]),
    Command::Begin.is(c"pbf.begin", Allocate, c"Starts a new generation beside the live one.",
        &[KEY, WITH_RATE, WITH_CAPACITY, SHARD, EXACT, ID.after(c"CLAIM").optional()]).fast(),
    Command::Commit.is(c"pbf.commit", Write, c"Swaps a build in and enforces it.",
        &[KEY, ID, COUNT, Arg::flag(c"noenforce", c"NOENFORCE").optional()]).fast(),
    Command::Abort.is(c"pbf.abort", Write, c"Drops a build.",
        &[KEY, ID]).fast(),
    Command::Apply.is(c"pbf.apply", Allocate, c"Internal: carries a change of a filter to replicas and the AOF.",
        &[KEY, OUTCOME]).fast(),
    Command::Follow.is(c"pbf.follow", Write, c"Internal: claims a filter for a follower, or asks about its follower.",
        &[KEY, VERB]).fast(),
    Command::GuardGet.is(c"guard.get", Write, c"Reads a cache key, and says whether the caller should load its row.",
        &[FILTER, ITEM, KEY, Arg::new(c"milliseconds", Integer).after(c"BLOCK").optional(),
            Arg::new(c"waited", Integer).after(c"WAITED").optional()]).fast(),
    Command::GuardMGet.is(c"guard.mget", Write, c"Reads cache keys, and says which rows the caller should load in one query.",
        &[FILTER, Arg::group(c"pair", Block, &[ITEM, KEY]).many()]),
    Command::GuardSet.is(c"guard.set", Write, c"Caches the row that a load found.",
        &[FILTER, ITEM, KEY, TOKEN, VALUE, TTL]).fast(),
    Command::GuardNull.is(c"guard.null", Write, c"Caches the fact that a load found no row.",
        &[FILTER, ITEM, KEY, TOKEN, TTL]).fast(),
    Command::GuardFail.is(c"guard.fail", Write, c"Reports that a load failed.",
        &[FILTER, ITEM, KEY, TOKEN, Arg::flag(c"release", c"RELEASE").optional()]).fast(),
    Command::GuardAdd.is(c"guard.add", Write, c"Adds an item to the filter and drops what its cache key holds.",
        &[FILTER, ITEM, KEY]).fast(),
    Command::GuardConfig.is(c"guard.config", Write, c"Sets or reads the settings of a filter's guard.",
        &[FILTER, SETTINGS]),
    Command::GuardStats.is(c"guard.stats", Read, c"Returns the counters, state and advice of a filter's guard.",
        &[FILTER]).fast(),
    Command::GuardLog.is(c"guard.log", Read, c"Returns the newest false positives and false negatives.",
        &[FILTER, COUNT.optional()]),
    Command::GuardList.is(c"guard.list", Read, c"Returns the names of this node's filters that the guard uses.",
        &[]),
    Command::GuardFeed.is(c"guard.feed", Write, c"Internal: applies a follower's batch, and drops its cache keys.",
        &[FILTER, KEY.many().optional(), Arg::new(c"batch", Bytes)]),
    Command::GuardApply.is(c"guard.apply", Allocate, c"Internal: carries a placeholder to replicas and the AOF.",
        &[KEY, OUTCOME]).fast(),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_enum() {
        assert!(TABLE.iter().enumerate().all(|(index, spec)| spec.command as usize == index));
        assert_eq!(TABLE.len(), Command::GuardApply as usize + 1);
    }
}
