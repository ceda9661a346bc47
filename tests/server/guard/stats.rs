//! What an operator sees: GUARD.STATS, GUARD.LOG, INFO, the advice, and the audit behind them.

use redis::Value;
use std::time::Instant;
use testkit::client::words;
use testkit::guard::*;
use testkit::{Reply, Server};

type Log = Vec<(i64, String, String)>;

fn ratio(guard: &mut Guard, field: &str) -> f64 {
    guard.stat(field).parse().expect("a ratio")
}

#[test]
fn stats_are_a_flat_array_in_resp2_and_a_map_in_resp3() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    for line in ["GUARD.STATS f", "GUARD.STATS missing", "GUARD.CONFIG f"] {
        let Reply(Value::Array(flat)) = guard.send(&words(line)) else { panic!("{line}") };
        let Reply(Value::Map(map)) = server.client_resp3().send(&words(line)) else {
            panic!("{line}")
        };
        assert_eq!(flat.len(), 2 * map.len());
    }
    let stats = guard.map("GUARD.STATS f");
    let expected = [
        ("state", "enforcing"),
        ("items", "1000"),
        ("capacity", "2000"),
        ("penetration_rate", "0"),
        ("observed_fpr", "0"),
        ("build", "nil"),
        ("advice", ""),
    ];
    for (field, value) in expected {
        assert_eq!(stats[field], value, "{field}");
    }
}

#[test]
fn a_mistyped_filter_name_shows_as_unfiltered() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    guard.cache(1, "row");
    assert_eq!(guard.run("GUARD.GET typo 1 k:1"), "HIT row");
    payload("MISS", &guard.run(&format!("GUARD.GET typo {ABSENT} k:x")));
    assert_eq!((guard.count("unfiltered"), guard.total("unfiltered")), (0, 2));
    let stats = guard.map("GUARD.STATS typo");
    let fields = ["state", "unfiltered", "hit", "miss"];
    assert_eq!(fields.map(|field| &stats[field]), ["missing", "2", "1", "1"]);
    assert_has(&stats["advice"], "pbf rebuild");
}

#[test]
fn an_audit_finds_and_heals_a_row_that_was_never_added() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    assert_eq!(guard.word(ABSENT), "BLOCKED");
    guard.configure("audit-rate 10");
    let before = guard.now_ms();
    guard.cache(ABSENT, "row");
    guard.cache_null(ABSENT + 1);
    let fields = ["audits", "false_negatives", "false_positives"];
    assert_eq!(fields.map(|field| guard.count(field)), [2, 1, 0]);
    assert_has(&guard.stat("advice"), "pbf rebuild");
    let log: Log = guard.get("GUARD.LOG f");
    let [(at, kind, item)] = &log[..] else { panic!("{log:?}") };
    assert_within(*at, before..=guard.now_ms());
    assert_eq!((kind.as_str(), item.parse()), ("false_negative", Ok(ABSENT)));

    guard.configure("audit-rate 0");
    guard.run(&format!("DEL k:{ABSENT}"));
    guard.miss(ABSENT);
}

#[test]
fn audits_stay_within_their_rate_and_yield_to_the_limits() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, &format!("{LONG_LEASE} audit-rate 5"));
    let began = Instant::now();
    let answers = guard.read_all(ABSENT..ABSENT + 500);
    let audits = tally(&answers, "MISS");
    assert_within(audits, 5..=5 * (1 + began.elapsed().as_secs() as usize));
    assert_eq!(tally(&answers, "BLOCKED"), 500 - audits);

    guard.configure("audit-rate 1000 max-loads 5");
    assert_eq!(guard.word(ABSENT + 500), "BLOCKED", "an audit with no room is not shed");
}

#[test]
fn the_log_keeps_the_newest_false_positives() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    guard.cache_nulls(0..1000);
    assert_eq!(guard.count("false_positives"), 1000);
    let log: Log = guard.get("GUARD.LOG f 2");
    let entries: Vec<_> = log.iter().map(|(_, kind, item)| format!("{kind} {item}")).collect();
    assert_eq!(entries, ["false_positive 999", "false_positive 998"]);
    assert_within(guard.get::<Log>("GUARD.LOG f 1000").len(), 10..=256);
    assert_eq!(guard.run("GUARD.LOG f 0"), "");
    assert_eq!(guard.run("GUARD.LOG missing"), "");
}

