//! `load-rate` and `max-loads`: what reaches the database, whatever ids arrive.

use std::time::{Duration, Instant};
use testkit::guard::*;
use testkit::{Server, wait_until};

/// Floods with random UUIDs, confirming a null for each miss. Gives the time before and after
/// each miss, and calls `between` after each batch.
fn flood(
    guard: &mut Guard,
    misses: usize,
    mut between: impl FnMut(&mut Guard),
) -> Vec<(Instant, Instant)> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut times = Vec::new();
    wait_until("enough loads were granted", || {
        let items: Vec<String> = (0..100).map(|_| uuid(&mut rng)).collect();
        let before = Instant::now();
        let answers = guard.read_all(&items);
        let after = Instant::now();
        let mut nulls = Vec::new();
        for (item, answer) in items.iter().zip(&answers) {
            match split(answer) {
                ("MISS", token) => nulls.push(line("NULL", item, token)),
                _ => assert_within(payload("SHED", answer).parse().unwrap(), 1..=2000),
            }
        }
        times.extend(guard.pipeline(nulls).iter().map(|_| (before, after)));
        between(guard);
        times.len() >= misses
    });
    times
}

/// No second, wherever it starts, held more than `rate` misses.
#[track_caller]
fn assert_rate(times: &[(Instant, Instant)], rate: usize) {
    assert!(times.len() > rate);
    for run in times.windows(rate + 1) {
        let span = run[rate].1 - run[0].0;
        // The server's clock counts whole milliseconds.
        assert!(span >= Duration::from_millis(999), "{} misses in {span:?}", rate + 1);
    }
}

#[test]
fn load_rate_holds_in_every_second() {
    let server = Server::start();
    let mut guard = Guard::warming(&server, "load-rate 150");
    assert_rate(&flood(&mut guard, 300, |_| ()), 150);
}

#[test]
fn a_flood_with_no_filter_stays_within_the_rate_and_the_memory_formula() {
    const RATE: u64 = 1000;
    let options = "load-rate 1000 --cacheguard.null-ttl 1 --cacheguard.lease-ms 400 --hz 100";
    let server = Server::with(&format!("--cacheguard.{options}"));
    let mut guard = Guard::on(&server);
    // The formula of docs/operating.md: a TTL of at most 1.2 s rounds up to 2, and a key has 38 bytes.
    let (most, bytes_each) = (RATE * 2, 38 * 5 / 4 + 160);
    // Let the connection's buffers and the statistics of each command reach their size.
    flood(&mut guard, 1, |guard| _ = guard.total("placeholders"));
    guard.ok("FLUSHALL");
    let baseline: u64 = guard.info("memory", "used_memory");

    let mut peak = 0;
    let times = flood(&mut guard, 3 * RATE as usize, |guard| {
        peak = peak.max(guard.total("placeholders"));
        assert!(guard.info::<u64>("memory", "used_memory") <= baseline + most * bytes_each);
    });
    assert_rate(&times, RATE as usize);
    assert_within(peak, RATE / 2..=most);
    assert!(guard.total("shed") > 0);
    wait_until("the placeholders have expired", || guard.total("placeholders") == 0);
}

#[test]
fn the_wait_of_a_shed_read_is_long_enough() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "load-rate 5");
    let answers = guard.read_all(0..6);
    let wait: i64 = payload("SHED", &answers[5]).parse().unwrap();
    assert_within(wait, 1..=2000);
    guard.let_pass(wait);
    guard.miss(5);
}

#[test]
fn only_misses_use_up_the_rate() {
    let server = Server::start();
    let mut guard = Guard::enforcing(
        &server,
        &format!("{LONG_LEASE} load-rate 4 item-format int recheck-rate 0"),
    );
    guard.cache(1, "row");
    guard.cache_null(2);
    guard.miss(3);
    guard.read_all(["1", "2", "3", "x", "-1"].repeat(20));
    guard.miss(4);
}

#[test]
fn zero_lifts_a_limit() {
    let server = Server::with("--cacheguard.load-rate 1 --cacheguard.max-loads 1");
    let mut guard = Guard::warming(&server, "load-rate 0 max-loads 0");
    assert_eq!(tally(&guard.read_all(0..2000), "MISS"), 2000);
}

