//! `pbf stats` with no filter, and `pbf check`.

use crate::pbf::{Running, command, ids, pbf, pbf_with, server_with_users};
use serde_json::Value;
use testkit::{Cluster, Server};

#[test]
fn stats_lists_every_filter_with_its_shards_folded() {
    let (server, mut client) = server_with_users();
    pbf_with(&server, "add orders --shards 4 --capacity 99 --error 1e-9 --enforce", ids(1..=99))
        .is(0, &[]);
    client.run("DEL {orders:0} {orders:1}");
    client.run("PBF.ADD {orders:0} 4");
    client.ok("PBF.RESERVE {alone:3} 0.01 100");
    client.run("GUARD.GET {alone:3} 1 {alone:3}:1");
    client.ok("SET text no-filter");

    let table = pbf(&server, "stats").is(0, &["orders: shard 1: No filter has this name"]).stdout;
    let rows: Vec<String> =
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let starts = [
        "filter state follower items bytes",
        "orders (4 shards) 2 enforcing, 1 warming, 1 missing none",
        "users enforcing none 1,000",
        "{alone:3} warming none 0",
    ];
    assert!(rows.iter().zip(starts).all(|(row, start)| row.starts_with(start)), "{table}");
    assert_eq!(rows[4], "", "{table}");

    let json = pbf(&server, "stats --json").is(0, &[]).stdout;
    let name = |line| serde_json::from_str::<Value>(line).unwrap()["filter"].clone();
    assert_eq!(json.lines().map(name).collect::<Vec<_>>(), ["orders", "users", "{alone:3}"]);
}

#[test]
fn check_is_silent_unless_something_is_wrong() {
    pbf(&Server::start(), "check").is(1, &["there is no filter"]);
    let (mut server, mut client) = server_with_users();
    for words in ["check", "check users"] {
        let ended = pbf(&server, words).is(0, &[]);
        assert_eq!(ended.stdout + &ended.stderr, "");
    }
    assert!(!pbf(&server, "check users usres").is(1, &["usres: missing"]).says("users"));

    client.ok("GUARD.CONFIG users audit-rate 1000000");
    let (_, token): (String, String) = testkit::poll("an absent id is audited", || {
        testkit::client::words("GUARD.GET users 5000 user:5000").query(&mut client.0).ok()
    });
    client.run(&format!("GUARD.SET users 5000 user:5000 {token} row"));
    pbf(&server, "check").is(1, &["users: ", "pbf rebuild"]);
    client.ok("DEBUG RELOAD");
    pbf(&server, "check").is(1, &["users: suspect; "]);
    server.kill();
    pbf(&server, "check").is(1, &["cannot connect"]);
}

#[test]
fn both_see_every_node_of_a_cluster() {
    let cluster = Cluster::start();
    let run = |words: &str| {
        let mut running = Running::start(&mut command(&cluster.url(4), words));
        running.write(ids(1..=500));
        running.end()
    };
    run("add users --shards 12 --capacity 500 --error 1e-9 --enforce").is(0, &[]);
    for name in ["a", "b", "c"] {
        run(&format!("add {name} --capacity 500 --enforce")).is(0, &[]);
    }
    assert_eq!(run("stats").is(0, &["users (12 shards)"]).stdout.lines().count(), 5);
    run("check").is(0, &[]);
    cluster.fail_over("b");
    run("check").is(1, &["b: suspect", "users (12 shards): "]);
}
