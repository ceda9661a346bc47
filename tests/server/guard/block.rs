//! Waiting for another caller's load: `BLOCK`, and the hint that comes with `BUSY`.

use std::collections::HashSet;
use testkit::cmd;
use testkit::guard::*;
use testkit::{Server, wait_until};

fn await_parked(guard: &mut Guard, count: usize) {
    wait_until("so many callers wait", || {
        guard.info::<usize>("clients", "blocked_clients") == count
    });
}

/// Parks `count` new connections on item 1, for at most `ms`.
fn park(server: &Server, count: usize, ms: u32) -> Vec<Guard> {
    let connect = |n| Guard(if n % 2 == 0 { server.client() } else { server.client_resp3() });
    let mut waiters: Vec<Guard> = (0..count).map(connect).collect();
    waiters.iter_mut().for_each(|waiter| waiter.post(&line("GET", 1, &format!("BLOCK {ms}"))));
    waiters
}

/// A loader that holds the lease of item 1, its token, and `count` callers that wait for it.
fn stampede(server: &Server, count: usize, ms: u32) -> (Guard, String, Vec<Guard>) {
    let mut loader = Guard::enforcing(server, LONG_LEASE);
    let token = loader.miss(1);
    let waiters = park(server, count, ms);
    await_parked(&mut loader, count);
    (loader, token, waiters)
}

/// The same for callers that will time out, and may have before anyone looks.
fn brief_stampede(server: &Server, count: usize, ms: u32) -> (Guard, String, Vec<Guard>) {
    let (mut loader, token, _) = stampede(server, 0, 0);
    let waiters = park(server, count, ms);
    await_arrival(&mut loader, count);
    (loader, token, waiters)
}

fn await_arrival(guard: &mut Guard, count: usize) {
    wait_until("so many callers wait, or have been told BUSY", || {
        let parked = guard.info::<usize>("clients", "blocked_clients");
        parked + guard.total("busy") as usize >= count
    });
}

#[track_caller]
fn assert_all(waiters: &mut [Guard], start: &str) {
    for waiter in waiters {
        let answer = waiter.receive();
        assert!(answer.starts_with(start), "{answer}");
        assert_eq!(waiter.run("PING"), "PONG");
    }
}

#[test]
fn five_hundred_waiters_cause_one_load_and_are_answered_by_its_fill() {
    let server = Server::start();
    let (mut loader, token, mut waiters) = stampede(&server, 500, 60_000);
    assert_eq!(loader.set(1, &token, "row"), "1");
    assert_eq!(loader.info::<u32>("clients", "blocked_clients"), 0);
    assert_all(&mut waiters, "HIT row");
    assert_eq!(["miss", "hit", "busy"].map(|field| loader.count(field)), [1, 500, 0]);
}

#[test]
fn a_confirmed_null_answers_the_waiters() {
    let server = Server::start();
    let (mut loader, token, mut waiters) = stampede(&server, 3, 60_000);
    assert_eq!(loader.null(1, &token), "1");
    assert_all(&mut waiters, "NULL nil");
    assert_eq!(["null", "busy"].map(|field| loader.count(field)), [3, 0]);
}

#[test]
fn only_a_read_that_would_be_busy_waits() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "max-loads 1");
    guard.cache(1, "row");
    guard.cache_null(2);
    for (id, word) in [(1, "HIT"), (2, "NULL"), (ABSENT, "BLOCKED"), (3, "MISS"), (4, "SHED")] {
        payload(word, &guard.run(&line("GET", id, "block 60000")));
    }
}

#[test]
fn a_timeout_answers_busy_and_writes_nothing() {
    let server = Server::start();
    let mut loader = Guard::enforcing(&server, LONG_LEASE);
    let token = loader.miss(1);
    let (before, began) = (loader.fingerprint(), loader.now_ms());
    assert_all(&mut park(&server, 2, 150), "BUSY");
    assert!(loader.now_ms() >= began + 150);
    assert_eq!((loader.fingerprint(), loader.count("busy")), (before, 2));
    assert_eq!(loader.set(1, &token, "row"), "1");
}

