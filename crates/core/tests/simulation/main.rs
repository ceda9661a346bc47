//! The real filter and guard among simulated clients and faults, with no server.
//!
//! | File | Job |
//! |---|---|
//! | `world` | One seed's run: who moves next, the faults, and the calm after them |
//! | `readers`, `writers`, `operators` | The clients, one round trip a step |
//! | `database` | Rows and transactions |
//! | `redis` | One server, on the core's model of a host |
//! | `checkers` | Promises 1 to 4, judged from what the clients saw |
//! | `following` | A second world, with a follower, for promises 6 and 7 |
//!
//! `SIM_STEPS` is the number of steps, and `SIM_SEED` the first seed. `./mutants` breaks the core
//! on purpose, to show that the checkers notice.

mod checkers;
mod database;
mod following;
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

fn run(world: fn(u64) -> Tally, seed: u64) -> Tally {
    catch_unwind(|| world(seed)).unwrap_or_else(|_| {
        panic!("seed {seed} failed. To repeat it: SIM_SEED={seed} SIM_STEPS=1 make sim")
    })
}

fn run_many(world: fn(u64) -> Tally, steps: u64, must_happen: &str) {
    let runs = setting("SIM_STEPS", 2_000_000).div_ceil(steps);
    let first = setting("SIM_SEED", 0);
    let mut total = Tally::new();
    for (what, count) in (first..first + runs).flat_map(|seed| run(world, seed)) {
        *total.entry(what).or_default() += count;
    }
    println!("{} steps from {runs} seeds: {total:#?}", runs * steps);
    for what in must_happen.split(", ").filter(|_| runs >= 50) {
        assert!(total.contains_key(what), "it never happened: {what}");
    }
}

#[test]
fn the_promises_hold_under_faults() {
    run_many(world::run, world::STEPS, MUST_HAPPEN);
}

#[test]
fn the_promises_of_a_follower_hold_under_faults() {
    run_many(following::run, following::STEPS, following::MUST_HAPPEN);
}

#[test]
fn a_seed_repeats_exactly() {
    for world in [world::run, following::run] {
        assert_eq!(run(world, 1), run(world, 1));
        assert_ne!(run(world, 1), run(world, 2));
    }
}
