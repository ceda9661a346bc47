//! `load-rate`, `max-loads`, memory, and the small budgets of audits and of a suspect filter.

use crate::world::{ABSENT, Answer, World};
use cacheguard_core::filter::Doubt;
use cacheguard_core::guard::{Counter, Setting};

#[test]
fn load_rate_is_a_sliding_window() {
    let mut world = World::new("load-rate 10");
    assert_eq!(world.misses(0..4), 4);
    assert_eq!(world.at(900).misses(100..200), 6);
    assert!((101..=126).contains(&world.shed(200)));
    assert_eq!(world.at(1000).misses(200..300), 0);
    assert_eq!(world.at(1001).misses(200..300), 4);
    assert_eq!(world.at(1901).misses(300..400), 6);
    assert_eq!(world.at(60_000).misses(400..500), 10, "a quiet minute saves nothing up");
}

#[test]
fn a_flood_with_no_filter_keeps_placeholders_within_rate_times_longest_ttl() {
    let mut world = World::new("");
    world.run("DEL f");
    world.defaults()[Setting::LoadRate] = 20;
    let mut peak = 0;
    for tick in 0..2000 {
        world.at(u64::from(tick) * 100);
        for id in tick * 50..(tick + 1) * 50 {
            if let Answer::Miss(token) = world.get(id) {
                world.null(id, token);
            }
        }
        peak = peak.max(world.keys());
    }
    assert!((20 * 48..=20 * 72).contains(&peak), "{peak}");
    assert!(world.count(Counter::Miss) <= 20 * 200);
    assert_eq!(world.count(Counter::Unfiltered), 100_000);
}

#[test]
fn a_load_is_in_flight_until_it_is_reported_or_its_lease_ends() {
    let mut world = World::new("max-loads 5");
    let tokens = [0, 1, 2, 3].map(|id| world.miss(id));
    world.at(1000).miss(4);
    world.del(3);
    world.del(4);
    world.shed(5);
    world.set(0, tokens[0]);
    world.null(1, tokens[1]);
    world.fail(2, tokens[2]);
    world.fail(2, tokens[2]);
    assert_eq!(world.at(2999).stats().loads_in_flight, 2);
    assert_eq!(world.at(3000).stats().loads_in_flight, 1);
    world.set(3, tokens[3]);
    assert_eq!(world.at(3999).stats().loads_in_flight, 1, "a late report frees no other place");
    assert_eq!(world.at(4000).stats().loads_in_flight, 0);
    assert_eq!(world.misses(5..100), 5);
}

#[test]
fn a_full_house_asks_for_about_one_load_time_of_patience() {
    let mut world = World::new("max-loads 1");
    let token = world.miss(1);
    world.at(200).set(1, token);
    world.miss(2);
    assert!((200..=250).contains(&world.shed(3)));
    assert!((20..=25).contains(&world.at(3180).shed(3)), "or for the rest of the lease");
}

#[test]
fn a_refusal_by_one_limit_uses_up_no_other() {
    let mut world = World::new("load-rate 3 max-loads 1");
    let token = world.miss(0);
    assert_eq!(world.misses(1..100), 0);
    world.set(0, token);
    world.server.machine.memory_is_full = true;
    assert_eq!(world.misses(1..100), 0);
    assert_eq!([0, ABSENT].map(|id| world.get(id)), [Answer::Hit, Answer::Blocked]);
    world.server.machine.memory_is_full = false;
    world.each(1..3, World::set);
    world.shed(3);
}

#[test]
fn a_suspect_filter_blocks_nothing_and_a_flood_cannot_starve_known_ids() {
    for (settings, unknown, known) in
        [("load-rate 100", 1, 99), ("load-rate 2000", 20, 800), ("load-rate 0", 100, 800)]
    {
        let mut world = World::new(settings);
        world.filter().cast_doubt(Doubt::RoleChanged);
        assert_eq!(world.misses(ABSENT..2 * ABSENT), unknown);
        assert_eq!(world.misses(0..800), known);
        assert_eq!(world.count(Counter::Blocked), 0);
    }
}

#[test]
fn audits_have_their_own_rate_and_give_way_as_blocks() {
    let mut world = World::new("audit-rate 2 load-rate 5");
    assert_eq!(world.misses(1000..1100), 2);
    assert_eq!(world.at(1001).misses(0..5), 5);
    assert_eq!(world.get(1100), Answer::Blocked);
    assert_eq!(world.at(2002).misses(1100..1200), 2);
    assert_eq!([Counter::Audits, Counter::Shed].map(|counter| world.count(counter)), [4, 0]);
}