#[test]
fn each_filter_has_its_own_limits_and_all_missing_ones_share_theirs() {
    let server = Server::with("--cacheguard.max-loads 1 --cacheguard.lease-ms 600000");
    let mut guard = Guard::warming(&server, "");
    guard.ok("PBF.RESERVE g 0.01 10");
    let filters = [("f", "MISS"), ("f", "SHED"), ("g", "MISS"), ("x", "MISS"), ("y", "SHED")];
    for (key, (filter, word)) in filters.into_iter().enumerate() {
        payload(word, &guard.run(&format!("GUARD.GET {filter} 1 k:{key}")));
    }
}

#[test]
fn a_suspect_filter_gives_unknown_items_a_hundredth_of_the_rate() {
    for (rate, share) in [(2000, 20), (0, 100)] {
        let server = Server::start();
        let mut guard = Guard::enforcing(&server, &format!("load-rate {rate}"));
        guard.ok("DEBUG RELOAD");
        assert_eq!(guard.stat("state"), "suspect");
        let began = Instant::now();
        let answers = guard.read_all(ABSENT..ABSENT + 500);
        let loads = tally(&answers, "MISS");
        assert_within(loads, share..=share * (1 + began.elapsed().as_secs() as usize));
        assert_eq!(tally(&answers, "SHED"), 500 - loads);
        assert_eq!(tally(&guard.read_all(0..500), "MISS"), 500, "known items keep their budget");
    }
}

#[test]
fn a_report_frees_its_place_at_once_and_only_once() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, &format!("{LONG_LEASE} max-loads 2"));
    guard.miss(999);
    let reports = [("SET", "row"), ("NULL", ""), ("FAIL", "")].repeat(2);
    for (id, (verb, rest)) in reports.into_iter().enumerate() {
        let report = line(verb, id, &format!("{} {rest}", guard.miss(id)));
        assert_eq!(guard.count("loads_in_flight"), 2);
        assert!(guard.wait("SHED", 500) >= 1);
        let voided = id >= 3;
        if voided {
            guard.run(&format!("DEL k:{id}"));
            assert_eq!(guard.word(500), "SHED", "the query is still running");
        }
        assert_eq!(guard.run(&report), if voided { "0" } else { "1" });
        guard.run(&report);
        assert_eq!(guard.count("loads_in_flight"), 1, "after {report}");
    }
}

#[test]
fn loads_in_flight_return_to_zero_however_the_lease_ends() {
    // Each time the loaders also disconnect and never report.
    let endings: [&[&str]; 7] = [
        &["PING"],
        &["DEL k:0 k:1 k:2"],
        &["MSET k:0 a k:1 a k:2 a"],
        &["GUARD.ADD f 0 k:0", "PEXPIRE k:1 1", "RENAME k:2 away"],
        &["CONFIG SET maxmemory 1", "PING", "CONFIG SET maxmemory 0"],
        &["DEL f"],
        &["FLUSHALL"],
    ];
    let server = Server::with("--maxmemory-policy volatile-random --cacheguard.lease-ms 100");
    let mut guard = Guard::on(&server);
    for ending in endings {
        guard.ok("FLUSHALL");
        let mut loader = Guard::enforcing(&server, "max-loads 3 adaptive-loads 0");
        loader.ok("MULTI");
        loader.read_all(0..4);
        loader.run("INFO cacheguard");
        let reply = loader.run("EXEC");
        assert_has(&reply, "SHED");
        assert_has(&reply, "cacheguard_loads_in_flight:3\r");
        drop(loader);
        guard.pipeline(ending.iter().map(|line| line.to_string()));
        wait_until("no load is in flight", || guard.total("loads_in_flight") == 0);
        assert_eq!(guard.count("loads_in_flight"), 0);
        guard.cache(4, "row");
    }
    assert!(guard.info::<u64>("stats", "evicted_keys") > 0);
}

#[test]
fn an_evicting_server_with_nothing_left_to_evict_sheds() {
    let server = Server::with("--maxmemory-policy volatile-lru");
    let mut client = server.client();
    client.run("SETRANGE no-ttl 16000000 x");
    client.ok("CONFIG SET maxmemory 10mb");
    assert!(client.run("GUARD.GET f 1 k").starts_with("SHED"));
}
