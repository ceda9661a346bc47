//! What docs/operating.md says of planned failovers, and of Redis's other features.

use testkit::guard::*;
use testkit::{Server, wait_until};

/// Runs `FAILOVER` with `options` toward a replica that lacks an acknowledged add, then vouches for
/// the new primary's filter and gives its answer for that id.
fn answer_after_failover(options: &str) -> String {
    let primary = Server::start();
    let mut writer = Guard::enforcing(&primary, "");
    let replica = primary.replica("");
    wait_until("the replica is online", || writer.run("INFO replication").contains("state=online"));

    // A paused replica applies nothing.
    let mut promoted = Guard::on(&replica);
    promoted.ok("CLIENT PAUSE 600000 WRITE");
    assert_eq!(writer.add(ABSENT), "0");
    writer.ok(&format!("FAILOVER TO 127.0.0.1 {} {options}", replica.port));
    if !options.contains("FORCE") {
        let state: String = writer.info("replication", "master_failover_state");
        assert_eq!(state, "waiting-for-sync");
        promoted.ok("CLIENT UNPAUSE");
    }
    wait_until("the failover is complete", || {
        promoted.info::<String>("replication", "role") == "master"
    });
    promoted.ok("CLIENT UNPAUSE");
    wait_until("the old primary has finished", || {
        writer.info::<String>("replication", "master_failover_state") == "no-failover"
    });
    assert_eq!(writer.info::<String>("replication", "role"), "slave");

    assert_eq!(promoted.map("GUARD.STATS f")["state"], "suspect");
    promoted.ok("PBF.ENFORCE f FORCE");
    assert_eq!(promoted.word(ABSENT + 1), "BLOCKED");
    promoted.word(ABSENT)
}

#[test]
fn a_plain_failover_waits_for_every_add_so_the_filter_can_be_vouched_for() {
    assert_eq!(answer_after_failover(""), "MISS");
}

#[test]
fn a_forced_failover_completes_without_an_acknowledged_add() {
    assert_eq!(answer_after_failover("TIMEOUT 50 FORCE"), "BLOCKED");
}

#[test]
fn a_sweep_by_type_misses_placeholders_and_one_by_name_spares_the_filter() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    guard.cache(1, "row");
    guard.miss(2);
    assert_eq!(guard.run("SCAN 0 COUNT 1000 TYPE string"), "0 k:1");
    let (_, mut keys): (u64, Vec<String>) = guard.get("SCAN 0 COUNT 1000 MATCH k:*");
    keys.sort();
    assert_eq!(keys, ["k:1", "k:2"]);
}

#[test]
fn client_tracking_follows_mget_and_not_the_guard() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    guard.cache(1, "row");
    let mut reader = server.client_resp3();
    reader.ok("CLIENT TRACKING ON");
    for (line, tracked) in [("GUARD.GET f 1 k:1", 0), ("MGET k:1", 1)] {
        assert_has(&reader.run(line), "row");
        assert_eq!(guard.info::<u64>("stats", "tracking_total_keys"), tracked, "{line}");
    }
}
