//! Tokens, and what GUARD.SET, NULL and FAIL do with them.

use std::collections::HashSet;
use testkit::cmd;
use testkit::guard::*;
use testkit::{Server, wait_until};

#[track_caller]
fn assert_void(guard: &mut Guard, id: u32, token: &str) {
    let replies = [guard.fail(id, token), guard.null(id, token), guard.set(id, token, "stale")];
    assert_eq!(replies, ["0"; 3]);
    assert_eq!(guard.run(&format!("MGET k:{id}")), "nil");
}

#[test]
fn tokens_never_repeat_within_a_server_or_across_two() {
    let mut tokens: HashSet<String> = HashSet::new();
    for _ in 0..2 {
        tokens.extend(Guard::on(&Server::start()).read_all(0..500));
    }
    assert_eq!(tokens.len(), 1000);
}

#[test]
fn a_token_fits_only_its_own_key_and_only_unaltered() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, LONG_LEASE);
    let (token, other) = (guard.miss(1), guard.miss(2));
    assert_void(&mut guard, 1, &other);
    assert_void(&mut guard, 3, &token);
    assert_void(&mut guard, 1, &token[1..]);
    assert_void(&mut guard, 1, &format!("{token}0"));
    // The random part. The rest only tells the attempts on one placeholder apart.
    for at in 0..16 {
        let mut altered = token.clone();
        altered.replace_range(at..=at, if &token[at..=at] == "7" { "8" } else { "7" });
        assert_void(&mut guard, 1, &altered);
    }
    for junk in [&b""[..], b"\xff\0", "€€€€€€a".as_bytes()] {
        assert_eq!(guard.send(&cmd!("GUARD.SET", "f", 1, "k:1", junk, "v")).text(), "0");
    }
    assert_eq!(guard.set(1, &token, "row"), "1");
}

#[test]
fn the_first_fill_wins_and_a_retry_changes_nothing() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    let (row, null) = (guard.miss(1), guard.miss(2));
    assert_eq!([guard.set(1, &row, "first"), guard.null(2, &null)], ["1"; 2]);
    let before = guard.fingerprint();
    assert_eq!([guard.set(1, &row, "second"), guard.null(1, &row), guard.fail(1, &row)], ["0"; 3]);
    assert_void(&mut guard, 2, &null);
    assert_eq!(guard.fingerprint(), before);
    assert_eq!(guard.read_all([1, 2]), ["HIT first", "NULL nil"]);
}

#[test]
fn a_failure_hands_the_key_on_after_a_back_off() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, LONG_LEASE);
    let first = guard.miss(1);
    let replies = guard.pipeline(["MULTI".into(), line("FAIL", 1, &first), line("GET", 1, "")]);
    assert_eq!(replies, ["OK", "QUEUED", "QUEUED"]);
    assert_has(&guard.run("EXEC"), "1 BUSY");
    let second = guard.miss_after("BUSY", 1);
    assert_eq!(guard.fail(1, &first), "0");
    assert_eq!(guard.set(1, &second, "row"), "1");
    assert_eq!((guard.count("failed_loads"), guard.count("lapsed_leases")), (1, 0));
}

#[test]
fn a_refused_fill_still_adds_its_item() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    assert_eq!(guard.set(ABSENT, "void", "row"), "0");
    guard.miss(ABSENT);
}

#[test]
fn a_restart_voids_tokens_and_keeps_values_and_nulls() {
    for options in ["", "--appendonly yes", "--appendonly yes --aof-use-rdb-preamble no"] {
        let mut server = Server::with(&format!("--appendfsync always {options}"));
        let mut guard = Guard::enforcing(&server, LONG_LEASE);
        guard.cache(1, "row");
        guard.cache_null(2);
        let token = guard.miss(3);
        let end: i64 = guard.get("PEXPIRETIME k:2");
        if options.ends_with("no") {
            guard.run("BGREWRITEAOF");
            wait_until("the AOF is rewritten", || {
                guard.info::<u8>("persistence", "aof_rewrite_in_progress") == 0
            });
        }
        guard.ok("SAVE");
        let digest = guard.run("DEBUG DIGEST");
        server.restart();
        let mut guard = Guard::on(&server);
        assert_eq!(guard.run("DEBUG DIGEST"), digest, "{options}");
        assert_eq!(guard.get::<i64>("PEXPIRETIME k:2"), end);
        assert_void(&mut guard, 3, &token);
        assert_eq!(guard.read_all([1, 2]), ["HIT row", "NULL nil"]);
    }
}

#[test]
fn a_change_of_role_voids_tokens() {
    let primary = Server::start();
    let replica = primary.replica("");
    let mut guard = Guard::enforcing(&primary, LONG_LEASE);
    let token = guard.miss(1);
    replica.catch_up_with(&primary);

    let mut promoted = Guard::on(&replica);
    promoted.ok("REPLICAOF NO ONE");
    assert_eq!(promoted.run("TYPE k:1"), "cg-nullph");
    assert_void(&mut promoted, 1, &token);

    // Demoted and promoted again before any sync, so the placeholder is the very same one.
    let demote = format!("REPLICAOF 127.0.0.1 {}", replica.port);
    guard.pipeline(["MULTI", &demote, "REPLICAOF NO ONE", "EXEC"].map(String::from));
    assert_eq!(guard.stat("state"), "suspect");
    assert_void(&mut guard, 1, &token);
}

