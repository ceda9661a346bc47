//! The size that a rebuild chooses, and the memory that it may use.

use super::helpers::start;
use testkit::Client;

fn rebuilt_capacity(client: &mut Client) -> String {
    let id: u64 = client.get("PBF.BEGIN f");
    client.ok(&format!("PBF.COMMIT f {id} 0"));
    client.run("PBF.INFO f CAPACITY")
}

fn overfill(client: &mut Client, ids: std::ops::Range<u32>) {
    let mut adds = redis::pipe();
    ids.for_each(|id| _ = adds.cmd("GUARD.ADD").arg("f").arg(id).arg("k"));
    adds.exec(&mut client.0).unwrap();
}

#[test]
fn a_filter_that_cannot_grow_does_not_shrink() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-9 100000 NONSCALING");
    overfill(&mut client, 0..1000);
    assert_eq!(rebuilt_capacity(&mut client), "100000");
}

#[test]
fn a_filter_too_full_to_count_needs_a_capacity() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-9 1000 NONSCALING");
    overfill(&mut client, 0..1100);
    assert_eq!(rebuilt_capacity(&mut client), "2200");
    overfill(&mut client, 0..50_000);
    assert!(client.run("PBF.BEGIN f").starts_with("ERR CAPACITY is needed"));
}

#[test]
fn a_layer_that_was_overfilled_stays_overfull_after_growth() {
    let (_server, mut client) = start("--cacheguard.max-filter-bytes 2500");
    client.ok("PBF.RESERVE f 0.001 1000");
    client.ok("PBF.ENFORCE f");
    overfill(&mut client, 0..2500);
    client.ok("CONFIG SET cacheguard.max-filter-bytes 1mb");
    overfill(&mut client, 2500..2600);
    let stats = client.map("GUARD.STATS f");
    assert_eq!(stats["layers"], "2");
    assert!(stats["advice"].contains("overfull"), "{}", stats["advice"]);
}

#[test]
fn a_build_may_use_the_memory_of_the_one_that_it_replaces() {
    for limit in ["80mb --maxmemory-policy volatile-lru", "45mb"] {
        let (_server, mut client) = start(&format!("--maxmemory {limit}"));
        client.ok("PBF.RESERVE f 0.001 10000000");
        let first: u64 = client.get("PBF.BEGIN f");
        assert_ne!(client.get::<u64>("PBF.BEGIN f"), first);
        assert!(client.run("PBF.BEGIN f CAPACITY 20000000").starts_with("OOM"));
    }
}

#[test]
fn memory_that_is_being_freed_counts_once() {
    let (_server, mut client) = start("--maxmemory 45mb");
    for _ in 0..4000 {
        client.ok("PBF.RESERVE f 0.001 20000000");
        client.run("DEL f");
        for _ in 0..5 {
            let reply = client.run("PBF.RESERVE f 0.001 26000000");
            assert!(reply.starts_with("OOM"), "{reply}");
        }
        client.ok("PBF.RESERVE f 0.001 20000000");
        client.run("DEL f");
    }
}
