//! Bulk loads, and replacing a filter under traffic: `LOAD`, `BEGIN`, `COMMIT`, `ABORT`, `SHARD`.

use super::helpers::{Steps, assert_in_step, start};
use std::sync::atomic::{AtomicU64, Ordering};
use testkit::cmd;
use testkit::{Client, wait_until};

fn begin(client: &mut Client, arguments: &str) -> u64 {
    client.get(&format!("PBF.BEGIN {arguments}"))
}

#[test]
fn load_splits_lines_at_lf_or_crlf_and_counts_what_it_received() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-9 100");
    let blob = b"a\nb\r\n\n\r\nc d\n e\nx\ry\n\0\xff\na\nlast";
    assert_eq!(client.send(&cmd!("PBF.LOAD", "f", "lines", blob)).text(), "8");
    assert_eq!(client.send(&cmd!("PBF.LOAD", "f", "LINES", "")).text(), "0");
    let members = cmd!("PBF.MEXISTS", "f", "a", "b", "c d", " e", "x\ry", b"\0\xff", "last");
    assert_eq!(client.send(&members).text(), "1 1 1 1 1 1 1");
    assert_eq!(client.send(&cmd!("PBF.MEXISTS", "f", "", "b\r", "c", "e")).text(), "0 0 0 0");
    client.play("PBF.CARD f => 7");

    assert_eq!(client.send(&cmd!("PBF.LOAD", "f", "ITEMS", "", "p\nq", "a")).text(), "3");
    assert_eq!(client.send(&cmd!("PBF.MEXISTS", "f", "", "p\nq", "p")).text(), "1 1 0");
}

#[test]
fn load_takes_a_blob_of_16_mib_and_no_more() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-9 100");
    let blob = vec![b'x'; (16 << 20) + 1];
    assert!(client.send(&cmd!("PBF.LOAD", "f", "LINES", blob)).text().contains("16 MiB"));
    client.play("PBF.CARD f => 0");
    assert_eq!(client.send(&cmd!("PBF.LOAD", "f", "LINES", blob[1..])).text(), "1");
}

#[test]
fn a_numbered_batch_adds_its_items_each_time_and_counts_them_once() {
    let (_server, mut client) = start("");
    let build = begin(&mut client, "f ERROR 1e-9 CAPACITY 10");
    client.play(&format!(
        "PBF.LOAD f BUILD {build} BATCH 1 ITEMS a b => 2
         PBF.LOAD f BUILD {build} BATCH 1 ITEMS a c => 2
         PBF.COMMIT f {build} 3 => ERR build has received 2 items...
         PBF.LOAD f BUILD {build} BATCH -1 ITEMS d => ERR BATCH must be in the range...
         PBF.LOAD f BATCH 0 ITEMS d => ERR syntax error at 'BATCH'
         PBF.LOAD f BUILD {build} BATCH 0 LINES e => 1
         PBF.COMMIT f {build} 3 => OK
         PBF.MEXISTS f a b c d e => 1 1 1 0 1"
    ));
}

#[test]
fn readers_see_the_old_generation_until_the_commit() {
    let (_server, mut client) = start("");
    client.enforcing("f", 1..3);
    let build = begin(&mut client, "f");
    assert_eq!(client.stat("f", "build"), build.to_string());
    client.play(&format!(
        "PBF.LOAD f BUILD {build} ITEMS 2 3 => 2
         PBF.MEXISTS f 1 2 3 => 1 1 0
         GUARD.GET f 3 k => BLOCKED nil
         PBF.COMMIT f {build} 2 => OK
         PBF.MEXISTS f 1 2 3 => 0 1 1
         GUARD.GET f 1 k => BLOCKED nil
         PBF.CARD f => 2"
    ));
    assert_eq!(client.stat("f", "build"), "nil");
}

#[test]
fn every_kind_of_add_reaches_the_build_even_when_the_live_filter_already_says_yes() {
    let (server, mut client) = start("");
    let replica = server.replica("");
    client.enforcing("f", 0..10);
    let build = begin(&mut client, "f");
    client.play(&format!(
        "PBF.ADD f 1 => 0
         PBF.MADD f 2 => 0
         PBF.INSERT f ITEMS 3 => 0
         PBF.LOAD f ITEMS 4 => 1
         GUARD.ADD f 5 k => 0
         GUARD.SET f 6 k void row => 0
         PBF.COMMIT f {build} 0 => OK
         PBF.MEXISTS f 1 2 3 4 5 6 7 => 1 1 1 1 1 1 0"
    ));
    assert_in_step(&server, &replica);
}