#[test]
fn the_observed_error_rate_is_the_share_of_absent_ids_that_got_through() {
    let server = Server::start();
    let mut guard = Guard::on(&server);
    guard.ok("PBF.RESERVE f 0.05 1000");
    guard.load(0..1000);
    guard.ok("PBF.ENFORCE f");
    let mut passed = 0;
    for (id, answer) in (ABSENT..).zip(guard.read_all(ABSENT..ABSENT + 2000)) {
        if let ("MISS", token) = split(&answer) {
            passed += guard.null(id, token).parse::<u32>().unwrap();
        }
    }
    assert_within(passed, 1..=150);
    assert_eq!(guard.count("absent_reads"), 2000);
    assert!((ratio(&mut guard, "observed_fpr") - f64::from(passed) / 2000.0).abs() < 1e-9);
    assert_within(ratio(&mut guard, "estimated_fpr"), 0.005..=0.05);
    assert_eq!(guard.stat("advice"), "");
}

/// Replaces the filter's content with nothing, as a rebuild from an empty table would.
fn rebuild(guard: &mut Guard) {
    let build = guard.run("PBF.BEGIN f CAPACITY 1000");
    guard.ok(&format!("PBF.COMMIT f {build} 0"));
}

#[test]
fn advice_names_the_command_that_ends_each_trouble() {
    type Cause = fn(&mut Guard);
    let troubles: [(&str, Cause); 7] = [
        ("PBF.ENFORCE", |guard| guard.ok("PBF.ENFORCE f OFF")),
        ("pbf rebuild", |guard| guard.ok("DEBUG RELOAD")),
        ("overfull", |guard| {
            guard.ok("CONFIG SET maxmemory 1");
            guard.pipeline((1000..2100).map(|id| line("ADD", id, "")));
            guard.ok("CONFIG SET maxmemory 0");
        }),
        ("layers", |guard| {
            guard.run("DEL f");
            guard.ok("PBF.RESERVE f 0.001 10 EXPANSION 1");
            guard.ok("PBF.ENFORCE f");
            guard.load(0..200);
        }),
        ("error rate", |guard| guard.cache_nulls(0..1000)),
        ("missing", |guard| drop(guard.set(ABSENT, "void", "row"))),
        ("max-deleted-items", |guard| drop(guard.run("PBF.DEL f 1 2 3"))),
    ];
    let server = Server::with("--cacheguard.max-deleted-items 2");
    for (part, cause) in troubles {
        server.client().ok("FLUSHALL");
        let mut guard = Guard::enforcing(&server, "");
        guard.read_all(ABSENT..ABSENT + 1000);
        assert_eq!(guard.stat("advice"), "");
        cause(&mut guard);
        assert_has(&guard.stat("advice"), part);
        rebuild(&mut guard);
        assert_eq!(guard.stat("advice"), "", "a rebuild ends the advice on {part}");
        assert_eq!(guard.stat("state"), "enforcing");
    }
}

#[test]
fn info_counts_filters_their_bytes_and_placeholders() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    let gauges = |guard: &mut Guard| {
        ["filters_warming", "filters_enforcing", "filters_suspect", "placeholders"]
            .map(|field| guard.total(field))
    };
    assert_eq!(guard.total("filter_bytes"), guard.get::<Vec<u64>>("PBF.INFO f SIZE")[0]);
    guard.ok("PBF.RESERVE g 0.01 1000000");
    assert!(guard.total("filter_bytes") > 1_000_000);
    guard.cache(1, "row");
    guard.cache_nulls(2..5);
    guard.miss(5);
    assert_eq!(gauges(&mut guard), [1, 1, 0, 4]);
    guard.pipeline(["COPY f h", "COPY k:2 copy", "DEL k:3", "SET k:4 row"].map(String::from));
    assert_eq!(gauges(&mut guard), [1, 1, 1, 3]);
    guard.ok("DEBUG RELOAD");
    assert_eq!(gauges(&mut guard), [1, 0, 2, 3]);
    guard.ok("FLUSHALL SYNC");
    assert_eq!((gauges(&mut guard), guard.total("filter_bytes")), ([0; 4], 0));
    assert_eq!(guard.total("miss"), 5, "totals outlive their filter");
}
