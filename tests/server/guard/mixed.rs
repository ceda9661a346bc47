//! One seeded run of everything at once, held against the client's own books and a replica.

use std::collections::HashMap;
use testkit::guard::*;
use testkit::{Server, wait_until};

const ANSWERS: [&str; 7] = ["hit", "null", "blocked", "invalid", "miss", "busy", "shed"];

/// Gives what the client counted, under the names of GUARD.STATS.
fn mixed_run(guard: &mut Guard, steps: u32) -> HashMap<String, u64> {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut books: HashMap<String, u64> = HashMap::new();
    let mut note = |name: &str| *books.entry(name.to_lowercase()).or_default() += 1;
    let mut loads: Vec<(i32, String)> = Vec::new();
    for _ in 0..steps {
        // Below 900 is invalid, and from 1,000 on the filter lacks the id.
        let id = rng.i32(890..1030);
        match rng.u8(..20) {
            0 => drop(guard.run(&format!("DEL k:{id}"))),
            1 => drop(guard.add(id.clamp(900, 1005))),
            2..6 if !loads.is_empty() => {
                let (id, token) = loads.swap_remove(rng.usize(..loads.len()));
                let reply = match rng.u8(..5) {
                    0 => {
                        note("failed_loads");
                        guard.fail(id, &token);
                        continue;
                    }
                    1 | 2 => guard.null(id, &token),
                    _ => guard.set(id, &token, &format!("row{id} EX 900")),
                };
                if reply == "0" {
                    note("refused_fills");
                }
            }
            _ => {
                let answer = guard.read(id);
                note(split(&answer).0);
                if let ("MISS", token) = split(&answer) {
                    loads.push((id, token.into()));
                }
            }
        }
    }
    wait_until("the audits' short nulls have expired", || {
        let ttls = guard.pipeline((1000..1030).map(|id| format!("TTL k:{id}")));
        !ttls.iter().any(|ttl| ttl == "0" || ttl == "1")
    });
    loads.iter().for_each(|_| note("loads_in_flight"));
    books
}

const SETTINGS: &str = "lease-ms 600000 null-ttl 900 max-loads 8 item-format int item-min 900";

#[test]
fn the_counters_add_up_exactly() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, SETTINGS);
    let books = mixed_run(&mut guard, 5000);
    for field in ANSWERS.into_iter().chain(["refused_fills", "failed_loads"]) {
        assert_eq!([guard.count(field), guard.total(field)], [books[field]; 2], "{field}");
    }
    let in_flight = books.get("loads_in_flight").copied().unwrap_or(0);
    assert_eq!([guard.count("loads_in_flight"), guard.total("loads_in_flight")], [in_flight; 2]);

    let reads: u64 = ANSWERS.iter().map(|answer| books[*answer]).sum();
    for (rate, part) in [("penetration", "miss"), ("block", "blocked"), ("null", "null")] {
        let in_stats: f64 = guard.stat(&format!("{rate}_rate")).parse().unwrap();
        let in_info: f64 = guard.info("cacheguard", &format!("cacheguard_{rate}_rate"));
        let share = books[part] as f64 / reads as f64;
        assert!((in_stats - share).abs() < 1e-9 && (in_info - share).abs() < 1e-6, "{rate}");
    }
    let types = guard.pipeline((890..1030).map(|id| format!("TYPE k:{id}")));
    let placeholders = types.iter().filter(|name| *name == "cg-nullph").count();
    assert_eq!(guard.total("placeholders"), placeholders as u64);
}

#[test]
fn a_replica_and_the_aof_end_up_equal_to_the_primary() {
    // The digest says whether a key has a TTL, but not which.
    fn content(guard: &mut Guard) -> (String, Vec<String>) {
        let ends = guard.pipeline((890..1030).map(|id| format!("PEXPIRETIME k:{id}")));
        (guard.run("DEBUG DIGEST"), ends)
    }
    let mut primary = Server::with("--appendonly yes --appendfsync no");
    // Its own settings must play no part in what it stores.
    let early = primary.replica("--cacheguard.value-ttl 5 --cacheguard.load-rate 1");
    let mut guard = Guard::enforcing(&primary, &format!("{SETTINGS} audit-rate 3"));
    mixed_run(&mut guard, 1500);
    let late = primary.replica("");
    guard.configure("hold-ms 600000 max-loads 0");
    mixed_run(&mut guard, 1500);

    let expected = content(&mut guard);
    for replica in [early, late] {
        replica.catch_up_with(&primary);
        assert_eq!(content(&mut Guard::on(&replica)), expected);
        assert_eq!(Guard::on(&replica).total("miss"), 0, "counters stay on their node");
    }
    primary.restart();
    assert_eq!(content(&mut Guard::on(&primary)), expected);
}

#[test]
fn the_digest_tells_placeholders_and_settings_apart() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    let token = guard.miss(1);
    let pending = guard.run("DEBUG DIGEST");
    guard.null(1, &token);
    let confirmed = guard.run("DEBUG DIGEST");
    guard.configure("jitter 1");
    assert_ne!(pending, confirmed);
    assert_ne!(confirmed, guard.run("DEBUG DIGEST"));
}

#[test]
fn guard_commands_replicate_from_a_script() {
    let primary = Server::start();
    let replica = primary.replica("");
    let mut guard = Guard::warming(&primary, "load-rate 0");
    // Enough new ids to make the filter grow on the way.
    let script = "for id = 1, 6000 do
        local token = redis.call('GUARD.GET', 'f', id, 'k:' .. id)[2]
        if id % 3 == 0 then redis.call('GUARD.SET', 'f', id, 'k:' .. id, token, 'row' .. id)
        else redis.call('GUARD.NULL', 'f', id, 'k:' .. id, token) end
        if id % 3 == 1 then redis.call('GUARD.ADD', 'f', id, 'k:' .. id) end
    end";
    assert_eq!(guard.send(&testkit::cmd!("EVAL", script, 0)).text(), "nil");
    assert_eq!([guard.run("DBSIZE"), guard.stat("layers")], ["4001", "2"]);
    replica.catch_up_with(&primary);
    assert_eq!(replica.client().run("DEBUG DIGEST"), guard.run("DEBUG DIGEST"));
}