#[test]
fn an_add_that_the_full_live_filter_refuses_is_not_lost_by_the_commit() {
    let (_server, mut client) = start("");
    client.play("PBF.RESERVE f 1e-9 1 NONSCALING => OK \n PBF.ADD f 1 => 1");
    let build = begin(&mut client, "f CAPACITY 100");
    client.play(&format!(
        "PBF.MADD f 2 3 => ERR non scaling filter is full
         PBF.COMMIT f {build} 0 => OK
         PBF.MEXISTS f 2 3 => 1 1"
    ));
}

#[test]
fn reads_and_adds_all_through_rebuilds_meet_no_error_and_no_add_is_blocked() {
    let (server, mut client) = start("--cacheguard.load-rate 0 --cacheguard.max-loads 0");
    client.enforcing("f", 0..1000);
    // The database holds the ids below this.
    let rows = AtomicU64::new(1000);
    let committed = || rows.load(Ordering::SeqCst);

    std::thread::scope(|scope| {
        let rebuilds = scope.spawn(|| {
            let mut client = server.client();
            for _ in 0..10 {
                let build = begin(&mut client, "f");
                let snapshot = committed();
                client.load(&format!("f BUILD {build}"), 0..snapshot);
                wait_until("more rows are inserted", || committed() > snapshot + 20);
                client.ok(&format!("PBF.COMMIT f {build} {snapshot}"));
            }
        });
        while !rebuilds.is_finished() {
            let id = committed();
            client.get::<bool>(&format!("PBF.ADD f {id}"));
            rows.store(id + 1, Ordering::SeqCst);
            client.get::<bool>(&format!("GUARD.ADD f {id} cold:{id}"));
            for old in [id, id - 10, id / 2] {
                assert_eq!(client.answer("f", old), "MISS", "id {old}");
            }
        }
    });
    client.holds("f", 0..committed());
    assert_eq!(client.answer("f", committed()), "BLOCKED");
}

#[test]
fn a_commit_waits_for_its_count_and_is_safe_to_retry() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    let build = begin(&mut client, "f");
    client.play(&format!("PBF.LOAD f BUILD {build} ITEMS 1 2 => 2 \n PBF.ADD f 20 => 1"));
    client.refused(&format!("PBF.COMMIT f {build} 3"), "fewer");
    client.holds("f", 0..10);
    client.play(&format!(
        "PBF.LOAD f BUILD {build} ITEMS 2 => 1
         PBF.COMMIT f {build} 3 => OK
         PBF.ADD f 21 => 1
         PBF.ENFORCE f OFF => OK
         PBF.COMMIT f {build} 3 => OK
         PBF.MEXISTS f 1 2 20 21 => 1 1 1 1
         PBF.ABORT f {build} => ERR build is already committed..."
    ));
    assert_eq!(client.stat("f", "state"), "warming");
}

#[test]
fn an_aborted_or_replaced_build_takes_nothing_more_and_leaves_no_trace() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    let before = (client.digest(), client.usage("f"));
    let replaced = begin(&mut client, "f");
    client.load(&format!("f BUILD {replaced}"), 20..30);
    let aborted = begin(&mut client, "f CAPACITY 100000");
    assert!(client.usage("f") > before.1 + 100_000);
    client.refused(&format!("PBF.ABORT f {replaced}"), "ERR no such build");
    client.ok(&format!("PBF.ABORT f {aborted}"));

    for build in [replaced, aborted] {
        client.refused(&format!("PBF.LOAD f BUILD {build} ITEMS 1"), "ERR no such build");
        client.refused(&format!("PBF.COMMIT f {build} 0"), "ERR no such build");
    }
    assert_eq!((client.digest(), client.usage("f")), before);
    assert_eq!(client.stat("f", "state"), "enforcing");
}

#[test]
fn a_build_id_does_not_fit_a_filter_that_was_made_again() {
    let (_server, mut client) = start("");
    let old = begin(&mut client, "f CAPACITY 100");
    client.play("DEL f => 1");
    begin(&mut client, "f CAPACITY 100");
    client.refused(&format!("PBF.COMMIT f {old} 0"), "ERR no such build");
}

