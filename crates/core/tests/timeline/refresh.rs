//! Early refresh and `stale-ttl`.

use crate::world::{Answer, Fill, World};
use cacheguard_core::guard::Counter;

/// Row 1 was stored at 490 by a load of 490 ms, so it is due a second before it expires.
fn cached(settings: &str) -> World {
    let mut world = World::new(&format!("jitter 0 value-ttl 10 {settings}"));
    let token = world.miss(1);
    world.at(490).set(1, token);
    world
}

#[test]
fn one_reader_refreshes_within_twice_the_load_time_and_the_others_hit() {
    let mut world = cached("");
    assert_eq!(world.at(9490).get(1), Answer::Hit);
    let token = world.at(9491).miss(1);
    assert_eq!(world.at(9900).get(1), Answer::Hit);
    assert_eq!(world.set(1, token), Fill::Store { ttl_ms: 10_000 });
    assert_eq!(world.set(1, token), Fill::Refuse);
    assert_eq!([Counter::Refreshes, Counter::Stale].map(|it| world.count(it)), [1, 0]);
}

#[test]
fn a_refresh_that_finds_no_row_leaves_a_null() {
    let mut world = cached("");
    let token = world.at(10_000).miss(1);
    world.null(1, token);
    assert_eq!(world.get(1), Answer::Null);
}

#[test]
fn no_refresh_lands_after_an_invalidation() {
    let invalidations: [fn(&mut World); 5] = [
        |world| world.del(1),
        |world| world.add(1),
        |world| world.server.change_role(),
        |world| _ = world.run(&format!("SET k1 other PXAT {}", (1_u64 << 40) + 70_490)),
        |world| _ = world.run(&format!("SET k1 row PXAT {}", (1_u64 << 40) + 70_491)),
    ];
    for invalidate in invalidations {
        let mut world = cached("stale-ttl 60");
        let token = world.at(20_000).miss(1);
        invalidate(&mut world);
        assert_eq!(world.set(1, token), Fill::Refuse);
    }
}

#[test]
fn a_stale_value_is_served_when_its_load_fails_lapses_or_would_be_shed() {
    let mut world = cached("stale-ttl 60 max-loads 1");
    let token = world.at(20_000).miss(1);
    assert!(world.fail(1, token));
    assert_eq!(world.at(20_700).get(1), Answer::Hit);
    let slow = world.at(21_000).miss(1);
    assert_eq!(world.at(23_999).get(1), Answer::Hit);
    world.at(24_000).miss(2);
    assert_eq!(world.get(1), Answer::Hit);
    assert_eq!(world.count(Counter::Stale), 3);
    world.at(27_000).miss(1);
    assert!(matches!(world.set(1, slow), Fill::Store { ttl_ms: 69_999..=70_000 }));
    assert_eq!(world.at(97_000).keys(), 0);
}

#[test]
fn a_fill_with_its_own_ttl_or_in_a_hold_gets_no_stale_period() {
    let mut world = cached("stale-ttl 60");
    let token = world.miss(2);
    let fill = world.fill("SET", 2, &format!("{token} row EX 5"));
    assert!(matches!(fill, Fill::Store { ttl_ms: 4985..=5000 }), "{fill:?}");
    assert_eq!(world.at(4000).get(2), Answer::Hit);
    world.at(5000).miss(2);
    assert_eq!(world.count(Counter::Stale), 0);

    world.configure("hold-ms 500");
    world.add(3);
    assert!(matches!(world.each(3..4, World::set)[..], [Fill::Store { ttl_ms: 485..=500 }]));
    assert_eq!(world.at(5480).get(3), Answer::Hit);
}

#[test]
fn a_value_that_lives_less_than_the_margin_is_not_refreshed_without_end() {
    let mut world = cached("");
    let token = world.miss(2);
    world.fill("SET", 2, &format!("{token} row PX 600"));
    assert_eq!(world.at(789).get(2), Answer::Hit);
    world.at(790).miss(2);
}

#[test]
fn a_release_frees_the_lease_and_is_no_failure() {
    let mut world = World::new("max-loads 1 breaker-percent 1");
    for id in (0..30).chain([29]) {
        let token = world.miss(id);
        assert_eq!(world.guard("FAIL", id, &format!("{token} RELEASE")), ["1"]);
    }
    assert_eq!((world.count(Counter::FailedLoads), world.stats().troubles), (0, vec![]));
}
