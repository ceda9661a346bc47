//! Data that arrives from a file or another node.

use testkit::guard::*;
use testkit::{Cluster, Server, cmd, wait_until};

const HOLD_MS: i64 = 1500;

/// A server whose own start is too long ago to hold anything.
fn settled(server: Server) -> Server {
    Guard::on(&server).let_pass(HOLD_MS);
    server
}

/// A row that is loaded in the same breath as the event must not be cached for longer than a hold.
#[track_caller]
fn assert_held_after(guard: &mut Guard, event: &[redis::Cmd]) {
    let load = "local token = redis.call('GUARD.GET', KEYS[1], 1, KEYS[2])[2]
        redis.call('GUARD.SET', KEYS[1], 1, KEYS[2], token, 'old row')";
    let mut steps = redis::pipe();
    event.iter().for_each(|command| _ = steps.add_command(command.clone()));
    steps.add_command(cmd!("EVAL", load, 2, "f", "k:1")).exec(&mut guard.0.0).unwrap();
    assert_within(guard.ttl_ms(1), 1..=HOLD_MS);
}

fn held(server: &Server) -> Guard {
    let mut guard = Guard::enforcing(server, &format!("hold-ms {HOLD_MS}"));
    guard.add(1);
    guard
}

#[test]
fn a_hold_outlasts_a_restart() {
    let mut server = Server::start();
    let mut guard = Guard::enforcing(&server, "hold-ms 60000");
    guard.add(1);
    guard.ok("SAVE");
    server.restart();
    let mut guard = Guard::on(&server);
    guard.cache(1, "old");
    assert_within(guard.ttl_ms(1), 1..=60_000);
}

#[test]
fn a_hold_outlasts_a_failover_to_a_replica_that_synced_later() {
    let server = Server::start();
    held(&server);
    let replica = settled(server.replica(""));
    assert_held_after(&mut Guard::on(&replica), &[cmd!("REPLICAOF", "NO", "ONE")]);
}

#[test]
fn a_hold_outlasts_a_move_of_its_filter_and_then_ends() {
    let (from, to) = (Server::start(), settled(Server::start()));
    let payload: Vec<u8> = held(&from).get("DUMP f");
    let mut guard = Guard::on(&to);
    assert_held_after(&mut guard, &[cmd!("RESTORE", "f", 0, payload)]);
    guard.let_pass(HOLD_MS);
    guard.cache(2, "row");
    assert_within(guard.ttl_ms(2), 2_800_000..=4_400_000);
}

/// A move key by key is a client's RESTORE, whose refusal leaves the filter where it was.
#[test]
fn a_filter_that_is_over_the_limits_of_its_new_node_is_not_lost_in_a_slot_move() {
    let cluster = Cluster::start();
    let from = cluster.owner("{a}");
    let nodes = [from, (from + 1) % 3].map(|node| &cluster.nodes[node]);
    let other = (0..).map(|n| format!("{{{n}}}")).find(|key| cluster.owner(key) == (from + 1) % 3);
    let [mut source, mut target] = nodes.map(Server::client);
    for (node, name) in [(&mut source, "{a}"), (&mut target, &other.unwrap())] {
        node.ok("CONFIG SET maxmemory 100mb maxmemory-policy volatile-lru");
        node.ok(&format!("PBF.RESERVE {name} 0.001 15000000"));
        node.ok(&format!("GUARD.CONFIG {name} null-ttl 7"));
        node.run(&format!("PBF.ADD {name} 42"));
    }
    let home = if cluster.moves_atomically() {
        cluster.move_slot_atomically_if_possible("{a}");
        wait_until("the new node lists it", || target.run("GUARD.LIST").contains("{a}"));
        &mut target
    } else {
        cluster.begin_move("{a}");
        let migrate = cmd!("MIGRATE", "127.0.0.1", nodes[1].port, "{a}", 0, 60_000);
        assert_has(&source.send(&migrate).text(), "ERR");
        &mut source
    };
    assert_eq!(home.run("PBF.EXISTS {a} 42"), "1");
    assert_eq!(home.map("GUARD.CONFIG {a}")["null-ttl"], "7");
}
