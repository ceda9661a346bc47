//! `PBF.DEL`: an item answers no until it is added again, and no other item is touched.

use super::helpers::{Steps, start, strangers};

#[test]
fn a_deleted_id_is_blocked_until_any_kind_of_add_brings_it_back() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    for add in [
        "PBF.ADD f 7 => 1",
        "PBF.MADD f 7 7 => 1 0",
        "PBF.INSERT f ITEMS 7 => 1",
        "PBF.LOAD f LINES 7 => 1",
        "GUARD.ADD f 7 k => 0",
        "GUARD.SET f 7 k void row => 0",
    ] {
        client.play(
            "PBF.DEL f 7 7 99 => 1
             PBF.DEL f 7 => 0
             PBF.EXISTS f 7 => 0
             PBF.MEXISTS f 6 7 8 => 1 0 1
             PBF.CARD f => 9",
        );
        client.ok("GUARD.CONFIG f recheck-rate 0");
        assert_eq!(client.answer("f", 7), "BLOCKED");
        client.play(&format!("{add} \n PBF.EXISTS f 7 => 1 \n PBF.CARD f => 10"));
        assert_eq!(client.answer("f", 7), "MISS");
    }
}

#[test]
fn deleting_ids_that_were_never_added_removes_no_other() {
    let (_server, mut client) = start("");
    // A loose rate, so that many of the strangers share all their bits with members.
    client.ok("PBF.RESERVE f 0.25 10000");
    client.add("f", 0..10_000);
    let mistaken = client.found("f", strangers(1000));
    assert!(mistaken > 50, "{mistaken} false positives");

    assert_eq!(client.delete("f", strangers(1000)), mistaken);
    assert_eq!(client.found("f", strangers(1000)), 0);
    client.holds("f", 0..10_000);
}

#[test]
fn the_count_survives_more_deletions_than_adds() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 0.25 1000");
    let added = client.add("f", 0..1000);
    assert!(client.delete("f", strangers(50_000)) > added);
    client.play("PBF.CARD f => 0 \n DEBUG RELOAD => OK");
    client.holds("f", 0..1000);
}

#[test]
fn a_deleted_id_stays_deleted_through_growth_and_returns_to_a_full_filter() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    client.delete("f", 0..5);
    client.add("f", 10..10_000);
    assert_eq!(client.found("f", 0..5), 0);

    client.play(
        "PBF.RESERVE full 1e-9 2 NONSCALING => OK
         PBF.MADD full a b => 1 1
         PBF.DEL full a => 1
         PBF.ADD full a => 1
         PBF.MEXISTS full a b => 1 1",
    );
}

#[test]
fn deleting_from_a_missing_filter_creates_nothing() {
    let (_server, mut client) = start("");
    client.play("PBF.DEL f 1 => 0 \n DBSIZE => 0");
}

#[test]
fn a_deleted_id_costs_at_most_40_bytes_and_a_filter_without_any_pays_nothing() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-9 300000");
    let reserved = client.usage("f");
    client.load("f", 0..300_000);
    assert_eq!(client.delete("f", strangers(1000)), 0);
    assert_eq!(client.usage("f"), reserved);

    // Sizes a tenth apart, to meet the set just after it has grown.
    let before = client.used_memory();
    let mut deleted = 0;
    for target in (0..12).map(|step| (100_000.0 * 1.1f64.powi(step)) as u64) {
        deleted += client.delete("f", deleted..target);
        assert_eq!(deleted, target);
        let (reported, used) = (client.usage("f") - reserved, client.used_memory() - before);
        assert!(reported >= 16 * deleted, "MEMORY USAGE shows {reported} bytes for {deleted}");
        assert!(reported.max(used) <= 40 * deleted, "{reported} and {used} bytes for {deleted}");
    }
}

#[test]
fn past_the_cap_an_id_stays_a_false_positive_and_the_advice_asks_for_a_rebuild() {
    let (_server, mut client) = start("--cacheguard.max-deleted-items 3");
    client.enforcing("f", 0..100);
    assert_eq!(client.stat("f", "advice"), "");
    client.play(
        "PBF.DEL f 0 1 2 3 4 => 3
         PBF.DEL f 5 => 0
         PBF.MEXISTS f 0 1 2 3 4 5 => 0 0 0 1 1 1",
    );
    assert!(client.stat("f", "advice").contains("rebuild"));
    client.play("PBF.ADD f 0 => 1 \n PBF.DEL f 5 => 1");
}

#[test]
fn a_rebuild_empties_the_set() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..100);
    client.delete("f", 0..50);
    assert_eq!(client.stat("f", "deleted"), "50");

    let build: u64 = client.get("PBF.BEGIN f");
    client.load(&format!("f BUILD {build}"), 40..100);
    client.ok(&format!("PBF.COMMIT f {build} 60"));
    assert_eq!(client.stat("f", "deleted"), "0");
    assert_eq!(client.found("f", 0..40), 0);
    client.holds("f", 40..100);
}

#[test]
fn an_id_that_is_deleted_and_added_again_during_a_build_is_there_afterwards() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    let build: u64 = client.get("PBF.BEGIN f");
    client.play(&format!(
        "PBF.LOAD f BUILD {build} ITEMS 1 => 1
         PBF.DEL f 1 2 => 2
         PBF.MADD f 1 2 => 1 1
         PBF.COMMIT f {build} 1 => OK
         PBF.MEXISTS f 1 2 => 1 1"
    ));
}
