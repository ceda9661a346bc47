//! The figures of all of a target's shards, as those of one filter.

use crate::target::{State, Target};
use cacheguard::{Field, Stats};
use cacheguard_core::guard::{Counter, Counters};
use cacheguard_core::protocol::fields;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::time::Instant;

/// The number of shards that have an unfinished build.
pub const BUILDS: &str = "builds";

/// Every read gets one of these answers.
pub fn answers() -> impl Iterator<Item = &'static str> {
    Counter::ALL.into_iter().take(Counter::Shed as usize + 1).map(|(_, name)| name)
}

pub struct Totals {
    pub taken: Instant,
    /// The number of shards in each state.
    pub states: BTreeMap<State, u64>,
    pub advice: String,
    /// All but the state, the shard and the advice.
    pub figures: Stats,
}

impl Totals {
    pub fn of(target: &Target) -> Self {
        let mut states = BTreeMap::new();
        for filter in &target.filters {
            *states.entry(filter.stats.state()).or_default() += 1;
        }
        // All missing filters of a server show the same counters, which must not be multiplied.
        let shards: Vec<&Stats> = (target.filters.iter().map(|filter| &filter.stats))
            .filter(|stats| stats.state() != State::Missing || !target.is_sharded())
            .collect();
        let figure = |(name, like): &(String, Field)| match name.as_str() {
            fields::STATE | fields::SHARD | fields::ADVICE => None,
            fields::BUILD => {
                let builds = shards.iter().filter_map(|stats| stats.build()).count();
                Some((BUILDS.into(), Field::Integer(builds as u64)))
            }
            _ => Some((name.clone(), fold(name, like, &shards))),
        };
        let fields = target.filters[0].stats.fields.iter().filter_map(figure).collect();
        Self { taken: Instant::now(), states, advice: advice(target), figures: Stats { fields } }
    }

    pub fn count(&self, name: &str) -> u64 {
        self.figures.integer(name).unwrap_or(0)
    }

    /// `enforcing`, or `61 enforcing, 3 suspect`.
    pub fn state(&self) -> String {
        let parts = self.states.iter().map(|(state, shards)| match self.states.len() {
            1 => state.name().into(),
            _ => format!("{shards} {}", state.name()),
        });
        parts.collect::<Vec<String>>().join(", ")
    }

    pub fn json(&self, target: &Target) -> Value {
        let states: Map<String, Value> = self
            .states
            .iter()
            .map(|(state, shards)| (state.name().into(), json!(shards)))
            .collect();
        let mut object = json!({
            "filter": target.name,
            "shards": target.is_sharded().then_some(target.filters.len()),
            fields::STATE: self.states.keys().max().map(|worst| worst.name()),
            "states": states,
        });
        for (name, field) in &self.figures.fields {
            object[name] = match field {
                Field::Nil => Value::Null,
                Field::Integer(number) => json!(number),
                Field::Double(number) => json!(number),
                Field::Text(text) => json!(text),
            };
        }
        object[fields::ADVICE] = self.advice.as_str().into();
        object
    }
}

/// Counts are summed and ratios averaged. For the rest, the worst shard speaks for all.
fn fold(name: &str, like: &Field, shards: &[&Stats]) -> Field {
    let values = shards.iter().map(|stats| stats.get(name));
    let integers = shards.iter().filter_map(|stats| stats.integer(name));
    let is_peak = [
        fields::EXACT,
        fields::NEEDS_REBUILD,
        fields::LAYERS,
        fields::LAG_MS,
        fields::LOAD_MS,
        fields::LOAD_LIMIT,
    ]
    .contains(&name);
    match values.clone().find(|value| **value != Field::Nil).unwrap_or(like) {
        Field::Nil => Field::Nil,
        Field::Integer(_) if is_peak => Field::Integer(integers.max().unwrap_or(0)),
        Field::Integer(_) => Field::Integer(integers.fold(0, u64::saturating_add)),
        Field::Double(_) => Field::Double(mean(name, shards)),
        Field::Text(_) => {
            let order =
                if name == fields::FOLLOWER { &fields::FOLLOWERS[..] } else { &fields::BREAKERS };
            let rank = |value: &&Field| {
                order.iter().position(|word| **value == Field::Text((*word).into()))
            };
            values.max_by_key(rank).unwrap_or(like).clone()
        }
    }
}

/// Each shard's ratio weighs as much as what it is a share of.
fn mean(name: &str, shards: &[&Stats]) -> f64 {
    let is_per_read = Counters::default().rates().iter().any(|(rate, _)| *rate == name);
    let weight = |stats: &Stats| match name {
        fields::OBSERVED_FPR => stats.integer(fields::ABSENT_READS).unwrap_or(0),
        _ if is_per_read => answers().filter_map(|answer| stats.integer(answer)).sum(),
        _ => 1,
    } as f64;
    let sum: f64 =
        shards.iter().map(|stats| weight(stats) * stats.double(name).unwrap_or(0.0)).sum();
    sum / shards.iter().map(|stats| weight(stats)).sum::<f64>().max(1.0)
}

/// That of the first shard in the worst state.
fn advice(target: &Target) -> String {
    let advised = target.filters.iter().filter(|filter| filter.stats.advice().is_some());
    let Some(worst) = advised.clone().rev().max_by_key(|filter| filter.stats.state()) else {
        return String::new();
    };
    let shard = worst.shard.map(|(index, _)| format!("shard {index}: ")).unwrap_or_default();
    let others = match advised.count() {
        1 => String::new(),
        shards => format!(" ({shards} shards have advice)"),
    };
    format!("{shard}{}{others}", worst.stats.advice().unwrap_or_default())
}
