//! Counters, the log and the advice.

use crate::world::{ABSENT, Answer, World};
use cacheguard_core::filter::{Doubt, Origin};
use cacheguard_core::guard::{Advice, Counter, Finding};

fn log(world: &mut World) -> Vec<(u64, Finding, String)> {
    let gate = world.gate();
    let text = |item: &[u8]| String::from_utf8_lossy(item).into_owned();
    gate.log().map(|entry| (entry.at_ms, entry.finding, text(&entry.item))).collect()
}

#[test]
fn each_read_counts_under_one_answer() {
    let mut world = World::new("max-loads 1 item-maxlen 4");
    world.each(1..2, World::set);
    world.each(2..3, World::null);
    world.miss(3);
    for (id, times) in [(1, 7), (2, 2), (ABSENT, 4), (10_000, 1), (3, 2), (4, 1)] {
        (0..times).for_each(|_| _ = world.get(id));
    }
    let counters = world.stats().counters;
    let answers = Counter::ALL[..7].iter().map(|(counter, _)| counters.get(*counter));
    assert_eq!(answers.collect::<Vec<_>>(), [7, 2, 4, 1, 3, 2, 1]);
    let rates = [("penetration_rate", 0.15), ("block_rate", 0.2), ("null_rate", 0.1)];
    assert_eq!(counters.rates(), rates);
    assert_eq!(world.server.state.node.shared.totals, counters);
}

#[test]
fn an_audit_heals_a_row_that_was_never_added() {
    let mut world = World::new("audit-rate 1");
    world.each(1001..1002, World::null);
    assert_eq!(world.at(1000).get(ABSENT), Answer::Blocked);
    assert_eq!(world.stats().advice, None);
    world.at(1001).each(ABSENT..ABSENT + 1, World::set);
    assert_eq!(log(&mut world), [(1001, Finding::FalseNegative, ABSENT.to_string())]);
    assert_eq!(world.stats().advice, Some(Advice::MissedRows(b"1000"[..].into())));
    world.del(ABSENT);
    world.miss(ABSENT);
    assert_eq!(world.count(Counter::Audits), 2);
}

#[test]
fn a_flood_of_false_positives_does_not_push_a_false_negative_out_of_the_log() {
    let mut world = World::new("audit-rate 1");
    world.each(ABSENT..ABSENT + 1, World::set);
    world.at(5).each(0..1000, World::null);
    let log = log(&mut world);
    assert_eq!(log.len(), 128);
    assert_eq!(log[0], (5, Finding::FalsePositive, "999".into()));
    assert_eq!(log[127].1, Finding::FalseNegative);
}

#[test]
fn drift_needs_enough_false_positives_and_ends_with_a_rebuild() {
    let mut world = World::new("");
    world.misses(ABSENT..ABSENT + 80);
    world.each(0..19, World::null);
    assert_eq!(world.stats().advice, None);
    world.each(19..20, World::null);
    let stats = world.stats();
    assert_eq!((stats.observed_fpr, stats.advice), (0.2, Some(Advice::Drifted)));
    world.guarded().unwrap().forget_evidence();
    assert_eq!((world.stats().advice, world.count(Counter::FalsePositives)), (None, 20));
}

#[test]
fn loads_granted_while_warming_are_not_held_against_the_filter() {
    let mut world = World::new("");
    world.filter().stop_enforcing();
    world.each(2000..2030, World::set);
    let loads: Vec<_> = (ABSENT..ABSENT + 30).map(|id| (id, world.miss(id))).collect();
    world.filter().enforce_by_force(Origin::Client);
    loads.into_iter().for_each(|(id, token)| _ = world.null(id, token));
    assert_eq!(log(&mut world), []);
    assert_eq!(world.stats().advice, None);
}

#[test]
fn the_advice_is_about_the_most_urgent_trouble() {
    let mut world = World::new("");
    world.load(ABSENT..2000);
    assert_eq!(world.stats().advice, None);
    world.server.machine.memory_is_full = true;
    world.add(2000);
    world.server.machine.memory_is_full = false;
    assert_eq!(world.stats().advice, Some(Advice::Overfull));
    world.filter().stop_enforcing();
    assert_eq!(world.stats().advice, Some(Advice::Warming));
    world.filter().cast_doubt(Doubt::Moved);
    assert_eq!(world.stats().advice, Some(Advice::InDoubt(Doubt::Moved)));
    world.run("DEL f");
    assert_eq!(world.stats().advice, Some(Advice::Missing));
}