#[test]
fn a_lapse_answers_busy_long_before_the_timeout() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "lease-ms 300");
    let began = guard.now_ms();
    let answers = guard.pipeline([line("GET", 1, ""), line("GET", 1, "BLOCK 60000")]);
    payload("BUSY", &answers[1]);
    assert_within(guard.now_ms() - began, 299..=30_000);
    guard.miss_after("BUSY", 1);
}

#[test]
fn a_failure_answers_busy_long_before_the_timeout() {
    let server = Server::start();
    let (mut loader, token, mut waiters) = stampede(&server, 2, 60_000);
    let began = loader.now_ms();
    assert_eq!(loader.fail(1, &token), "1");
    assert_all(&mut waiters, "BUSY");
    assert!(loader.now_ms() < began + 30_000);
}

#[test]
fn whatever_removes_the_placeholder_the_waiters_get_busy() {
    let removals: [&[&str]; 8] = [
        &["DEL k:1"],
        &["GUARD.ADD f 1 k:1"],
        &["FLUSHALL"],
        &["FLUSHALL ASYNC"],
        &["SWAPDB 0 1"],
        &["PEXPIRE k:1 1"],
        &["RENAME k:1 away"],
        // Then it is the waiter's own look at the key that expires it.
        &["DEBUG SET-ACTIVE-EXPIRE 0", "PEXPIRE k:1 1"],
    ];
    // One server each, so that the timeouts that Redis 7.0 waits for run side by side.
    let parked = removals.map(|removal| {
        let server = Server::with("--appendonly yes");
        let (mut loader, token, waiters) = brief_stampede(&server, 2, 1500);
        loader.pipeline(removal.iter().map(|line| line.to_string()));
        (server, loader, token, waiters)
    });
    for (_server, mut loader, token, mut waiters) in parked {
        assert_all(&mut waiters, "BUSY");
        assert_eq!(loader.total("miss"), 1, "no waiter was made a loader");
        assert_ne!(loader.set(1, &token, "stale"), "1");
    }
}

#[test]
fn a_waiter_whose_key_changes_type_is_told_to_ask_again() {
    let server = Server::start();
    let (mut loader, _, mut waiters) = brief_stampede(&server, 2, 1000);
    loader.pipeline(["MULTI", "DEL k:1", "RPUSH k:1 a", "EXEC"].map(String::from));
    assert_all(&mut waiters, "BUSY");
    assert!(loader.read(1).starts_with("WRONGTYPE"));
}

#[test]
fn the_fill_answers_its_waiters_after_the_filter_has_gone() {
    let server = Server::start();
    let (mut loader, token, mut waiters) = stampede(&server, 2, 60_000);
    loader.run("DEL f");
    assert_eq!(loader.set(1, &token, "row"), "1");
    assert_all(&mut waiters, "HIT row");
}

#[test]
fn waiters_may_disconnect_be_killed_or_be_unblocked() {
    let server = Server::start();
    let (mut loader, token, mut waiters) = stampede(&server, 40, 60_000);
    waiters.truncate(20);
    await_parked(&mut loader, 20);
    let mut others = [Guard::on(&server), Guard::on(&server)];
    let ids = others.each_mut().map(|other| other.run("CLIENT ID"));
    others.iter_mut().for_each(|other| other.post(&line("GET", 1, "BLOCK 60000")));
    await_parked(&mut loader, 22);
    assert_eq!(loader.run(&format!("CLIENT KILL ID {}", ids[0])), "1");
    assert_eq!(loader.run(&format!("CLIENT UNBLOCK {}", ids[1])), "1");
    assert_all(&mut others[1..], "BUSY");

    assert_eq!(loader.set(1, &token, "row"), "1");
    assert_all(&mut waiters, "HIT row");
    await_parked(&mut loader, 0);
}

