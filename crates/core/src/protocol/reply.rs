//! From outcomes to replies. The host writes them in whichever protocol the client speaks.

use super::advice::{advice, trouble};
use super::error::Error;
use super::fields;
use super::request::InfoField;
use super::standing::Standing;
use crate::filter::{Filter, State};
use crate::guard::{
    Advice, Answer, BreakerState, Counter, Defaults, Finding, LogEntry, Setting, Settings, Stats,
};
use std::ffi::CStr;

#[derive(Debug, PartialEq)]
pub enum Reply<'a> {
    Nil,
    Word(&'static CStr),
    Bool(bool),
    Integer(u64),
    Double(f64),
    Bytes(&'a [u8]),
    Blob(Vec<u8>),
    Text(String),
    /// GUARD.GET's word and payload, which need no allocation.
    Answer(&'static CStr, Payload<'a>),
    /// An array of answers, which an error may end.
    Bools(&'a [bool], Option<Error>),
    Array(Vec<Reply<'a>>),
    Map(Vec<(Reply<'a>, Reply<'a>)>),
    /// A map in RESP3, and in RESP2 an array of its values alone.
    Fields(Vec<(Reply<'a>, Reply<'a>)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payload<'a> {
    Nil,
    Value(&'a [u8]),
    Integer(u64),
    Token([u8; 32]),
}

impl Reply<'_> {
    pub const OK: Self = Self::Word(c"OK");
}

/// GUARD.GET. Only a hit calls `value`.
#[inline(always)]
pub fn answer<'a>(answer: Answer, value: impl FnOnce() -> &'a [u8]) -> Reply<'a> {
    match answer {
        Answer::Invalid => Reply::Answer(c"INVALID", Payload::Nil),
        Answer::Hit => Reply::Answer(c"HIT", Payload::Value(value())),
        Answer::Null => Reply::Answer(c"NULL", Payload::Nil),
        Answer::Busy { wait_ms, .. } => Reply::Answer(c"BUSY", Payload::Integer(wait_ms)),
        Answer::Blocked => Reply::Answer(c"BLOCKED", Payload::Nil),
        Answer::Shed { wait_ms } => Reply::Answer(c"SHED", Payload::Integer(wait_ms)),
        Answer::Miss { lease, .. } | Answer::Refresh { lease } => {
            Reply::Answer(c"MISS", Payload::Token(lease.token().to_text()))
        }
    }
}

/// GUARD.GET, answered from a load that could not be cached.
pub fn handed_over(row: Option<Vec<u8>>) -> Reply<'static> {
    match row {
        Some(row) => Reply::Array(vec![Reply::Word(c"HIT"), Reply::Blob(row)]),
        None => answer(Answer::Null, Default::default),
    }
}

/// PBF.INFO. Some clients fail on any other pairs than these five.
pub fn info(filter: &Filter, size: u64, field: Option<InfoField>) -> Reply<'static> {
    let live = &filter.live;
    let expansion = Some(live.plan().expansion.into()).filter(|&expansion| expansion > 0);
    let mut pairs = vec![
        (Reply::Word(c"Capacity"), Reply::Integer(live.capacity())),
        (Reply::Word(c"Size"), Reply::Integer(size)),
        (Reply::Word(c"Number of filters"), Reply::Integer(live.layers() as u64)),
        (Reply::Word(c"Number of items inserted"), Reply::Integer(live.items())),
        (Reply::Word(c"Expansion rate"), expansion.map_or(Reply::Nil, Reply::Integer)),
    ];
    match field {
        Some(field) => Reply::Fields(vec![pairs.swap_remove(field as usize)]),
        None => Reply::Map(pairs),
    }
}

fn map<'a>(fields: impl Iterator<Item = (&'static str, Reply<'a>)>) -> Reply<'a> {
    Reply::Map(fields.map(|(name, value)| (Reply::Bytes(name.as_bytes()), value)).collect())
}

/// GUARD.CONFIG: the values in effect.
pub fn settings(settings: &Settings, defaults: &Defaults) -> Reply<'static> {
    let number =
        |setting: Setting| (setting.spec().name, Reply::Integer(settings.get(setting, defaults)));
    let rule =
        settings.rule.values().map(|(name, value)| (name, value.map_or(Reply::Nil, Reply::Text)));
    map(Setting::ALL.map(number).into_iter().chain(rule))
}

