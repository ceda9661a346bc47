//! When the breaker opens, and how it closes again.

use crate::world::{ABSENT, Answer, World};
use cacheguard_core::guard::BreakerState;

const SETTINGS: &str = "breaker-percent 50 breaker-open-ms 5000";

/// A breaker that opened at time 0.
fn opened() -> World {
    let mut world = World::new(SETTINGS);
    world.each(900..901, World::set);
    world.each(901..902, World::null);
    world.each(0..17, World::fail);
    assert_eq!(world.stats().breaker, BreakerState::Closed, "19 loads are too few to judge by");
    world.each(17..18, World::fail);
    assert_eq!(world.stats().breaker, BreakerState::Open);
    world
}

#[test]
fn while_open_it_sheds_loads_until_the_probe_and_nothing_else() {
    let mut world = opened();
    let waits = [100; 20].map(|id| world.at(1000).shed(id));
    assert!(waits.iter().all(|wait| (4000..=5000).contains(wait)), "{waits:?}");
    assert!(waits.iter().any(|&wait| wait != waits[0]), "callers do not return together");
    let answers = [900, 901, ABSENT].map(|id| world.get(id));
    assert_eq!(answers, [Answer::Hit, Answer::Null, Answer::Blocked]);
}

#[test]
fn one_probe_passes_and_its_success_closes_it() {
    let mut world = opened();
    world.at(4999).shed(100);
    let probe = world.at(5000).miss(100);
    assert_eq!(world.at(7999).misses(200..300), 0);
    world.null(100, probe);
    assert_eq!(world.misses(200..300), 100);
}

#[test]
fn a_probe_that_fails_opens_it_again_and_its_key_lets_others_go_first() {
    let mut world = opened();
    world.at(5000).each(100..101, World::fail);
    world.at(9999).shed(101);
    world.at(10_000).shed(100);
    world.at(15_000).miss(100);
}

#[test]
fn a_probe_that_lapses_counts_as_failed() {
    let mut world = opened();
    world.at(5000).miss(100);
    world.at(12_999).shed(101);
    assert_eq!(world.at(13_000).misses(101..200), 1);
}

#[test]
fn lapsed_leases_open_it() {
    let mut world = World::new(SETTINGS);
    world.misses(0..20);
    assert_eq!(world.at(2999).stats().breaker, BreakerState::Closed);
    world.at(3000).shed(20);
}

#[test]
fn a_few_bad_keys_cannot_open_it_however_often_they_fail() {
    let mut world = World::new("breaker-percent 1");
    world.each(100..120, World::set);
    for tick in 0..100 {
        world.at(tick * 100).each(0..4, World::fail);
    }
    assert_eq!(world.stats().breaker, BreakerState::Closed);
    world.each(4..5, World::fail);
    assert_eq!(world.stats().breaker, BreakerState::Open);
}

#[test]
fn it_judges_by_recent_loads_only() {
    let mut world = World::new(SETTINGS);
    world.each(0..19, World::fail);
    world.at(30_000).each(19..38, World::fail);
    assert_eq!(world.stats().breaker, BreakerState::Closed, "old failures do not count");

    let mut world = World::new(SETTINGS);
    world.each(0..800, World::set);
    world.each(800..900, World::fail);
    assert_eq!(world.stats().breaker, BreakerState::Open, "old successes do not either");
}
