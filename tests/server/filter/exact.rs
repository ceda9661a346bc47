//! `EXACT` on a real server. The core's tests have the memory of each pattern of ids.

use super::helpers::{AOF_OF_COMMANDS, Steps, assert_in_step, restart, start};
use testkit::{Client, cmd};

#[test]
fn only_canonical_decimals_are_ids_and_every_other_item_is_taken_too() {
    let (_server, mut client) = start("");
    client.play(
        "PBF.RESERVE f 1e-9 1000 EXACT => OK
         PBF.MADD f 0 7 18446744073709551615 7 => 1 1 1 0
         PBF.INFO f FILTERS => 0
         PBF.TEST f ITEMS 0 7 18446744073709551615 07 +7 7.0 18446744073709551616 8 => 11100000
         PBF.MADD f 08 -1 guest 18446744073709551616 => 1 1 1 1
         PBF.MEXISTS f 08 -1 guest 18446744073709551616 8 1 => 1 1 1 1 0 0
         PBF.CARD f => 7
         PBF.INFO f CAPACITY => 1000
         PBF.RESERVE g 0.01 10 EXACT NONSCALING => ERR an EXACT set grows with its ids...
         PBF.RESERVE g 0.01 10 EXPANSION 0 EXACT => ERR an EXACT set grows with its ids...
         EXISTS g => 0",
    );
    assert_eq!(client.stat("f", "exact"), "1");
}

#[test]
fn the_guard_blocks_every_invented_id_and_a_deletion_clears_a_bit() {
    let (_server, mut client) = start("--cacheguard.max-deleted-items 0");
    client.ok("PBF.RESERVE f 0.25 100000 EXACT");
    client.load("f", 1000..101_000);
    client.ok("PBF.ENFORCE f");
    assert_eq!(client.found("f", 0..1000) + client.found("f", 101_000..150_000), 0);
    assert_eq!(client.delete("f", 0..2000), 1000);
    assert_eq!(
        [1999, 2000, 101_000].map(|id| client.answer("f", id)),
        ["BLOCKED", "MISS", "BLOCKED"]
    );
    client.play("PBF.CARD f => 99000 \n PBF.ADD f 1999 => 1");
    assert_eq!(["deleted", "estimated_fpr"].map(|field| client.stat("f", field)), ["0", "0"]);
}

#[test]
fn the_server_counts_the_memory_that_it_reports() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 0.001 100000000 EXACT");
    assert!(client.usage("f") < 1000, "the capacity costs nothing until ids come");
    let before = client.used_memory();
    for first in (0..2000_u64).step_by(100) {
        client.send(&cmd!(
            "PBF.MADD",
            "f",
            (first..first + 100).map(|page| page << 15).collect::<Vec<_>>()
        ));
    }
    let (used, usage) = (client.used_memory() - before, client.usage("f"));
    assert!(used.abs_diff(usage) < usage / 25 && usage < 2000 * 4300, "{used} and {usage}");
}

#[test]
fn a_rebuild_makes_the_kind_that_it_names_and_keeps_the_shard() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-9 10 NONSCALING SHARD 3 4");
    for (flag, exact) in [("EXACT", "1"), ("", "0")] {
        let build: u64 = client.get(&format!("PBF.BEGIN f {flag}"));
        client.play(&format!(
            "PBF.LOAD f BUILD {build} ITEMS 1 => 1
             PBF.MADD f 3 => ...
             PBF.COMMIT f {build} 1 => OK
             PBF.TEST f ITEMS 1 3 => 11
             PBF.ADD f 2 => ERR item belongs to shard 1..."
        ));
        assert_eq!(client.stat("f", "exact"), exact);
    }
}

/// Dense, scattered and odd items, with deletions of each kind and an exact build.
fn write_every_part(client: &mut Client) -> Vec<String> {
    let scattered = (1..300_u64).map(|id| (id << 40).to_string());
    let odd = (0..300).map(|id| format!("u{id}"));
    let items: Vec<_> = (5..70_000).map(|id| id.to_string()).chain(scattered).chain(odd).collect();
    client.ok("PBF.RESERVE f 1e-9 1000 EXACT");
    client.get::<u64>("PBF.BEGIN f EXACT");
    client.send(&cmd!("PBF.LOAD", "f", "LINES", items.join("\n")));
    client.play(
        "PBF.MADD f 4 gone 999999999999999 => 1 1 1 \n PBF.DEL f 4 gone 999999999999999 => 3",
    );
    items
}

#[track_caller]
fn assert_holds_just(client: &mut Client, key: &str, items: &[String]) {
    let answers = client.send(&cmd!("PBF.TEST", key, "LINES", items.join("\n"))).text();
    assert!(answers == "1".repeat(items.len()), "{key} lost an item");
    client.play(&format!("PBF.TEST {key} ITEMS 3 4 70000 gone 999999999999999 => 00000"));
    assert_eq!(client.get::<usize>(&format!("PBF.CARD {key}")), items.len());
}

#[test]
fn it_travels_whole_by_every_road() {
    let (mut server, mut client) = start(AOF_OF_COMMANDS);
    let replica = server.replica("--maxmemory 1 --cacheguard.max-filter-bytes 1024");
    let items = write_every_part(&mut client);
    let digest = client.digest_of("f");
    let chunks = client.chunks("f");
    client.load_chunks("chunks", &chunks);
    client.play("COPY f copy => 1");
    client.dump_and_restore("copy");
    assert_in_step(&server, &replica);
    assert_in_step(&server, &server.replica(""));
    drop(replica);

    for _ in ["the commands", "the rewritten AOF"] {
        client = restart(&mut server);
        for key in ["f", "chunks", "copy"] {
            assert_holds_just(&mut client, key, &items);
            assert_eq!(client.digest_of(key), digest);
        }
        client.rewrite_aof();
    }
}

#[test]
fn scattered_ids_turn_it_into_a_bloom_filter_on_a_replica_too() {
    let (server, mut client) = start("");
    let replica = server.replica("");
    client.ok("PBF.RESERVE f 1e-9 50000 EXACT");
    let ids: Vec<_> = (1..=30_000_u64).map(|id| (id << 22).to_string()).collect();
    for batch in ids.chunks(5000) {
        client.send(&cmd!("PBF.LOAD", "f", "LINES", batch.join("\n")));
    }
    assert_eq!(client.stat("f", "exact"), "0");
    assert_holds_just(&mut client, "f", &ids);
    assert_in_step(&server, &replica);
}

#[test]
fn at_a_limit_it_refuses_or_if_enforced_overfills_and_a_replica_follows() {
    let (server, mut client) = start("--cacheguard.max-filter-bytes 8192");
    let replica = server.replica("");
    for key in ["plain", "enforced"] {
        client.ok(&format!("PBF.RESERVE {key} 0.01 1000000 EXACT"));
        client.load(key, 0..65_536);
    }
    client.refused("PBF.ADD plain 65536", "max-filter-bytes");
    client.ok("PBF.ENFORCE enforced");
    client.load("enforced", 65_536..70_000);
    client.holds("enforced", 0..70_000);
    assert!(client.stat("enforced", "advice").contains("overfull"));
    assert!(client.usage("enforced") < 12_000);
    assert_in_step(&server, &replica);
}
