//! Sharded filters on three primaries with replicas. No acknowledged add is ever `BLOCKED`.

use crate::pbf::{Running, command, ids, rebuild, shard_key};
use crate::traffic::{Traffic, assert_passes, read};
use redis::cluster::ClusterConnection;
use serde_json::Value;
use std::ops::RangeInclusive;
use testkit::Cluster;
use testkit::cluster::PRIMARIES;
use testkit::cmd;

const SHARDS: u32 = 12;
const ROWS: u64 = 3000;
const INVENTED: u64 = 1_000_000_000;

fn filter(id: u64) -> String {
    shard_key(id, SHARDS)
}

fn keys() -> impl Iterator<Item = String> {
    (0..SHARDS).map(|shard| format!("{{users:{shard}}}"))
}

/// A cluster whose shards of `users` enforce the ids up to [`ROWS`].
fn start() -> (Cluster, ClusterConnection) {
    let cluster = Cluster::start();
    let options = format!("users --shards {SHARDS} --capacity {ROWS} --error 1e-9");
    let mut running = rebuild(&cluster.url(0), &options);
    running.write(ids(1..=ROWS));
    running.end().is(0, &["users (12 shards)", "wholly new; enforcing"]);
    let client = cluster.client();
    (cluster, client)
}

fn stats(cluster: &Cluster, node: usize) -> Value {
    let ended = Running::start(&mut command(&cluster.url(node), "stats users --json")).end();
    serde_json::from_str(&ended.is(0, &[]).stdout).expect("JSON")
}

fn state(cluster: &Cluster, key: &str) -> String {
    cluster.nodes[cluster.owner(key)].client().map(&format!("GUARD.STATS {key}"))["state"].clone()
}

fn assert_all_pass(client: &mut ClusterConnection, range: RangeInclusive<u64>) {
    range.for_each(|id| assert_passes(client, &filter(id), id));
}

/// A rebuild under the traffic, which leaves every shard enforcing.
fn heal(cluster: &Cluster, traffic: &Traffic) {
    let mut running = rebuild(&cluster.url(0), "users");
    running.start_loading(1..=ROWS, &cluster.nodes[cluster.owner(&filter(1))]);
    traffic.go_on();
    running.write(ids(ROWS + 1..=traffic.last()));
    traffic.go_on();
    running.end().is(0, &["wholly new; enforcing"]);
}

#[test]
fn guarded_reads_a_misrouted_item_and_a_rebuild_under_traffic() {
    let (cluster, mut client) = start();
    for node in 0..PRIMARIES {
        let (primary, replica) = (&cluster.nodes[node], &cluster.nodes[Cluster::partner(node)]);
        assert_ne!(primary.client().run("DBSIZE"), "0");
        replica.catch_up_with(primary);
        assert_eq!(replica.client().run("DEBUG DIGEST"), primary.client().run("DEBUG DIGEST"));
    }
    for id in 1..=100 {
        assert_eq!(read(&mut client, &filter(id), id), "MISS");
        assert_eq!(read(&mut client, &filter(id), id), "HIT");
        assert_eq!(read(&mut client, &filter(INVENTED + id), INVENTED + id), "BLOCKED");
    }
    // Any node will do as the address, a replica too.
    let stats = stats(&cluster, PRIMARIES);
    assert_eq!([&stats["items"], &stats["hit"], &stats["blocked"]], [ROWS, 100, 100]);

    let wrong = keys().find(|key| *key != filter(1)).unwrap();
    for misrouted in [cmd!("GUARD.GET", wrong, 1, format!("{wrong}:1")), cmd!("PBF.ADD", wrong, 1)]
    {
        let error = misrouted.exec(&mut client).unwrap_err().to_string();
        assert!(error.contains("belongs to shard"), "{error}");
    }
    let untagged = format!("GUARD.GET {} 1 user:1", filter(1));
    let reply = cluster.nodes[cluster.owner(&filter(1))].client().run(&untagged);
    assert!(reply.starts_with("CROSSSLOT"), "{reply}");

    let traffic = Traffic::start(cluster.client(), ROWS + 1, filter, drop);
    heal(&cluster, &traffic);
    assert_all_pass(&mut client, 1..=traffic.stop());
}