/// In each of these an invalidation passes by while the placeholder is out of its reach.
#[test]
fn a_placeholder_that_went_away_and_came_back_takes_no_fill() {
    let detours: [&[&str]; 5] = [
        &["RENAME k:1 away", "DEL k:1", "RENAME away k:1"],
        &["COPY k:1 away", "DEL k:1", "COPY away k:1"],
        &["COPY k:1 away", "DEL k:1", "RENAME away k:1"],
        &["SWAPDB 0 1", "DEL k:1", "SWAPDB 0 1"],
        &["MOVE k:1 1", "DEL k:1", "SELECT 1", "MOVE k:1 0", "SELECT 0"],
    ];
    let server = Server::start();
    for detour in detours {
        server.client().ok("FLUSHALL");
        let mut guard = Guard::enforcing(&server, LONG_LEASE);
        let token = guard.miss(1);
        guard.pipeline(detour.iter().map(|line| line.to_string()));
        assert_eq!(guard.run("TYPE k:1"), "cg-nullph");
        assert_eq!(guard.set(1, &token, "stale"), "0", "{detour:?}");
        assert_void(&mut guard, 1, &token);
    }
}

#[test]
fn a_restored_or_copied_placeholder_takes_no_fill() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, LONG_LEASE);
    let token = guard.miss(1);
    assert_eq!(guard.run("COPY k:1 k:2"), "1");
    assert_void(&mut guard, 2, &token);
    let dump: Vec<u8> = guard.get("DUMP k:1");
    assert_eq!(guard.send(&cmd!("RESTORE", "k:1", 60_000, dump, "REPLACE")).text(), "OK");
    assert_void(&mut guard, 1, &token);
}

/// Runs `fill` on 200 fresh misses, and checks that their TTLs cover `low..=high` milliseconds.
#[track_caller]
fn assert_ttls(settings: &str, fill: Option<(&str, &str)>, low: i64, high: i64) {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, settings);
    let before = guard.now_ms();
    let answers = guard.read_all(0..200);
    if let Some((verb, rest)) = fill {
        let fill = |(id, answer): (usize, &String)| {
            line(verb, id, &format!("{} {rest}", payload("MISS", answer)))
        };
        assert_eq!(guard.pipeline(answers.iter().enumerate().map(fill)), ["1"; 200]);
    }
    let after = guard.now_ms();
    let ends = guard.pipeline((0..200).map(|id| format!("PEXPIRETIME k:{id}")));
    let ends = ends.iter().map(|end| end.parse::<i64>().unwrap());
    let tenth = (high - low) / 10;
    assert_within(ends.clone().min().unwrap(), before + low..=after + low + tenth);
    assert_within(ends.max().unwrap(), before + high - tenth..=after + high);
}

#[test]
fn default_ttls_are_jittered_either_way() {
    assert_ttls("", None, 48_000, 72_000);
    assert_ttls("value-ttl 300", Some(("SET", "row")), 240_000, 360_000);
    assert_ttls("null-ttl 100 jitter 50", Some(("NULL", "")), 50_000, 150_000);
    assert_ttls("jitter 0", Some(("SET", "row")), 3_600_000, 3_600_000);
}

#[test]
fn an_explicit_ttl_is_a_maximum() {
    assert_ttls("", Some(("SET", "row EX 100")), 80_000, 100_000);
    assert_ttls("", Some(("SET", "row px 50000")), 40_000, 50_000);
    assert_ttls("", Some(("NULL", "ex 1000")), 800_000, 1_000_000);
    assert_ttls(LONG_LEASE, Some(("NULL", "PX 50000")), 40_000, 50_000);
}

#[test]
fn a_pending_placeholder_outlives_three_leases() {
    assert_ttls("null-ttl 1 lease-ms 20000", None, 60_000, 60_000);
}

#[test]
fn a_null_expires_and_the_row_is_looked_for_again() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    let token = guard.miss(1);
    assert_eq!(guard.null(1, &format!("{token} PX 50")), "1");
    guard.miss_after("NULL", 1);
}

#[test]
fn a_load_begun_in_a_hold_is_cached_only_until_the_hold_ends() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "hold-ms 30000");
    guard.cache(1, "old");
    assert_eq!([guard.add(1), guard.add(ABSENT)], ["1", "0"]);
    assert_eq!(guard.add(1), "0", "a hold is neither a value nor a null");
    guard.cache(1, "old");
    guard.cache_null(ABSENT);
    guard.cache(2, "row");
    assert_within(guard.ttl_ms(1), 1..=30_000);
    assert_within(guard.ttl_ms(ABSENT), 1..=30_000);
    assert!(guard.ttl_ms(2) > 2_000_000, "other keys are not held");
}

#[test]
fn a_load_begun_in_a_hold_and_finished_after_it_stores_nothing() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "hold-ms 500 lease-ms 5000");
    let steps = ["MULTI".into(), line("ADD", 1, ""), line("GET", 1, ""), "EXEC".into()];
    let reply = guard.pipeline(steps).remove(3);
    let token = reply.strip_prefix("0 MISS ").expect("the hold admits a load");
    guard.let_pass(500);
    assert_eq!(guard.set(1, token, "old"), "0");
    let token = guard.miss_after("BUSY", 1);
    assert_eq!(guard.set(1, &token, "new"), "1");
    assert!(guard.ttl_ms(1) > 2_000_000, "a load begun after the hold is cached in full");
}

#[test]
fn a_hold_outlasts_a_failover() {
    let primary = Server::start();
    let replica = primary.replica("");
    Guard::enforcing(&primary, "hold-ms 30000").add(1);
    replica.catch_up_with(&primary);
    let mut promoted = Guard::on(&replica);
    promoted.ok("REPLICAOF NO ONE");
    promoted.cache(1, "old");
    assert_within(promoted.ttl_ms(1), 1..=30_000);
}
