//! `pbf add`.

use crate::pbf::{Running, command, held, ids, pbf, pbf_with, server_with_users};
use testkit::{Server, wait_until};

#[test]
fn a_file_adds_to_the_live_filter_and_replaces_nothing() {
    let (server, mut client) = server_with_users();
    let file = server.dir.path().join("ids.txt");
    std::fs::write(&file, ids(1001..=60_000)).unwrap();
    let ended = pbf(&server, &format!("add users {}", file.display())).is(0, &["59,000 ids"]);
    assert_eq!(ended.stdout.lines().count(), 1);
    assert_eq!(held(&mut client, "users", 1..=61_000), 60_000);
}

#[test]
fn enforce_comes_only_after_a_complete_load() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("PBF.RESERVE users 1e-9 100");
    pbf_with(&server, "add users -", "1\n").is(0, &["warming"]);
    pbf_with(&server, "add users --enforce", "2\n3,4\n").is(1, &["line 2"]);
    pbf_with(&server, "add users --enforce", "\n").is(1, &["no ids"]);
    assert_eq!(client.map("GUARD.STATS users")["state"], "warming");
    pbf_with(&server, "add users --enforce", "2\n").is(0, &["enforcing"]);
    assert_eq!(client.run("GUARD.GET users 9 user:9"), "BLOCKED nil");
}

#[test]
fn enforce_does_not_overrule_doubt() {
    let server = Server::start();
    server.client().run("PBF.ADD users 1");
    pbf_with(&server, "add users --enforce", "2\n").is(1, &["doubt", "users is not enforcing"]);
    assert_eq!(held(&mut server.client(), "users", 1..=2), 2);
}

#[test]
fn a_missing_filter_is_created_only_with_a_capacity() {
    let server = Server::start();
    let mut client = server.client();
    pbf_with(&server, "add users", "1\n").is(1, &["no filter users", "--capacity"]);
    pbf(&server, "add users no-such-file --capacity 9").is(1, &["cannot open no-such-file"]);
    assert_eq!(client.run("DBSIZE"), "0");
    pbf_with(&server, "add users --capacity 5000 --error 0.001", "1\n").is(0, &["1 id in"]);
    let stats = client.map("GUARD.STATS users");
    assert_eq!(stats["capacity"], "5000");
    assert_eq!(stats["error_rate"].parse(), Ok(0.001));
}

#[test]
fn ids_arrive_while_the_input_stays_open() {
    let (server, mut client) = server_with_users();
    let mut running = Running::start(&mut command(&server.url(), "add users"));
    running.write("5000\n");
    wait_until("the id is in", || client.run("PBF.EXISTS users 5000") == "1");
    running.signal("INT");
    running.wait().is(1, &["interrupted", "up to 1 id went into users", "safe to run again"]);
}

#[test]
fn a_full_filter_fails_the_run() {
    let server = Server::start();
    server.client().ok("PBF.RESERVE users 0.001 50 NONSCALING");
    pbf_with(&server, "add users --enforce", ids(1..=60)).is(1, &["filter is full"]);
    assert_eq!(server.client().map("GUARD.STATS users")["state"], "warming");
}

#[cfg(target_os = "linux")]
#[test]
fn memory_is_constant_with_thousands_of_shards() {
    let server = Server::start();
    let add = "add users --shards 4000 --capacity 4000";
    let mut running = Running::start(&mut command(&server.url(), add));
    // 200 MB, which batches of the usual size for each shard would hold in full.
    let lines: String = (0..20_000).map(|id| format!("{id:0>99}\n")).collect();
    (0..100).for_each(|_| running.write(&lines));
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak_kib: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    running.end().is(0, &["4,000 shards", "2,000,000 ids"]);
    assert!(peak_kib < 64 << 10, "{peak_kib} KiB");
}
