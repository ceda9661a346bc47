//! `pbf stats`.

use crate::pbf::{Running, command, ids, pbf, pbf_with, server_with_users, shard_key};
use crate::traffic::read;
use serde_json::{Value, json};
use testkit::{Server, wait_until};

fn json(server: &Server) -> Value {
    serde_json::from_str(&pbf(server, "stats users --json").is(0, &[]).stdout).expect("JSON")
}

#[test]
fn the_table_and_the_json_show_every_figure_of_the_module() {
    let (server, mut client) = server_with_users();
    for id in [1, 1, 5000, 5001] {
        read(&mut client.0, "users", id);
    }
    let table = pbf(&server, "stats users").is(0, &["users: enforcing"]).stdout;
    assert!(table.lines().count() < 24 && table.lines().all(|line| line.len() <= 80), "{table}");
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    for figure in
        ["items 1,000", "hit 1", "blocked 2", "block_rate 50.0%", "penetration_rate 25.0%"]
    {
        assert!(words.contains(figure), "{figure} in {table}");
    }

    let json = json(&server);
    for (name, value) in client.map("GUARD.STATS users") {
        match value.parse::<f64>() {
            _ if name == "shard" || name == "build" => {}
            Ok(number) => {
                let shown = json[&name].as_f64().unwrap_or_else(|| panic!("{name} is shown"));
                assert!((shown - number).abs() <= number * 1e-12, "{name}: {shown}, not {number}");
            }
            Err(_) if value == "nil" => assert!(json[&name].is_null(), "{name}"),
            Err(_) => assert_eq!(json[&name], value, "{name}"),
        }
    }
}

#[test]
fn shards_are_summed_and_the_worst_gives_the_advice() {
    let server = Server::start();
    let mut client = server.client();
    let add = "add users --shards 4 --capacity 1000 --error 1e-9 --enforce";
    pbf_with(&server, add, ids(1..=1000)).is(0, &[]);
    for id in [1, 2, 3, 5000, 5001, 5002, 5003, 5004] {
        read(&mut client.0, &shard_key(id, 4), id);
    }
    let all = json(&server);
    assert_eq!([&all["shards"], &all["items"], &all["miss"], &all["blocked"]], [4, 1000, 3, 5]);
    assert!((all["block_rate"].as_f64().unwrap() - 0.625).abs() < 1e-9);

    client.ok("PBF.ENFORCE {users:1} OFF");
    client.run("DEL {users:2}");
    pbf(&server, "stats users").is(0, &["2 enforcing, 1 warming, 1 missing", "advice: shard 2: "]);
    let some = json(&server);
    assert_eq!(some["state"], "missing");
    assert_eq!(some["states"], json!({"enforcing": 2, "warming": 1, "missing": 1}));
}

#[test]
fn a_mistyped_name_fails() {
    let (server, _) = server_with_users();
    pbf(&server, "stats usres").is(1, &["usres: missing", "advice: "]);
}

#[test]
fn watch_follows_the_figures_through_an_outage() {
    let (mut server, mut client) = server_with_users();
    let watch = "stats users --watch --interval 0.05";
    let table = Running::start(&mut command(&server.url(), watch));
    let lines = Running::start(&mut command(&server.url(), &format!("{watch} --json")));
    client.run("GUARD.GET users 5000 user:5000");
    wait_until("both show the read", || {
        table.stdout().contains("/s") && lines.stdout().contains("\"blocked\":1")
    });
    server.kill();
    wait_until("the outage shows", || table.stderr().contains("redis.sock"));
    server.restart();
    wait_until("the watch goes on", || table.stdout().contains("users: missing"));
    for running in [table, lines] {
        running.signal("INT");
        assert!(!running.wait().is(0, &[]).says("\x1b"));
    }
}
