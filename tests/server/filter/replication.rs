//! A replica holds exactly its primary's data, whatever its own configs say.

use super::helpers::{AOF, Steps, assert_in_step, restart, start};
use super::sample::{self, OTHER_CONFIGS};
use testkit::Client;

#[test]
fn everything_reaches_a_replica_and_its_replica_by_the_stream() {
    let (primary, mut client) = start("");
    let replica = primary.replica(OTHER_CONFIGS);
    let chained = replica.replica("");
    sample::write(&mut client);
    assert_in_step(&primary, &replica);
    assert_in_step(&replica, &chained);
    sample::check(&mut replica.client());

    let mut promoted = chained.client();
    promoted.ok("REPLICAOF NO ONE");
    sample::check_guard(&mut promoted);
}

#[test]
fn everything_reaches_a_replica_by_each_kind_of_full_sync() {
    let (primary, mut client) = start("");
    sample::write(&mut client);
    for (diskless, load) in [("no", "disabled"), ("yes", "on-empty-db"), ("yes", "swapdb")] {
        client.ok(&format!("CONFIG SET repl-diskless-sync {diskless}"));
        let replica = primary.replica(&format!("--repl-diskless-load {load} {OTHER_CONFIGS}"));
        assert_in_step(&primary, &replica);
        sample::check(&mut replica.client());
    }
}

#[test]
fn a_replica_refuses_writes_from_clients() {
    let (primary, mut client) = start("");
    let replica = primary.replica("");
    client.enforcing("f", 0..10);
    replica.catch_up_with(&primary);
    for line in ["PBF.ADD f 11", "PBF.DEL f 1", "PBF.ENFORCE f OFF", "PBF.BEGIN f"] {
        replica.client().refused(line, "READONLY");
    }
}

#[test]
fn writes_inside_transactions_and_scripts_replicate() {
    let (primary, mut client) = start("");
    let replica = primary.replica("");
    client.play(
        "MULTI => OK
         PBF.INSERT f ERROR 1e-9 CAPACITY 1 ITEMS 1 2 3 => QUEUED
         SELECT 2 => QUEUED
         PBF.ADD f 4 => QUEUED
         EXEC => 1 1 1 OK 1
         EVAL return{redis.call('PBF.ADD',KEYS[1],5),redis.call('PBF.DEL',KEYS[1],5)} 1 g => 1 1",
    );
    assert_in_step(&primary, &replica);
}

#[test]
fn an_add_that_changes_nothing_is_not_replicated() {
    let (primary, mut client) = start("--repl-ping-replica-period 3600");
    let _replica = primary.replica("");
    client.enforcing("f", 0..10);
    let offset: u64 = client.info("replication", "master_repl_offset");
    client.play("PBF.MADD f 1 2 => 0 0 \n PBF.DEL f 99 => 0 \n PBF.LOAD f ITEMS 1 => 1");
    assert_eq!(client.info::<u64>("replication", "master_repl_offset"), offset);
}

/// One write at random. Filters are tiny and limits tight, so that many writes grow a filter, are
/// refused halfway or overfill one.
fn random_write(client: &mut Client, rng: &mut fastrand::Rng) -> String {
    let (key, other) = (rng.char('a'..='d'), rng.char('a'..='d'));
    let build = client.stat(&key.to_string(), "build");
    let (id, capacity, expansion) = (rng.u32(..3000), rng.u32(1..40), rng.u32(..4));
    let ids: String = (0..rng.u32(1..80)).map(|_| format!(" {}", rng.u32(..3000))).collect();
    match rng.u32(..24) {
        0 => format!("PBF.RESERVE {key} 0.1 {capacity} EXPANSION {expansion}"),
        1 => format!("PBF.INSERT {key} CAPACITY {capacity} EXPANSION {expansion} ITEMS {ids}"),
        2..=5 => format!("PBF.MADD {key} {ids}"),
        6 | 7 => format!("PBF.LOAD {key} ITEMS {ids}"),
        8 | 9 => format!("PBF.LOAD {key} BUILD {build} ITEMS {ids}"),
        10 | 11 => format!("PBF.DEL {key} {ids}"),
        12 => format!("PBF.BEGIN {key} CAPACITY {capacity}"),
        13 => format!("PBF.COMMIT {key} {build} 0"),
        14 => format!("PBF.ABORT {key} {build}"),
        15 => format!("PBF.ENFORCE {key} {}", ["", "FORCE", "OFF"][rng.usize(..3)]),
        16 => format!("GUARD.ADD {key} {id} k{id}"),
        17 => format!("GUARD.SET {key} {id} k{id} void row"),
        18 => format!("GUARD.GET {key} {id} k{id}"),
        19 => format!("GUARD.CONFIG {key} null-ttl {}", 600 + id),
        20 => format!("COPY {key} {other} REPLACE"),
        21 => format!("UNLINK {key}"),
        22 => format!("CONFIG SET cacheguard.max-filter-bytes {}", 1024 << rng.u32(..3)),
        _ => format!("CONFIG SET maxmemory {}", u8::from(rng.u32(..5) == 0)),
    }
}

#[test]
fn random_writes_under_tight_limits_leave_a_replica_and_the_aof_equal() {
    let (mut primary, mut client) =
        start(&format!("{AOF} --cacheguard.max-deleted-items 30 --cacheguard.null-ttl 600"));
    let replica = primary.replica(OTHER_CONFIGS);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        for _ in 0..20 {
            let line = random_write(&mut client, &mut rng);
            let reply = client.run(&line);
            assert!(!reply.contains("internal") && !reply.contains("syntax"), "{line}: {reply}");
        }
        assert_in_step(&primary, &replica);
    }
    let digest = client.digest();
    assert_eq!(restart(&mut primary).digest(), digest);
}
