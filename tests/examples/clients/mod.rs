//! One scenario for every client library, on real servers of each shape.

mod app;
mod calls;
mod faults;
mod packages;

use app::{each, start_all};
use testkit::driver::Setup;
use testkit::{Client, Cluster, Sentinel, Server, manual};

/// Leaves the drivers, which log in as `default`, only the rights that the manual gives them.
fn restrict(server: &Server) -> Client {
    let mut admin = server.client();
    admin.ok("ACL SETUSER admin on nopass ~* &* +@all");
    admin.ok("AUTH admin any");
    let rules = manual::acl_rules("app");
    admin.ok(&format!("ACL SETUSER default reset {rules} on nopass +replconf"));
    admin
}

#[test]
fn one_node_in_resp2() {
    let mut server = Server::start();
    let mut admin = restrict(&server);
    let apps = &mut start_all(Setup::node(server.port), server.port);
    each(apps, calls::all);
    faults::full_memory(apps, &mut admin);
    admin.ok("CONFIG SET min-replicas-to-write 1");
    faults::refused_writes(apps, "NOREPLICAS");
    admin.ok("CONFIG SET min-replicas-to-write 0");
    faults::fail_a_save(&mut admin, server.dir.path());
    faults::refused_writes(apps, "MISCONF");

    server.kill();
    faults::outage(apps);
    std::fs::remove_dir(server.dir.path().join("dump.rdb")).expect("the folder is empty");
    server.restart();
    each(apps, |app| app.read_eventually(&[53, 54], "back"));
}

#[test]
fn hits_come_from_a_replica() {
    let primary = Server::start();
    let mut replica = primary.replica("");
    let setup = Setup { shards: 4, replica_port: replica.port, ..Setup::node(primary.port) };
    let apps = &mut start_all(setup, primary.port);
    each(apps, |app| {
        let call = app.expect("get_many 1000 1 2 3 4 5", "load 1 2 3 4 5");
        app.answer(call, "rows 1=a 2= 3=c 4=d", "found 1=a 2= 3=c 4=d");
    });
    replica.catch_up_with(&primary);
    each(apps, |app| {
        app.expect("get 1000 1", "found 1=a");
        app.expect("get 1000 5", "found"); // A placeholder is nil there, and the primary decides.
        let call = app.expect("get_many 1000 1 2 3 4 5 6 999", "load 6");
        app.answer(call, "rows 6=f", "found 1=a 2= 3=c 4=d 6=f");
    });
    assert_eq!(primary.client().info::<u32>("cacheguard", "cacheguard_hit"), 0);

    replica.kill();
    each(apps, |app| _ = app.expect("get 1000 1", "found 1=a"));
}

#[test]
fn sentinel_through_a_failover() {
    let mut sentinel = Sentinel::start();
    let setup = Setup { topology: "sentinel", protocol: 3, ..Setup::node(sentinel.sentinel.port) };
    let apps = &mut start_all(setup, sentinel.nodes[0].port);
    each(apps, calls::all);
    faults::before_failover(apps, "first");
    sentinel.kill_primary();
    faults::after_failover(apps, "first", "second");
}

#[test]
fn cluster_through_a_slot_move_and_failovers() {
    let mut cluster = Cluster::start();
    let port = cluster.nodes[0].port;
    let admins: Vec<Client> = cluster.nodes.iter().map(restrict).collect();
    let setup = Setup { topology: "cluster", protocol: 3, shards: 8, ..Setup::node(port) };
    let apps = &mut start_all(setup, port);
    each(apps, calls::all);
    for mut admin in admins {
        admin.ok("ACL SETUSER default ~* &* +@all"); // for the moves and the failovers
    }
    faults::slot_move(apps, &cluster);

    faults::before_failover(apps, "first");
    cluster.fail_over("{a}");
    faults::after_failover(apps, "first", "second");

    let doomed = cluster.owner("{c}");
    cluster.nodes[Cluster::partner(doomed)].catch_up_with(&cluster.nodes[doomed]);
    cluster.kill_primary("{c}");
    faults::after_failover(apps, "second", "third");
}

#[test]
fn the_module_and_rust_agree_with_the_vectors() {
    let server = Server::start();
    let mut redis = server.client();
    for [item, shards, shard] in calls::vectors(calls::SHARD_VECTORS) {
        redis.ok("FLUSHALL");
        redis.ok(&format!("PBF.RESERVE f 0.01 10 SHARD {shard} {shards}"));
        assert_eq!(redis.run(&format!("PBF.ADD f {item}")), "1");
    }
    for [text, lower] in calls::vectors(calls::LOWER_VECTORS) {
        assert_eq!(text.to_lowercase(), lower);
    }
}
