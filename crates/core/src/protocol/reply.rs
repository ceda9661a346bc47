//! From outcomes to replies. The host writes them in whichever protocol the client speaks.

use super::error::Error;
use super::error::reason;
use super::request::InfoField;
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
        Answer::Miss { lease, .. } => {
            Reply::Answer(c"MISS", Payload::Token(lease.token().to_text()))
        }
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
pub fn stats(stats: &Stats, filter: Option<&Filter>) -> Reply<'static> {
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
    let fields = [("state", text(state))]
        .into_iter()
        .chain(
            Counter::ALL.map(|(counter, name)| (name, Reply::Integer(stats.counters.get(counter)))),
        )
        .chain([
            ("loads_in_flight", Reply::Integer(stats.loads_in_flight)),
            ("breaker", text(breaker)),
        ])
        .chain(stats.counters.rates().map(|(name, rate)| (name, Reply::Double(rate))))
        .chain([
            ("observed_fpr", Reply::Double(stats.observed_fpr)),
            ("estimated_fpr", double(|filter| filter.live.estimated_rate())),
            ("error_rate", double(|filter| filter.live.plan().rate)),
            ("absent_reads", Reply::Integer(stats.absent_reads)),
            ("items", integer(|filter| filter.live.items())),
            ("capacity", integer(|filter| filter.live.capacity())),
            (super::fields::EXACT, integer(|filter| filter.live.is_exact().into())),
            ("layers", integer(|filter| filter.live.layers() as u64)),
            ("deleted", integer(|filter| filter.live.deleted())),
            ("bytes", integer(Filter::bytes)),
            ("shard", shard.map_or(Reply::Nil, Reply::Text)),
            ("build", filter.and_then(Filter::build_id).map_or(Reply::Nil, Reply::Integer)),
            ("advice", Reply::Text(stats.advice.map(advice).unwrap_or_default())),
        ]);
    map(fields)
}

/// One sentence that says what is wrong and what to run.
pub fn advice(advice: Advice) -> String {
    let rebuild = "run pbf rebuild (PBF.BEGIN, LOAD and COMMIT)";
    match advice {
        Advice::Missing => format!(
            "No filter has this name, so reads are unfiltered: check the name, or {rebuild} with a capacity."
        ),
        Advice::Warming => format!(
            "The filter is warming and blocks nothing: run PBF.ENFORCE once every id is in, or {rebuild}."
        ),
        Advice::InDoubt(doubt) => format!(
            "The filter blocks nothing, because {}: {rebuild}, or PBF.ENFORCE with FORCE if you know that it is complete.",
            reason(doubt)
        ),
        Advice::MissedRows => format!(
            "The filter was caught missing a row, and may be blocking others: see GUARD.LOG, find the writer that skips the add, and {rebuild}."
        ),
        Advice::Overfull => format!(
            "The filter is overfull and could not grow, so its error rate is rising: {rebuild}."
        ),
        Advice::DeletionsFull => {
            format!("The filter holds max-deleted-items deletions and records no more: {rebuild}.")
        }
        Advice::Drifted => format!(
            "The filter has drifted above its error rate, most likely because rows were deleted: {rebuild}."
        ),
        Advice::ManyLayers => format!(
            "The filter has grown far past its capacity, and its many layers slow lookups: {rebuild}."
        ),
    }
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