#[test]
fn a_build_keeps_the_rate_and_takes_twice_the_items_unless_told_otherwise() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..5000);
    client.delete("f", 0..1000);
    for (options, capacity, rate) in [("", 8000, 1e-9), ("error 0.125 capacity 300", 300, 0.125)] {
        let build = begin(&mut client, &format!("f {options}"));
        client.ok(&format!("PBF.COMMIT f {build} 0"));
        assert_eq!((client.figure("f", "CAPACITY"), client.figure("f", "FILTERS")), (capacity, 1));
        assert_eq!(client.stat("f", "error_rate").parse(), Ok(rate));
    }
}

#[test]
fn a_build_that_outgrows_its_capacity_loses_nothing() {
    let (_server, mut client) = start("");
    let build = begin(&mut client, "f CAPACITY 10");
    client.load(&format!("f BUILD {build}"), 0..10_000);
    client.ok(&format!("PBF.COMMIT f {build} 10000"));
    client.holds("f", 0..10_000);
}

#[test]
fn begin_needs_a_capacity_where_the_filter_cannot_know_the_size() {
    let (_server, mut client) = start("");
    client.play("PBF.ADD implicit 1 => 1");
    for key in ["missing", "implicit"] {
        client.refused(&format!("PBF.BEGIN {key}"), "CAPACITY");
        let build = begin(&mut client, &format!("{key} CAPACITY 100"));
        assert_eq!(client.stat(key, "state"), "warming");
        client.ok(&format!("PBF.COMMIT {key} {build} 0"));
        assert_eq!(client.stat(key, "state"), "enforcing");
        begin(&mut client, key);
    }
}

#[test]
fn noenforce_swaps_and_leaves_the_filter_warming() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    let build = begin(&mut client, "f");
    client.play(&format!("PBF.COMMIT f {build} 0 noenforce => OK \n PBF.CARD f => 0"));
    assert_eq!(client.answer("f", 1), "MISS");
    client.ok("PBF.ENFORCE f");
    assert_eq!(client.answer("f", 1), "BLOCKED");
}

#[test]
fn settings_counters_and_the_ttl_survive_a_rebuild() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    client.play(
        "GUARD.CONFIG f null-ttl 7 item-format int item-max 500 => OK
         EXPIREAT f 99999999999 => 1
         GUARD.GET f 99 k => BLOCKED nil
         GUARD.GET f 501 k => INVALID nil
         GUARD.GET f 1 k => MISS ...",
    );
    let settings = client.map("GUARD.CONFIG f");
    let build = begin(&mut client, "f");
    client.play(&format!("PBF.COMMIT f {build} 0 => OK \n EXPIRETIME f => 99999999999"));
    assert_eq!(client.map("GUARD.CONFIG f"), settings);
    for counter in ["blocked", "invalid", "miss"] {
        assert_eq!(client.stat("f", counter), "1", "{counter}");
    }
}

#[test]
fn a_build_that_has_come_into_doubt_cannot_be_committed_even_after_force() {
    for road in [
        "DEBUG RELOAD => OK",
        "RENAME f g => OK \n RENAME g f => OK",
        "COPY f g => 1 \n COPY g f REPLACE => 1",
        "SWAPDB 0 1 => OK \n SWAPDB 0 1 => OK",
    ] {
        let (_server, mut client) = start("");
        client.enforcing("f", 0..10);
        let build = begin(&mut client, "f");
        client.play(&format!(
            "{road}
             PBF.COMMIT f {build} 0 => ERR build is in doubt...
             PBF.ENFORCE f FORCE => OK
             PBF.COMMIT f {build} 0 => ERR build is in doubt..."
        ));
        client.holds("f", 0..10);
    }
}

#[test]
fn an_idle_build_drops_itself_on_the_replica_too() {
    let (server, mut client) = start("");
    let replica = server.replica("");
    client.enforcing("f", 0..10);
    let before = client.digest();
    let build = begin(&mut client, "f");
    client.ok("CONFIG SET cacheguard.build-idle-seconds 1");
    // Live adds are no sign that the builder is alive.
    wait_until("the build is dropped", || {
        client.play("PBF.ADD f 1 => 0");
        client.stat("f", "build") == "nil"
    });
    client.refused(&format!("PBF.COMMIT f {build} 0"), "ERR no such build");
    assert_eq!(client.digest(), before);
    assert_in_step(&server, &replica);
}

