//! When the guard believes a filter: the three states, and every road into doubt.

use super::helpers::{AOF, AOF_OF_COMMANDS, Steps, assert_in_step, restart, start};
use testkit::{Client, Server, wait_until};

/// An id that is in the database, and that a filter in doubt may have missed.
const LATE: u64 = 999;

/// Requires `key` to be suspect, to let an id that it lacks pass, and to recover only by force.
#[track_caller]
fn assert_suspect(client: &mut Client, key: &str) {
    assert_eq!(client.stat(key, "state"), "suspect");
    assert_in_doubt(client, key);
}

#[track_caller]
fn assert_in_doubt(client: &mut Client, key: &str) {
    assert_eq!(client.answer(key, LATE), "MISS");
    assert_ne!(client.stat(key, "advice"), "");
    client.refused(&format!("PBF.ENFORCE {key}"), "doubt");
    client.ok(&format!("PBF.ENFORCE {key} OFF"));
    client.refused(&format!("PBF.ENFORCE {key}"), "doubt");
    assert_eq!(client.answer(key, LATE), "MISS");

    client.ok(&format!("PBF.ENFORCE {key} FORCE"));
    assert_enforcing(client, key);
}

#[track_caller]
fn assert_enforcing(client: &mut Client, key: &str) {
    assert_eq!(client.stat(key, "state"), "enforcing");
    assert_eq!(client.answer(key, LATE), "BLOCKED");
    assert_eq!(client.answer(key, 1), "MISS");
}

/// A server with the enforcing filter `f`.
fn enforcing(options: &str) -> (Server, Client) {
    let (server, mut client) = start(options);
    client.enforcing("f", 0..10);
    assert_enforcing(&mut client, "f");
    (server, client)
}

#[test]
fn a_filter_refuses_only_between_enforce_and_enforce_off() {
    let (_server, mut client) = start("");
    client.play("PBF.RESERVE f 1e-9 100 => OK \n PBF.ADD f 1 => 1");
    for _ in 0..2 {
        assert_eq!(client.stat("f", "state"), "warming");
        assert_eq!(client.answer("f", LATE), "MISS");
        client.play("PBF.ENFORCE f => OK \n PBF.ENFORCE f => OK");
        assert_enforcing(&mut client, "f");
        client.ok("pbf.enforce f off");
    }
}

#[test]
fn ordinary_work_raises_no_doubt() {
    let (server, mut client) = enforcing(AOF);
    client.add("f", 1000..5000);
    client.play(
        "PBF.DEL f 2 => 1
         PBF.LOAD f ITEMS 3 11 => 2
         GUARD.CONFIG f null-ttl 5 => OK
         EXPIRE f 1000 => 1
         PERSIST f => 1
         COPY f copy => 1
         RENAME copy other => OK
         SWAPDB 1 2 => OK
         SAVE => OK
         REPLICAOF NO ONE => OK",
    );
    client.chunks("f");
    client.get::<Vec<u8>>("DUMP f");
    client.rewrite_aof();
    let _replica = server.replica("");
    assert_enforcing(&mut client, "f");
}

#[test]
fn a_filter_that_an_add_created_is_in_doubt() {
    let (_server, mut client) = start("--cacheguard.default-error-rate 1e-9");
    for line in ["PBF.ADD f 1", "PBF.MADD f 1", "PBF.INSERT f CAPACITY 10 ITEMS 1"] {
        client.play(&format!("FLUSHALL => OK \n {line} => 1"));
        assert_eq!(client.stat("f", "state"), "warming");
        assert_in_doubt(&mut client, "f");
    }
}

#[test]
fn after_an_eviction_and_one_new_add_old_ids_pass_within_the_limits() {
    let (_server, mut client) = enforcing("--cacheguard.load-rate 5");
    client.play(
        "CONFIG SET maxmemory-policy allkeys-lru maxmemory 1 => OK
         EXISTS f => 0
         CONFIG SET maxmemory 0 => OK
         PBF.ADD f 10 => 1",
    );
    assert_eq!(client.info::<u64>("stats", "evicted_keys"), 1);
    assert_eq!(client.answer("f", 1), "MISS");
    client.refused("PBF.ENFORCE f", "doubt");

    let flood = flood(&mut client);
    assert!(flood.iter().all(|word| word == "MISS" || word == "SHED"), "{flood:?}");
    assert!(flood.iter().filter(|word| *word == "MISS").count() <= 5, "{flood:?}");
}

/// The answers to a hundred invented ids, all read in one instant.
fn flood(client: &mut Client) -> Vec<String> {
    let mut reads = redis::pipe();
    for id in 2000..2100 {
        reads.cmd("GUARD.GET").arg("f").arg(id).arg(format!("flood:{id}"));
    }
    let replies: Vec<(String, redis::Value)> = reads.atomic().query(&mut client.0).unwrap();
    replies.into_iter().map(|(word, _)| word).collect()
}