#[test]
fn slots_move_under_traffic() {
    let (cluster, mut client) = start();
    let traffic = Traffic::start(cluster.client(), ROWS + 1, filter, drop);
    traffic.go_on();

    cluster.begin_move("{users:0}").finish();
    traffic.go_on();
    let atomic = cluster.move_slot_atomically_if_possible("{users:1}");
    let server = cluster.nodes[0].client().run("INFO server");
    let has_it = ["redis_version:8.8", "valkey_version:9"].iter().any(|name| server.contains(name));
    assert!(atomic || !has_it, "{server}");
    traffic.go_on();

    // A moved filter is restored on its new primary, and so in doubt, but it lacks nothing.
    assert_eq!(["{users:0}", "{users:1}"].map(|key| state(&cluster, key)), ["suspect"; 2]);
    for id in 1..=traffic.last() {
        assert!(cmd!("PBF.EXISTS", filter(id), id).query::<bool>(&mut client).unwrap(), "{id}");
    }
    heal(&cluster, &traffic);
    assert_all_pass(&mut client, 1..=traffic.stop());
}

#[test]
fn a_rebuild_follows_a_moving_slot() {
    let (cluster, mut client) = start();
    let source = &cluster.nodes[cluster.owner("{users:5}")];

    // Begun, loaded and committed by way of ASK.
    let moving = cluster.begin_move("{users:5}");
    moving.move_keys();
    let mut running = rebuild(&cluster.url(0), "users");
    running.write(ids(1..=2 * ROWS));
    running.end().is(0, &["wholly new; enforcing"]);
    assert!(source.client().run("INFO errorstats").contains("errorstat_ASK"));
    moving.finish();

    // A build that moves is in doubt, so its shard stays old.
    let mut running = rebuild(&cluster.url(0), "users");
    running.start_loading(1..=ROWS, &cluster.nodes[cluster.owner("{users:7}")]);
    cluster.move_slot_atomically_if_possible("{users:7}");
    running.write(ids(ROWS + 1..=100_000));
    running.end().is(3, &["in doubt", "wholly new: 0-6, 8-11\n", "wholly old: 7\n"]);
    assert_eq!(stats(&cluster, 0)["builds"], 0);
    assert_all_pass(&mut client, 1..=2 * ROWS);
}

#[test]
fn a_failover_during_a_rebuild_under_traffic() {
    let (cluster, mut client) = start();
    let traffic = Traffic::start(cluster.client(), ROWS + 1, filter, drop);
    let primary = cluster.owner("{users:0}");
    let hit: Vec<String> = keys().filter(|key| cluster.owner(key) == primary).collect();

    let mut running = rebuild(&cluster.url(primary), "users");
    running.start_loading(1..=ROWS, &cluster.nodes[primary]);
    cluster.fail_over("{users:0}");
    traffic.go_on();
    running.write(ids(ROWS + 1..=traffic.last()) + &ids(INVENTED..=INVENTED + 1000));
    running.end().is(3, &["in doubt", "wholly new: ", "wholly old: 0"]);

    for id in INVENTED..=INVENTED + 1000 {
        let new: bool = cmd!("PBF.EXISTS", filter(id), id).query(&mut client).unwrap();
        assert_eq!(new, !hit.contains(&filter(id)), "{id}");
    }
    assert_eq!(stats(&cluster, primary)["states"]["suspect"], hit.len());
    heal(&cluster, &traffic);
    assert_all_pass(&mut client, 1..=traffic.stop());
}

#[test]
fn a_primary_dies_with_adds_that_its_replica_lacks() {
    let (mut cluster, mut client) = start();
    let primary = cluster.owner(&filter(1));
    let replica = &cluster.nodes[Cluster::partner(primary)];
    replica.catch_up_with(&cluster.nodes[primary]);
    let mut running = rebuild(&cluster.url(primary), "users");
    // Few ids, so that no batch is still on its way when the primary dies.
    running.start_loading(1..=20, &cluster.nodes[primary]);

    // The replica cannot log in again, so it misses these adds.
    replica.client().ok("CONFIG SET masterauth wrong");
    cluster.nodes[primary].client().run("CLIENT KILL TYPE replica");
    let late = (ROWS + 1..).filter(|&id| filter(id) == filter(1)).take(20).collect::<Vec<_>>();
    cmd!("PBF.MADD", filter(1), late).exec(&mut client).unwrap();
    cluster.kill_primary(&filter(1));

    // The tool finds the new primary through the other nodes, although its own address is dead.
    running.write(ids(1..=ROWS));
    running.end().is(3, &["in doubt", "wholly new: ", "wholly old: "]);

    let mut client = cluster.client();
    for &id in &late {
        assert!(!cmd!("PBF.EXISTS", filter(id), id).query::<bool>(&mut client).unwrap());
        assert_passes(&mut client, &filter(id), id);
    }
    assert_all_pass(&mut client, 1..=ROWS);
}
