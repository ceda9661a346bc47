//! Faults that users of other cache libraries have met, restated for the guard.

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use testkit::guard::*;
use testkit::{Server, wait_until};

#[test]
fn a_fill_that_began_before_an_invalidation_is_refused() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    for (id, invalidation) in [(1, "DEL k:1"), (2, "UNLINK k:2"), (3, "GUARD.ADD f 3 k:3")] {
        let stale = guard.miss(id);
        assert_eq!(guard.run(invalidation), "1");
        assert_eq!(guard.set(id, &stale, "old"), "0");
        let fresh = guard.miss(id);
        assert_eq!(guard.set(id, &stale, "old"), "0", "nor does it fit the next placeholder");
        assert_eq!(guard.set(id, &fresh, "new"), "1");
        assert_eq!(guard.read(id), "HIT new");
    }
}

#[test]
fn a_late_null_does_not_hide_a_new_value() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    let token = guard.miss(1);
    guard.ok("SET k:1 inserted");
    assert_eq!(guard.null(1, &token), "0");
    assert_eq!(guard.read(1), "HIT inserted");
    assert_eq!(guard.ttl_ms(1), -1);
}

#[test]
fn an_insert_drops_a_confirmed_null() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    guard.cache_null(1);
    assert_eq!(guard.read(1), "NULL nil");
    assert_eq!(guard.add(1), "1");
    guard.miss(1);
}

#[test]
fn nulls_expire_at_spread_out_times() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "null-ttl 30");
    let before = guard.now_ms();
    guard.cache_nulls(0..1000);
    let after = guard.now_ms();
    let ends = guard.pipeline((0..1000).map(|id| format!("PEXPIRETIME k:{id}")));
    let mut ends: Vec<i64> = ends.iter().map(|end| end.parse().unwrap()).collect();
    ends.sort_unstable();
    assert_within(ends[0], before + 24_000..=after + 24_500);
    assert_within(ends[500], before + 29_000..=after + 31_000);
    assert_within(ends[999], before + 35_500..=after + 36_000);
}

#[test]
fn a_vanished_loader_is_replaced_and_its_late_failure_is_ignored() {
    let server = Server::start();
    let mut b = Guard::enforcing(&server, "lease-ms 500");
    let began = b.now_ms();
    let vanished = Guard::on(&server).miss(1);
    b.configure(LONG_LEASE);
    let token = b.miss_after("BUSY", 1);
    assert!(b.now_ms() >= began + 499, "the lease ran its time, to the millisecond");
    assert_eq!(b.fail(1, &vanished), "0");
    b.let_pass(600);
    assert_eq!(b.word(1), "BUSY");
    assert_eq!(b.set(1, &token, "row"), "1");
}

#[test]
fn a_stampede_has_one_loader() {
    let server = Server::start();
    Guard::enforcing(&server, LONG_LEASE);
    let mut crowd: Vec<Guard> = (0..200).map(|_| Guard::on(&server)).collect();
    crowd.iter_mut().for_each(|reader| reader.post("GUARD.GET f 1 k:1"));
    let answers: Vec<String> = crowd.iter_mut().map(Guard::receive).collect();
    assert_eq!((tally(&answers, "MISS"), tally(&answers, "BUSY")), (1, 199));
}

#[test]
fn looking_takes_no_lease_and_changes_none() {
    fn look(guard: &mut Guard, expected: [&str; 3]) {
        let before = guard.fingerprint();
        assert_eq!(["EXISTS k:1", "TYPE k:1", "MGET k:1"].map(|line| guard.run(line)), expected);
        assert_eq!(guard.run("PBF.EXISTS f 1"), "1");
        assert_eq!(guard.stat("loads_in_flight"), expected[0]);
        assert_eq!(guard.fingerprint(), before);
    }
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, LONG_LEASE);
    look(&mut guard, ["0", "none", "nil"]);
    let token = guard.miss(1);
    look(&mut guard, ["1", "cg-nullph", "nil"]);
    assert_eq!(guard.word(1), "BUSY");
    assert_eq!(guard.set(1, &token, "row"), "1");
}

#[test]
fn a_loader_slower_than_its_lease_still_fills_a_busy_key() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "lease-ms 100");
    let mut loads: VecDeque<(Instant, String)> = VecDeque::new();
    wait_until("the key fills", || {
        let answer = guard.read(1);
        if let ("MISS", token) = split(&answer) {
            loads.push_back((Instant::now() + Duration::from_millis(200), token.into()));
        }
        if loads.front().is_some_and(|(done, _)| *done <= Instant::now()) {
            assert_eq!(guard.set(1, &loads[0].1, "row"), "1");
        }
        guard.read(1) == "HIT row"
    });
    assert!(guard.count("lapsed_leases") >= 1);
}

#[test]
fn a_flush_under_a_flood_leaves_the_default_limits_in_force() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "load-rate 0 max-loads 0");
    assert_eq!(tally(&guard.read_all(ABSENT..ABSENT + 1000), "BLOCKED"), 1000);
    guard.ok("FLUSHALL");

    // Nobody reports back, so `max-loads` binds: 1,000 loads for each lease of 3 s.
    let began = Instant::now();
    let answers = guard.read_all(ABSENT..ABSENT + 5000);
    let loads = tally(&answers, "MISS");
    assert_within(loads, 1000..=1000 * (1 + began.elapsed().as_secs() as usize / 3));
    assert_eq!(tally(&answers, "SHED"), 5000 - loads);
    assert_eq!(guard.get::<usize>("DBSIZE"), loads);

    // A second flush does not hand out a second budget.
    guard.ok("FLUSHALL");
    let more = tally(&guard.read_all(ABSENT..ABSENT + 5000), "MISS");
    assert!(loads + more <= 1000 * (1 + began.elapsed().as_secs() as usize / 3), "{more} more");
}

#[test]
fn a_promoted_replica_that_missed_an_add_lets_the_row_pass() {
    let primary = Server::start();
    let mut writer = Guard::enforcing(&primary, "");
    let replica = primary.replica("");
    let mut reader = Guard::on(&replica);
    // The primary now refuses the replica's reconnections.
    writer.ok("CONFIG SET requirepass secret");
    writer.run("CLIENT KILL TYPE replica");
    assert_eq!(writer.add(ABSENT), "0");
    reader.ok("REPLICAOF NO ONE");

    assert_eq!(reader.run(&format!("PBF.EXISTS f {ABSENT}")), "0", "the add was lost");
    assert_eq!(reader.stat("state"), "suspect");
    reader.cache(ABSENT, "row");
    assert_eq!(reader.run(&format!("PBF.EXISTS f {ABSENT}")), "1", "the fill heals the filter");
}

#[test]
fn a_full_server_serves_hits_and_invalidations_and_sheds_misses() {
    let server = Server::with("--maxmemory-policy noeviction");
    let mut guard = Guard::enforcing(&server, LONG_LEASE);
    guard.cache(1, "row");
    guard.cache_null(2);
    let late = guard.miss(3);
    guard.ok("CONFIG SET maxmemory 1");
    assert_has(&guard.run("SET other value"), "OOM");

    assert_eq!(guard.read_all([1, 2, ABSENT]), ["HIT row", "NULL nil", "BLOCKED nil"]);
    assert!(guard.wait("SHED", 4) >= 1);
    assert_eq!(guard.run("EXISTS k:4"), "0");
    assert_has(&guard.set(3, &late, "row"), "OOM");
    assert_eq!(guard.add(1), "1");
    assert_eq!(guard.add(ABSENT), "0");

    guard.ok("CONFIG SET maxmemory 0");
    guard.miss(1);
    guard.miss(ABSENT);
}
