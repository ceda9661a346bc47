//! One loader for each key, the fills that may land, and the callers that wait.

use crate::world::{Answer, Fill, World};
use cacheguard_core::guard::Counter;

#[test]
fn a_lapsed_lease_goes_to_exactly_one_next_caller() {
    let mut world = World::new("lease-ms 3000");
    let first = world.miss(1);
    assert_eq!(world.at(2999).busy(1), 1);
    assert_ne!(world.at(3000).miss(1), first);
    world.busy(1);
    world.at(5999).busy(1);
    assert_eq!(world.count(Counter::LapsedLeases), 1);
}

#[test]
fn after_a_lapse_the_first_fill_wins_whichever_attempt_it_is() {
    for winner in [0, 1] {
        let mut world = World::new("");
        let tokens = [world.miss(1), world.at(3000).miss(1)];
        assert!(matches!(world.at(4000).set(1, tokens[winner]), Fill::Store { .. }));
        assert_eq!(world.null(1, tokens[1 - winner]), Fill::Refuse);
        assert_eq!(world.get(1), Answer::Hit);
    }
}

#[test]
fn an_invalidation_voids_every_earlier_attempt() {
    for invalidate in [World::del, World::add] {
        let mut world = World::new("");
        let stale = [world.miss(1), world.at(3000).miss(1)];
        invalidate(&mut world, 1);
        let fresh = world.miss(1);
        assert_eq!(stale.map(|token| world.set(1, token)), [Fill::Refuse; 2]);
        assert!(matches!(world.set(1, fresh), Fill::Store { .. }));
    }
}

#[test]
fn a_new_epoch_voids_tokens_and_frees_their_keys() {
    let mut world = World::new("");
    let stale = world.miss(1);
    world.server.state.node.void_tokens(0);
    assert_eq!(world.set(1, stale), Fill::Refuse);
    world.miss(1);
    assert_eq!(world.set(1, stale), Fill::Refuse, "the next lease does not inherit its secret");
}

#[test]
fn a_pending_placeholder_lasts_three_leases_and_never_means_absent() {
    let mut world = World::new("null-ttl 1 lease-ms 5000");
    let tokens = [world.miss(1), world.miss(2)];
    world.at(4999).busy(1);
    assert!(matches!(world.at(14_999).set(1, tokens[0]), Fill::Store { .. }));
    assert_eq!(world.at(15_000).set(2, tokens[1]), Fill::Refuse);
}

#[test]
fn a_failure_backs_off_briefly_and_never_ends_a_later_attempt() {
    let mut world = World::new("");
    let first = world.miss(1);
    assert!(world.at(10).fail(1, first));
    assert!(!world.at(50).fail(1, first), "a retry does not lengthen the back-off");
    world.at(84).busy(1);
    world.at(110).miss(1);
    assert!(!world.fail(1, first));
    world.at(3109).busy(1);
    assert_eq!(world.count(Counter::FailedLoads), 1);
}

#[test]
fn the_busy_hint_follows_the_load_times_seen() {
    let mut world = World::new("");
    let mut now_ms = 0;
    for (load_ms, hints) in [(400, 300..=500), (8, 6..=12)] {
        for _ in 0..60 {
            let token = world.miss(1);
            now_ms += load_ms;
            world.at(now_ms).set(1, token);
            world.del(1);
        }
        let token = world.miss(1);
        let waits: Vec<u64> = (0..100).map(|_| world.busy(1)).collect();
        assert!(waits.iter().all(|wait| hints.contains(wait)), "{waits:?}");
        assert!(waits.iter().any(|&wait| wait != waits[0]), "hints are jittered");
        world.fail(1, token);
        world.del(1);
    }
}

#[test]
fn the_busy_hint_grows_while_a_load_is_overdue_but_ends_with_the_lease() {
    let mut world = World::new("");
    world.miss(1);
    assert!(world.at(40).busy(1) < 20);
    assert!(world.at(2000).busy(1) > 300);
    assert_eq!(world.at(2950).busy(1), 50);
}

#[test]
fn a_waiter_is_answered_by_the_fill_and_is_never_made_a_loader() {
    let mut world = World::new("");
    world.each(1..2, World::set);
    world.each(2..3, World::null);
    assert_eq!([1, 2].map(|id| world.wake(id)), [Answer::Hit, Answer::Null]);

    // A live lease, then a lapsed one, then a deleted key.
    world.miss(3);
    assert!(matches!(world.at(1000).wake(3), Answer::Busy { wait_ms: 2.. }));
    assert!(matches!(world.at(3000).wake(3), Answer::Busy { wait_ms: 1 }));
    world.del(3);
    assert!(matches!(world.wake(3), Answer::Busy { wait_ms: 1 }));
    assert_eq!([Counter::Miss, Counter::Busy].map(|counter| world.count(counter)), [3, 3]);
}
