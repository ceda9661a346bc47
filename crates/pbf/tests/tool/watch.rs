//! `pbf rebuild --watch`.

use crate::pbf::{Running, command, held, ids, server_with_users};
use testkit::{Client, Postgres, Sentinel, Server, poll, wait_until};

fn wait_for_rebuilds(watch: &Running, count: usize) {
    wait_until("it has rebuilt", || watch.stdout().lines().count() >= count);
}

/// The watch asks for the settings at each look.
fn wait_for_a_look(client: &mut Client) {
    let mut looks = || {
        let stats = client.run("INFO commandstats").to_lowercase();
        let calls =
            stats.split_once("guard.config:calls=").and_then(|(_, rest)| rest.split_once(','));
        calls.map_or(0, |(calls, _)| calls.parse::<u64>().unwrap())
    };
    let before = looks();
    wait_until("the watch has looked", || looks() >= before + 3);
}

#[test]
fn a_lost_filter_comes_back_as_it_was() {
    let mut server = Server::start();
    let mut first = Running::start(&mut command(
        &server.url(),
        "add users --shards 2 --capacity 1000 --error 1e-9 --exact --enforce",
    ));
    first.write(ids(1..=1000));
    first.end().is(0, &[]);
    let mut client = server.client();
    (0..2).for_each(|shard| {
        client.ok(&format!("GUARD.CONFIG {{users:{shard}}} null-ttl 7 item-format int"))
    });
    let watch =
        Running::start(&mut command(&server.url(), "rebuild users --watch --grace 0 -- seq 1000"));
    wait_for_a_look(&mut client);
    assert_eq!(watch.stdout() + &watch.stderr(), "");

    server.restart();
    wait_for_rebuilds(&watch, 1);
    let mut client = server.client();
    wait_until("the settings are back", || client.map("GUARD.CONFIG {users:1}")["null-ttl"] == "7");
    let stats = client.map("GUARD.STATS {users:1}");
    assert_eq!([&stats["state"], &stats["shard"], &stats["exact"]], ["enforcing", "1/2", "1"]);
    assert_eq!(stats["error_rate"].parse(), Ok(1e-9));
    assert_eq!(client.map("GUARD.CONFIG {users:0}")["item-format"], "int");
    watch.signal("TERM");
    watch.wait().is(0, &["rebuilding users (2 shards), which is missing"]);
}

#[test]
fn a_filter_that_is_caught_out_is_rebuilt_and_one_that_is_turned_off_is_not() {
    let (server, mut client) = server_with_users();
    let watch =
        Running::start(&mut command(&server.url(), "rebuild users --watch --grace 0 -- seq 1002"));
    client.ok("GUARD.CONFIG users audit-rate 1000000");
    let (_, token): (String, String) = poll("an absent id is audited", || {
        testkit::client::words("GUARD.GET users 1001 user:1001").query(&mut client.0).ok()
    });
    client.run(&format!("GUARD.SET users 1001 user:1001 {token} row"));
    wait_for_rebuilds(&watch, 1);
    assert_eq!(held(&mut client, "users", 1..=2000), 1002);

    client.ok("PBF.ENFORCE users OFF");
    let mut monitor = server.client();
    monitor.ok("MONITOR");
    for _ in 0..4 {
        let command = testkit::Reply(monitor.0.recv_response().unwrap()).text();
        assert!(!command.contains("PBF."), "{command}");
    }
}

#[test]
fn a_command_that_fails_is_tried_again_after_longer_and_longer_waits() {
    let (server, mut client) = server_with_users();
    client.ok("DEBUG RELOAD");
    let mut tool = command(&server.url(), "rebuild users --watch --grace 0 -- cat ids");
    let watch = Running::start(tool.current_dir(&server.dir));
    wait_until("it has failed twice", || watch.stderr().contains("trying users again in 2 s"));
    assert!(watch.stderr().contains("trying users again in 1 s"));
    std::fs::write(server.dir.path().join("ids"), ids(1..=1000)).unwrap();
    wait_until("it enforces", || client.map("GUARD.STATS users")["state"] == "enforcing");
}

#[test]
fn the_sample_config_is_built_and_then_healed_after_a_failover() {
    let (database, mut group) = (Postgres::start(), Sentinel::start());
    database
        .run("CREATE TABLE users AS SELECT id, 'U' || id AS email FROM generate_series(1, 500) id");
    database.run("ALTER TABLE users ADD PRIMARY KEY (id)");
    let sample = std::fs::read_to_string(testkit::root().join("packaging/follow.toml")).unwrap();
    let config = database.dir.path().join("follow.toml");
    std::fs::write(
        &config,
        sample.replace("postgres://cacheguard@localhost/shop", &database.url()),
    )
    .unwrap();

    let watch = Running::start(command(&group.url(), "rebuild --watch --config").arg(&config));
    wait_for_rebuilds(&watch, 2);
    group.nodes[1].catch_up_with(&group.nodes[0]);
    database.run("INSERT INTO users VALUES (501, 'Ann')");
    group.kill_primary();
    wait_for_rebuilds(&watch, 4);
    Running::start(&mut command(&group.url(), "check")).end().is(0, &[]);
    assert_eq!(group.nodes[1].client().run("PBF.MEXISTS users-by-email u1 ann"), "1 1");
}
