//! The circuit breaker.

use std::ops::Range;
use testkit::guard::*;
use testkit::{Server, wait_until};

const BREAKER: &str = "breaker-percent 50 breaker-open-ms 600000 lease-ms 600000";

fn fail_all(guard: &mut Guard, ids: Range<u32>) {
    for id in ids {
        let token = guard.miss(id);
        assert_eq!(guard.fail(id, &token), "1");
    }
}

#[test]
fn it_is_off_by_default() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    fail_all(&mut guard, 0..100);
    assert_eq!(guard.stat("breaker"), "off");
}

#[test]
fn it_needs_a_minimum_volume_and_then_sheds_only_loads() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, BREAKER);
    guard.cache(900, "row");
    guard.cache_null(901);
    fail_all(&mut guard, 0..17);
    assert_eq!(guard.stat("breaker"), "closed");
    fail_all(&mut guard, 17..18);
    assert_eq!((guard.stat("breaker"), guard.total("breakers_open")), ("open".into(), 1));

    assert_within(guard.wait("SHED", 902), 500_000..=750_000);
    assert_eq!(guard.run("EXISTS k:902"), "0");
    assert_eq!(guard.read_all([900, 901, ABSENT]), ["HIT row", "NULL nil", "BLOCKED nil"]);
    guard.configure("breaker-percent 0");
    guard.miss(902);
}

#[test]
fn it_opens_at_the_given_share() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, BREAKER);
    guard.cache_nulls(0..30);
    fail_all(&mut guard, 30..59);
    assert_eq!(guard.stat("breaker"), "closed");
    fail_all(&mut guard, 59..60);
    assert_eq!(guard.stat("breaker"), "open");
}

#[test]
fn one_bad_key_cannot_open_it() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, BREAKER);
    guard.cache_nulls(100..120);
    for _ in 0..300 {
        fail_all(&mut guard, 1..2);
        guard.run("DEL k:1");
    }
    assert_eq!((guard.stat("breaker"), guard.count("failed_loads")), ("closed".into(), 300));
}

#[test]
fn lapsed_leases_open_it() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, &format!("{BREAKER} lease-ms 100"));
    guard.read_all(0..20);
    wait_until("the breaker opens", || guard.stat("breaker") == "open");
    assert_eq!(guard.count("lapsed_leases"), 20);
    assert_eq!(guard.word(20), "SHED");
}

#[test]
fn exactly_one_probe_passes_and_its_outcome_decides() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, &format!("{BREAKER} breaker-open-ms 300"));
    let straggler = guard.miss(999);
    fail_all(&mut guard, 0..20);

    let probe = guard.miss_after("SHED", 100);
    assert_eq!(guard.set(999, &straggler, "row"), "1");
    assert_eq!(guard.stat("breaker"), "probing", "an older load is no probe");
    guard.let_pass(300);
    assert_eq!(tally(&guard.read_all(200..300), "SHED"), 100);

    let failed_at = guard.now_ms();
    assert_eq!(guard.fail(100, &probe), "1");
    let probe = guard.miss_after("SHED", 101);
    assert!(guard.now_ms() >= failed_at + 299, "a failed probe opens it for another period");

    assert_eq!(guard.set(101, &probe, "row"), "1");
    assert_eq!((guard.stat("breaker"), guard.total("breakers_open")), ("closed".into(), 0));
    fail_all(&mut guard, 200..210);
    assert_eq!(guard.stat("breaker"), "closed", "old failures are forgotten");
}

#[test]
fn a_probe_that_vanishes_is_replaced() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, &format!("{BREAKER} breaker-open-ms 100"));
    fail_all(&mut guard, 0..20);
    guard.configure("lease-ms 100");
    guard.miss_after("SHED", 100);
    guard.configure(LONG_LEASE);
    let probe = guard.miss_after("SHED", 101);
    assert_eq!(guard.null(101, &probe), "1");
    assert_eq!(guard.stat("breaker"), "closed");
}
