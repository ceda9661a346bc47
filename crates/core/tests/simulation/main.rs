//! The real filter and guard among simulated clients and faults, with no server.
//!
//! | File | Job |
//! |---|---|
//! | `world` | One seed's run: who moves next, the faults, and the calm after them |
//! | `readers`, `writers`, `operators` | The clients, one round trip a step |
//! | `database` | Rows and transactions |
//! | `redis` | One server, on the core's model of a host |
//! | `checkers` | Promises 1 to 4, judged from what the clients saw |
//!
//! `SIM_STEPS` is the number of steps, and `SIM_SEED` the first seed. `./mutants` breaks the core
//! on purpose, to show that the checkers notice.

mod checkers;
mod database;
mod operators;
mod readers;
mod redis;
mod world;
mod writers;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

/// How often each thing happened.
pub type Tally = BTreeMap<&'static str, u64>;

/// A run that never saw one of these has stopped testing something.
const MUST_HAPPEN: &str = "hit, null, blocked, busy, shed, miss, lease taken over, fill stored, \
    fill refused, load failed, loader died, add refused, rebuild committed, commit refused, \
    warm-up enforced, enforce refused, filter evicted, restart, failover, clock step, \
    replica compared, page loaded, refresh, handed over, \
    stale read after a lost invalidation";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

fn run(seed: u64) -> Tally {
    catch_unwind(|| world::run(seed)).unwrap_or_else(|_| {
        panic!("seed {seed} failed. To repeat it: SIM_SEED={seed} SIM_STEPS=1 make sim")
    })
}

#[test]
fn the_promises_hold_under_faults() {
    let runs = setting("SIM_STEPS", 2_000_000).div_ceil(world::STEPS);
    let first = setting("SIM_SEED", 0);
    let mut total = Tally::new();
    for (what, count) in (first..first + runs).flat_map(run) {
        *total.entry(what).or_default() += count;
    }
    println!("{} steps from {runs} seeds: {total:#?}", runs * world::STEPS);
    for what in MUST_HAPPEN.split(", ").filter(|_| runs >= 50) {
        assert!(total.contains_key(what), "it never happened: {what}");
    }
}

#[test]
fn a_seed_repeats_exactly() {
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}
