//! One reading of all of a target's shards.

use crate::error::Result;
use crate::link::Link;
use crate::target::{self, Fields, State, Target, number, text};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::time::Instant;

/// Every read gets one of these answers.
pub const ANSWERS: [&str; 7] = ["hit", "null", "blocked", "invalid", "miss", "busy", "shed"];

pub const EVENTS: [&str; 8] = [
    "unfiltered",
    "refused_fills",
    "failed_loads",
    "lapsed_leases",
    "audits",
    "false_positives",
    "false_negatives",
    "loads_in_flight",
];

const SIZES: [&str; 5] = ["absent_reads", "items", "capacity", "deleted", "bytes"];

/// Each ratio, with the counters that it is a share of. With none, all shards weigh the same.
pub const RATIOS: [(&str, &[&str]); 6] = [
    ("penetration_rate", &ANSWERS),
    ("block_rate", &ANSWERS),
    ("null_rate", &ANSWERS),
    ("observed_fpr", &["absent_reads"]),
    ("estimated_fpr", &[]),
    ("error_rate", &[]),
];

/// From best to worst.
const BREAKER: [&str; 4] = ["off", "closed", "probing", "open"];

pub struct Totals {
    pub taken: Instant,
    /// The number of shards in each state.
    pub states: BTreeMap<State, u64>,
    pub advice: String,
    counts: BTreeMap<&'static str, u64>,
    /// Each ratio's weighted sum, and the sum of its weights.
    ratios: BTreeMap<&'static str, (f64, f64)>,
    breaker: usize,
}

impl Totals {
    pub fn read(link: &mut Link, target: &Target) -> Result<Self> {
        let mut totals = Self {
            taken: Instant::now(),
            states: BTreeMap::new(),
            advice: String::new(),
            counts: BTreeMap::new(),
            ratios: BTreeMap::new(),
            breaker: 0,
        };
        let (mut advised, mut worst) = (0, None);
        for filter in &target.filters {
            let stats = target::stats(link, &filter.key)?;
            let state = State::of(&stats);
            *totals.states.entry(state).or_default() += 1;
            // All missing filters of a server show the same counters, which must not be multiplied.
            if state != State::Missing || !target.is_sharded() {
                totals.add(&stats);
            }
            if let Some(advice) = text(&stats, "advice").filter(|advice| !advice.is_empty()) {
                advised += 1;
                if Some(state) > worst {
                    worst = Some(state);
                    totals.advice = match filter.shard {
                        Some((index, _)) => format!("shard {index}: {advice}"),
                        None => advice.into(),
                    };
                }
            }
        }
        if advised > 1 {
            totals.advice += &format!(" ({advised} shards have advice)");
        }
        Ok(totals)
    }

    fn add(&mut self, stats: &Fields) {
        for name in ANSWERS.into_iter().chain(EVENTS).chain(SIZES) {
            *self.counts.entry(name).or_default() += number::<u64>(stats, name);
        }
        *self.counts.entry("builds").or_default() += u64::from(text(stats, "build").is_some());
        self.counts.insert("layers", self.count("layers").max(number(stats, "layers")));
        for (name, of) in RATIOS {
            let weight: f64 = match of {
                [] => 1.0,
                counters => counters.iter().map(|name| number::<f64>(stats, name)).sum(),
            };
            let (sum, weights) = self.ratios.entry(name).or_default();
            *sum += weight * number::<f64>(stats, name);
            *weights += weight;
        }
        let breaker = BREAKER.iter().position(|&name| text(stats, "breaker") == Some(name));
        self.breaker = self.breaker.max(breaker.unwrap_or(0));
    }

    pub fn count(&self, name: &str) -> u64 {
        self.counts.get(name).copied().unwrap_or(0)
    }

    pub fn ratio(&self, name: &str) -> f64 {
        let known = self.ratios.get(name).filter(|(_, weights)| *weights > 0.0);
        known.map_or(0.0, |(sum, weights)| sum / weights)
    }

    /// The worst of any shard.
    pub fn breaker(&self) -> &'static str {
        BREAKER[self.breaker]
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
            "state": self.states.keys().max().map(|worst| worst.name()),
            "states": states,
        });
        for name in ANSWERS.into_iter().chain(EVENTS).chain(SIZES).chain(["layers", "builds"]) {
            object[name] = self.count(name).into();
        }
        for (name, _) in RATIOS {
            object[name] = self.ratio(name).into();
        }
        object["breaker"] = self.breaker().into();
        object["advice"] = self.advice.as_str().into();
        object
    }
}