/// GUARD.STATS.
pub fn stats(
    stats: &Stats,
    filter: Option<&Filter>,
    standing: Option<&Standing>,
) -> Reply<'static> {
    let text = |text: &'static str| Reply::Bytes(text.as_bytes());
    let state = match stats.state {
        None => "missing",
        Some(State::Warming) => "warming",
        Some(State::Enforcing) => "enforcing",
        Some(State::Suspect) => "suspect",
    };
    let breaker = match stats.breaker {
        BreakerState::Off => "off",
        BreakerState::Closed => "closed",
        BreakerState::Open => "open",
        BreakerState::Probing => "probing",
    };
    let integer = |of: fn(&Filter) -> u64| Reply::Integer(filter.map_or(0, of));
    let double = |of: fn(&Filter) -> f64| Reply::Double(filter.map_or(0.0, of));
    let shard =
        filter.and_then(Filter::shard).map(|shard| format!("{}/{}", shard.index(), shard.count()));
    let needs_rebuild = stats.advice.as_ref().is_some_and(Advice::needs_rebuild);
    let sentences = stats
        .advice
        .iter()
        .map(advice)
        .chain(standing.and_then(Standing::advice))
        .chain(stats.troubles.iter().map(trouble));
    let fields = [(fields::STATE, text(state))]
        .into_iter()
        .chain(
            Counter::ALL.map(|(counter, name)| (name, Reply::Integer(stats.counters.get(counter)))),
        )
        .chain([
            (fields::LOADS_IN_FLIGHT, Reply::Integer(stats.loads_in_flight)),
            (fields::LOAD_LIMIT, Reply::Integer(stats.load_limit)),
            (fields::LOAD_MS, Reply::Double(stats.load_ms)),
            (fields::BREAKER, text(breaker)),
        ])
        .chain(stats.counters.rates().map(|(name, rate)| (name, Reply::Double(rate))))
        .chain([
            (fields::OBSERVED_FPR, Reply::Double(stats.observed_fpr)),
            (fields::ESTIMATED_FPR, double(|filter| filter.live.estimated_rate())),
            (fields::ERROR_RATE, double(|filter| filter.live.plan().rate)),
            (fields::ABSENT_READS, Reply::Integer(stats.absent_reads)),
            (fields::ITEMS, integer(|filter| filter.live.items())),
            (fields::CAPACITY, integer(|filter| filter.live.capacity())),
            (fields::EXACT, integer(|filter| filter.live.is_exact().into())),
            (fields::LAYERS, integer(|filter| filter.live.layers() as u64)),
            (fields::DELETED, integer(|filter| filter.live.deleted())),
            (fields::BYTES, integer(Filter::bytes)),
            (fields::SHARD, shard.map_or(Reply::Nil, Reply::Text)),
            (fields::BUILD, filter.and_then(Filter::build_id).map_or(Reply::Nil, Reply::Integer)),
            (fields::FOLLOWER, text(Standing::word(standing))),
            (fields::LAG_MS, standing.and_then(|it| it.lag_ms).map_or(Reply::Nil, Reply::Integer)),
            (fields::NEEDS_REBUILD, Reply::Integer(needs_rebuild.into())),
            (fields::ADVICE, Reply::Text(Vec::from_iter(sentences).join(" "))),
        ]);
    map(fields)
}

/// GUARD.LOG. `unix_ms` turns the guard's time into the wall clock's.
pub fn log<'a>(
    entries: impl Iterator<Item = &'a LogEntry>,
    unix_ms: impl Fn(u64) -> u64,
) -> Reply<'a> {
    let row = |entry: &'a LogEntry| {
        let finding: &[u8] = match entry.finding {
            Finding::FalsePositive => b"false_positive",
            Finding::FalseNegative => b"false_negative",
        };
        Reply::Array(vec![
            Reply::Integer(unix_ms(entry.at_ms)),
            Reply::Bytes(finding),
            Reply::Bytes(&entry.item),
        ])
    };
    Reply::Array(entries.map(row).collect())
}