#[test]
fn inside_multi_or_a_script_it_answers_at_once() {
    let server = Server::start();
    let (mut loader, token, mut waiters) = stampede(&server, 2, 60_000);
    let steps = ["MULTI".into(), line("GET", 1, "BLOCK 60000"), "EXEC".into()];
    payload("BUSY", &loader.pipeline(steps)[2]);
    let get = "return redis.call('GUARD.GET', KEYS[1], 1, KEYS[2], 'BLOCK', 60000)";
    payload("BUSY", &loader.send(&cmd!("EVAL", get, 2, "f", "k:1")).text());

    let set = "return redis.call('GUARD.SET', KEYS[1], 1, KEYS[2], ARGV[1], 'row')";
    assert_eq!(loader.send(&cmd!("EVAL", set, 2, "f", "k:1", token)).text(), "1");
    assert_all(&mut waiters, "HIT row");
}

#[test]
fn a_fill_that_is_invalidated_in_the_same_transaction_reaches_no_waiter() {
    let server = Server::start();
    let (mut loader, token, mut waiters) = brief_stampede(&server, 2, 1000);
    let fill = line("SET", 1, &format!("{token} stale"));
    assert_eq!(loader.pipeline(["MULTI", &fill, "DEL k:1", "EXEC"].map(String::from))[3], "1 1");
    assert_all(&mut waiters, "BUSY");
}

#[test]
fn waiters_time_out_or_stay_parked_through_a_client_pause() {
    let server = Server::start();
    let replica = server.replica("");
    let (mut loader, token, mut patient) = stampede(&server, 2, 60_000);
    let mut hasty = park(&server, 2, 1000);
    await_arrival(&mut loader, 4);
    loader.ok("CLIENT PAUSE 60000 WRITE");
    assert_all(&mut hasty, "BUSY");
    loader.ok("CLIENT UNPAUSE");
    assert_eq!(loader.set(1, &token, "row"), "1");
    assert_all(&mut patient, "HIT row");
    replica.catch_up_with(&server);
    assert_eq!(replica.client().run("DEBUG DIGEST"), loader.run("DEBUG DIGEST"));
}

#[test]
fn a_failover_releases_the_waiters() {
    let server = Server::start();
    let replica = server.replica("");
    let (mut loader, token, mut waiters) = stampede(&server, 2, 60_000);
    replica.catch_up_with(&server);
    loader.ok("FAILOVER");
    for waiter in &mut waiters {
        // The server itself sends the error and hangs up; it may also just hang up.
        match waiter.0.0.recv_response() {
            Ok(answer) => assert_has(&testkit::Reply(answer).text(), "UNBLOCKED"),
            Err(error) => assert!(error.is_connection_dropped(), "{error}"),
        }
    }
    let mut promoted = Guard::on(&replica);
    wait_until("the roles have changed", || promoted.run("ROLE").starts_with("master"));
    assert_eq!(promoted.set(1, &token, "stale"), "0");
    server.catch_up_with(&replica);
    assert_eq!(server.client().info::<u32>("clients", "blocked_clients"), 0);
    assert_eq!(server.client().run("DEBUG DIGEST"), promoted.run("DEBUG DIGEST"));
}

#[test]
fn the_busy_hint_follows_the_load_times_seen_with_jitter() {
    /// The hints right after a miss; a transaction keeps a busy machine from ageing the load.
    fn hints(guard: &mut Guard, id: u32) -> Vec<u64> {
        guard.ok("MULTI");
        guard.read_all([id; 51]);
        let reply = guard.run("EXEC");
        reply.split(" BUSY ").skip(1).map(|wait| wait.parse().unwrap()).collect()
    }
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, LONG_LEASE);
    let slow = guard.read_all(0..50);
    guard.let_pass(400);
    for (id, answer) in slow.iter().enumerate() {
        guard.set(id, payload("MISS", answer), "row");
    }
    let after_slow = hints(&mut guard, 900);
    assert!(after_slow.iter().all(|&wait| wait >= 100), "{after_slow:?}");
    assert!(after_slow.iter().collect::<HashSet<_>>().len() > 10, "{after_slow:?}");

    (100..300).for_each(|id| guard.cache(id, "row"));
    let after_fast = hints(&mut guard, 901);
    assert!(after_fast.iter().max() < after_slow.iter().min(), "{after_fast:?}");
}