#[test]
fn an_idle_build_drops_itself_wherever_its_filter_has_gone() {
    let (_server, mut client) = start("");
    for key in ["renamed", "copied", "reloaded"] {
        begin(&mut client, &format!("{key} CAPACITY 100"));
    }
    client.play(
        "DEBUG RELOAD => OK
         RENAME renamed new => OK
         PBF.ENFORCE new FORCE => OK
         COPY copied copy => 1
         SWAPDB 0 1 => OK
         SELECT 1 => OK
         CONFIG SET cacheguard.build-idle-seconds 1 => OK",
    );
    for key in ["new", "copy", "reloaded"] {
        wait_until("the build is dropped", || client.stat(key, "build") == "nil");
    }
}

#[test]
fn a_replica_attached_in_the_middle_of_a_build_follows_it_to_the_end() {
    let (server, mut client) = start("");
    client.enforcing("f", 0..1000);
    let build = begin(&mut client, "f CAPACITY 100");
    client.load(&format!("f BUILD {build}"), 500..700);
    let replica = server.replica("");
    assert_in_step(&server, &replica);

    client.load(&format!("f BUILD {build}"), 700..1000);
    client.add("f", 1000..2000);
    assert_in_step(&server, &replica);
    client.ok(&format!("PBF.COMMIT f {build} 500"));
    assert_in_step(&server, &replica);
    replica.client().holds("f", 500..2000);
    assert_eq!(replica.client().found("f", 0..500), 0);
}

#[test]
fn a_promoted_replica_refuses_to_commit_a_build_that_it_inherited() {
    let (server, mut client) = start("");
    let replica = server.replica("");
    let build = begin(&mut client, "f CAPACITY 100");
    replica.catch_up_with(&server);
    replica.client().play(&format!(
        "REPLICAOF NO ONE => OK \n PBF.COMMIT f {build} 0 => ERR build is in doubt..."
    ));
}

// By zlib's CRC-32 modulo 4, the items 1 and 3 belong to shard 3, 2 to shard 1, and 4 to shard 0.

#[test]
fn a_shard_refuses_a_command_with_an_item_of_another_shard_whole() {
    let (_server, mut client) = start("");
    client.play("PBF.RESERVE f 1e-9 100 SHARD 3 4 => OK \n PBF.ADD f 1 => 1");
    let build = begin(&mut client, "f");
    let before = client.digest();
    for line in [
        "PBF.ADD f 2",
        "PBF.MADD f 3 2",
        "PBF.INSERT f ITEMS 3 2",
        "PBF.EXISTS f 2",
        "PBF.MEXISTS f 3 2",
        "PBF.DEL f 1 2",
        "PBF.LOAD f ITEMS 3 2",
        "PBF.LOAD f LINES 2",
        &format!("PBF.LOAD f BUILD {build} ITEMS 3 2"),
        "GUARD.GET f 2 k",
    ] {
        client.refused(line, "ERR item belongs to shard 1");
        assert_eq!(client.digest(), before, "{line}");
    }
}

#[test]
fn a_shard_is_set_once_and_kept_by_rebuilds() {
    let (_server, mut client) = start("");
    let build = begin(&mut client, "f CAPACITY 100 SHARD 3 4");
    client.refused("PBF.ADD f 4", "ERR item belongs to shard 0");
    client.ok(&format!("PBF.COMMIT f {build} 0"));
    client.refused("PBF.BEGIN f SHARD 2 4", "SHARD");
    client.refused("PBF.BEGIN f SHARD 3 8", "SHARD");
    for options in ["", "SHARD 3 4"] {
        let build = begin(&mut client, &format!("f {options}"));
        client.ok(&format!("PBF.COMMIT f {build} 0"));
        assert_eq!(client.stat("f", "shard"), "3/4");
    }
}

#[test]
fn a_filter_that_an_add_created_takes_its_shard_from_its_first_build() {
    let (server, mut client) = start("");
    let replica = server.replica("");
    client.play("PBF.ADD f 1 => 1 \n PBF.RESERVE whole 0.01 100 => OK");
    begin(&mut client, "f CAPACITY 100 SHARD 3 4");
    client.refused("PBF.ADD f 4", "ERR item belongs to shard 0");
    client.refused("PBF.BEGIN f CAPACITY 100 SHARD 0 4", "SHARD");
    client.refused("PBF.BEGIN whole SHARD 3 4", "SHARD");
    assert_in_step(&server, &replica);
}