#[test]
fn a_suspect_filter_sheds_a_flood_serves_its_members_and_heals() {
    let (_server, mut client) = enforcing("");
    client.play("GUARD.CONFIG f load-rate 300 => OK \n DEBUG RELOAD => OK");
    let flood = flood(&mut client);
    assert_eq!(flood[..3], ["MISS"; 3]);
    assert_eq!(flood[3..], ["SHED"; 97]);
    assert_eq!(client.answer("f", 1), "MISS");

    client.play("GUARD.SET f 2050 k void row => 0");
    assert_eq!(client.answer("f", 2050), "MISS");
}

#[test]
fn a_filter_from_an_old_snapshot_is_suspect_and_the_log_says_so() {
    let (mut server, mut client) = enforcing("");
    client.play(&format!("SAVE => OK \n PBF.ADD f {LATE} => 1"));
    let mut client = restart(&mut server);
    assert_suspect(&mut client, "f");
    assert!(server.log().contains("PBF.ENFORCE"), "{}", server.log());
}

/// Each way in which the filter `f` comes back from stored bytes, with the options that it needs.
type Road = (&'static str, fn(&mut Server, Client) -> Client);
const RESTORED: [Road; 7] = [
    ("", |server, mut client| {
        client.ok("SAVE");
        restart(server)
    }),
    ("", |_, mut client| {
        client.ok("DEBUG RELOAD");
        client
    }),
    (AOF, |server, _| restart(server)),
    (AOF, |server, mut client| {
        client.rewrite_aof();
        restart(server)
    }),
    (AOF_OF_COMMANDS, |server, mut client| {
        client.rewrite_aof();
        restart(server)
    }),
    ("", |_, mut client| {
        client.dump_and_restore("f");
        client
    }),
    ("", |_, mut client| {
        let chunks = client.chunks("f");
        client.play("DEL f => 1");
        client.load_chunks("f", &chunks);
        client
    }),
];

#[test]
fn a_filter_from_rdb_aof_restore_or_chunks_is_suspect() {
    for (options, road) in RESTORED {
        let (mut server, client) = enforcing(options);
        assert_suspect(&mut road(&mut server, client), "f");
    }
}

#[test]
fn trust_restored_filters_keeps_a_restored_filter_enforcing() {
    for (options, road) in RESTORED {
        let (mut server, client) =
            enforcing(&format!("{options} --cacheguard.trust-restored-filters yes"));
        assert_enforcing(&mut road(&mut server, client), "f");
    }
}

#[test]
fn trust_restored_filters_does_not_forget_a_refused_add() {
    for (options, road) in RESTORED {
        let (mut server, mut client) =
            start(&format!("{options} --cacheguard.trust-restored-filters yes"));
        client.play(&format!(
            "PBF.RESERVE f 1e-9 1 NONSCALING => OK
             PBF.ADD f 1 => 1
             PBF.ENFORCE f => OK
             PBF.ADD f {LATE} => ERR non scaling filter is full"
        ));
        assert_suspect(&mut road(&mut server, client), "f");
    }
}

#[test]
fn force_and_commit_in_the_aof_do_not_outlast_the_restart() {
    let (mut server, mut client) = enforcing(AOF);
    client.ok("PBF.ENFORCE f FORCE");
    let build: u64 = client.get("PBF.BEGIN g ERROR 1e-9 CAPACITY 100");
    client.play(&format!("PBF.ADD g 1 => 1 \n PBF.COMMIT g {build} 0 => OK"));
    let mut client = restart(&mut server);
    assert_suspect(&mut client, "f");
    assert_suspect(&mut client, "g");
}

#[test]
fn a_warming_filter_that_was_restored_stays_warming_and_is_in_doubt() {
    let (_server, mut client) = enforcing("");
    client.play("PBF.ENFORCE f OFF => OK \n DEBUG RELOAD => OK");
    assert_eq!(client.stat("f", "state"), "warming");
    assert_in_doubt(&mut client, "f");
}

#[test]
fn a_promoted_replica_doubts_filters_from_the_snapshot_and_from_the_stream() {
    let (primary, mut client) = enforcing("");
    let replica = primary.replica("");
    client.enforcing("streamed", 0..10);
    client.ok("PBF.ENFORCE streamed FORCE");
    replica.catch_up_with(&primary);

    let mut promoted = replica.client();
    promoted.ok("REPLICAOF NO ONE");
    assert_suspect(&mut promoted, "f");
    assert_suspect(&mut promoted, "streamed");
    assert_enforcing(&mut client, "f");
}

#[test]
fn a_primary_that_was_a_replica_for_a_moment_is_suspect() {
    let (_server, mut client) = enforcing("");
    let other = Server::bare("--requirepass unknown");
    client.ok(&format!("REPLICAOF 127.0.0.1 {}", other.port));
    client.ok("REPLICAOF NO ONE");
    assert_suspect(&mut client, "f");
}

#[test]
fn a_failover_there_and_back_leaves_the_filter_suspect() {
    let (first, _) = enforcing("");
    let second = first.replica("");
    for (from, to) in [(&first, &second), (&second, &first)] {
        let (mut old, mut new) = (from.client(), to.client());
        wait_until("the failover starts", || old.run("FAILOVER") == "OK");
        wait_until("the roles have changed", || {
            new.info::<String>("replication", "role") == "master"
                && old.info::<String>("replication", "master_failover_state") == "no-failover"
        });
        assert_suspect(&mut new, "f");
    }
}

#[test]
fn a_filter_under_another_name_or_in_another_database_is_suspect() {
    for (road, key) in [
        ("COPY f g => 1", "g"),
        ("COPY f f DB 1 => 1 \n SELECT 1 => OK", "f"),
        ("RENAME f g => OK", "g"),
        ("MOVE f 1 => 1 \n SELECT 1 => OK", "f"),
        ("SWAPDB 0 1 => OK \n SELECT 1 => OK", "f"),
    ] {
        let (_server, mut client) = enforcing("");
        client.play(road);
        assert_suspect(&mut client, key);
    }
}

#[test]
fn a_filter_that_was_away_during_an_add_is_suspect_when_it_returns() {
    for (away, back) in [
        ("RENAME f g => OK", "RENAME g f => OK"),
        ("RENAMENX f g => 1", "RENAMENX g f => 1"),
        ("COPY f g => 1", "RENAME g f => OK"),
        ("COPY f g => 1", "COPY g f REPLACE => 1"),
        ("MOVE f 1 => 1", "SELECT 1 => OK \n MOVE f 0 => 1 \n SELECT 0 => OK"),
        ("SWAPDB 0 1 => OK", "SWAPDB 1 0 => OK"),
    ] {
        let (_server, mut client) = enforcing("");
        client.play(&format!("{away} \n GUARD.ADD f {LATE} k => 0 \n {back}"));
        assert_eq!(client.answer("f", LATE), "MISS", "after {away}, {back}");
        assert_suspect(&mut client, "f");
    }
}

#[test]
fn a_move_leaves_the_caller_in_its_database() {
    let (_server, mut client) = enforcing("");
    client.play("SET here 1 => OK \n MOVE f 1 => 1 \n EXISTS here => 1 \n EXISTS f => 0");
}

#[test]
fn ids_that_overflow_an_enforcing_non_scaling_filter_get_an_error_and_pass() {
    for add in ["PBF.ADD f", "PBF.MADD f", "PBF.INSERT f ITEMS", "PBF.LOAD f ITEMS"] {
        let (_server, mut client) = start("");
        client.play("PBF.RESERVE f 1e-9 50 NONSCALING => OK \n PBF.ENFORCE f => OK");
        for id in 0..60 {
            let expected = if id < 50 { "1" } else { "ERR non scaling filter is full" };
            assert_eq!(client.run(&format!("{add} {id}")), expected);
        }
        for id in 0..60 {
            assert_eq!(client.answer("f", id), "MISS", "{add} {id}");
        }
        assert_suspect(&mut client, "f");
    }
}

#[test]
fn with_no_room_an_enforced_filter_overfills_and_a_warming_one_refuses_and_is_in_doubt() {
    for limit in ["maxmemory 1", "cacheguard.max-filter-bytes 1024"] {
        let (server, mut client) = start("");
        let replica = server.replica("");
        for key in ["f", "warming"] {
            client.ok(&format!("PBF.RESERVE {key} 1e-9 1000"));
            client.add(key, 0..1000);
        }
        client.play(&format!("PBF.ENFORCE f => OK \n CONFIG SET {limit} => OK"));
        client.play("PBF.ADD f 1000 => 1 \n PBF.MADD f 1001 1002 => 1 1");
        client.refused("PBF.ADD warming 1000", "max");
        client.ok("CONFIG SET maxmemory 0");
        client.holds("f", 0..1003);
        assert_eq!(client.stat("f", "state"), "enforcing");
        assert!(client.stat("f", "advice").contains("overfull"));
        client.refused("PBF.ENFORCE warming", "it refused an add");
        assert_in_step(&server, &replica);
    }
}

#[test]
fn a_rebuild_ends_the_doubt() {
    let (_server, mut client) = enforcing("");
    client.ok("DEBUG RELOAD");
    let build: u64 = client.get("PBF.BEGIN f");
    client.load(&format!("f BUILD {build}"), 0..10);
    assert_eq!(client.stat("f", "state"), "suspect");
    client.ok(&format!("PBF.COMMIT f {build} 10"));
    assert_enforcing(&mut client, "f");
}
