//! A filter that is caught out.

use crate::world::{ABSENT, Answer, World};
use cacheguard_core::filter::State;
use cacheguard_core::guard::{Advice, Counter};

fn block_twice(world: &mut World, id: u32) {
    assert_eq!([id; 2].map(|id| world.get(id)), [Answer::Blocked; 2]);
}

#[test]
fn the_third_block_of_an_item_is_a_miss_within_the_recheck_rate() {
    let mut world = World::new("");
    block_twice(&mut world, ABSENT);
    world.each(ABSENT..ABSENT + 1, World::null);
    block_twice(&mut world, 1001);
    assert_eq!(world.at(1000).get(1001), Answer::Blocked);
    world.at(1100).miss(1001);
    assert_eq!((world.count(Counter::Audits), world.stats().advice), (2, None));

    world.at(5000).configure("recheck-rate 0");
    assert_eq!([1002; 9].map(|id| world.get(id)), [Answer::Blocked; 9]);
}

#[test]
fn a_flood_of_different_ids_causes_no_recheck_and_does_not_hide_a_repeated_one() {
    let mut world = World::new("");
    block_twice(&mut world, ABSENT);
    assert_eq!(world.misses(10_000..30_000), 0);
    world.miss(ABSENT);
}

#[test]
fn blocks_are_forgotten_within_a_minute() {
    let mut world = World::new("");
    block_twice(&mut world, ABSENT);
    block_twice(world.at(60_000), ABSENT);
}

#[test]
fn once_caught_out_it_audits_every_block_with_repeated_items_first_until_a_rebuild() {
    let mut world = World::new("load-rate 1000 recheck-rate 1");
    block_twice(&mut world, ABSENT);
    world.each(ABSENT..ABSENT + 1, World::set);
    let stats = world.stats();
    assert_eq!(stats.advice, Some(Advice::MissedRows(b"1000"[..].into())));
    assert_eq!(stats.state, Some(State::Enforcing));
    assert!(world.server.log.last().unwrap().contains("missing a row, '1000'"));
    assert_eq!(world.misses(2000..2100), 5);
    assert_eq!(world.misses(2050..2100), 5);

    let build = world.at(5000).run("PBF.BEGIN f").remove(0);
    world.run(&format!("PBF.COMMIT f {build} 0"));
    assert_eq!((world.misses(3000..3100), world.stats().advice), (0, None));
}

#[test]
fn an_add_that_arrives_during_the_audit_clears_the_filter() {
    let mut world = World::new("");
    block_twice(&mut world, ABSENT);
    let token = world.miss(ABSENT);
    world.run("PBF.ADD f 1000");
    world.set(ABSENT, token);
    assert_eq!((world.misses(2000..2100), world.stats().advice), (0, None));
}

#[test]
fn a_recheck_that_finds_no_row_is_not_repeated_and_hides_no_row_that_is_loaded_later() {
    let mut world = World::new("");
    block_twice(&mut world, ABSENT);
    world.each(ABSENT..ABSENT + 1, World::null);
    assert_eq!([ABSENT; 9].map(|id| world.at(2000).get(id)), [Answer::Blocked; 9]);
    world.load(ABSENT..ABSENT + 1);
    world.miss(ABSENT);
}
