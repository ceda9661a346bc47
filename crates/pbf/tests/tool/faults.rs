//! Whatever goes wrong, a filter is wholly old or wholly new, and `pbf` says which.

use crate::pbf::{
    Running, assert_wholly_old, command, held, ids, pbf_with, rebuild, server_with_users, signal,
};
use crate::proxy::{self, Fault};
use std::os::unix::process::CommandExt;
use testkit::{Client, Server, wait_until};

const OLD: &str = "users is wholly old";

/// Rebuilds `users` with the ids 1,001 to 2,000, through a proxy.
fn rebuild_through(server: &Server, command: &'static str, fault: Fault) -> crate::pbf::Ended {
    let mut running = rebuild(&proxy::start(server, command, fault), "users --timeout 2 --force");
    running.write(ids(1001..=2000));
    running.end()
}

fn wait_for_build(client: &mut Client) {
    wait_until("the build has begun", || client.map("GUARD.STATS users")["build"] != "nil");
}

#[test]
fn a_signal_during_the_grace_period_or_the_load() {
    let (server, mut client) = server_with_users();
    for name in ["INT", "TERM"] {
        let waiting =
            Running::start(&mut command(&server.url(), "rebuild users --grace 999 -- cat"));
        wait_for_build(&mut client);
        waiting.signal(name);
        waiting.wait().is(1, &["interrupted", OLD]);
        assert_wholly_old(&mut client);

        let mut loading = rebuild(&server.url(), "users");
        loading.load(2000..=5000, &server);
        loading.signal(name);
        loading.wait().is(1, &["interrupted", OLD]);
        assert_wholly_old(&mut client);
    }
}

#[test]
fn ctrl_c_counts_even_if_the_command_takes_it_for_success() {
    let (server, mut client) = server_with_users();
    let mut tool = command(&server.url(), "rebuild users --grace 0 -- sh -c");
    let mut running = Running::start(tool.arg("trap 'exit 0' INT; cat").process_group(0));
    running.load(2000..=5000, &server);
    signal("INT", -i64::from(running.pid()));
    running.wait().is(1, &["interrupted", OLD]);
    assert_wholly_old(&mut client);
}

#[test]
fn suspending_the_tool_does_no_harm() {
    let (server, mut client) = server_with_users();
    let mut running = rebuild(&server.url(), "users");
    running.load(1..=1000, &server);
    client.ok("CLIENT PAUSE 60000 WRITE");
    running.write(ids(1001..=2000));
    wait_until("it awaits a reply", || client.info::<u32>("clients", "blocked_clients") == 1);
    running.signal("STOP");
    running.signal("CONT");
    client.ok("CLIENT UNPAUSE");
    running.end().is(0, &["2,000 ids"]);
}

#[test]
fn a_killed_tool_leaves_the_old_filter_and_the_next_run_works() {
    let (server, mut client) = server_with_users();
    let mut running = rebuild(&server.url(), "users");
    running.load(2000..=5000, &server);
    drop(running);
    assert_eq!(held(&mut client, "users", 1..=5000), 1000);
    pbf_with(&server, "rebuild users --grace 0 -- cat", ids(1..=900)).is(0, &[]);
    assert_eq!(held(&mut client, "users", 1..=5000), 900);
}

#[test]
fn a_batch_that_is_sent_again_does_not_make_up_for_a_lost_one() {
    let (server, mut client) = server_with_users();
    let swallowing = proxy::start(&server, "\n2002\n", Fault::Swallow);
    let losing = proxy::before(&swallowing, "\n2001\n", Fault::LoseReply);
    let mut running = rebuild(&losing, "users --force");
    running.load(2001..=2001, &server);
    running.write("2002\n");
    running.end().is(1, &["received 1 items, fewer than the count of 2", OLD]);
    assert_wholly_old(&mut client);
}

#[test]
fn the_commit_notices_a_batch_that_was_acknowledged_and_lost() {
    let (server, mut client) = server_with_users();
    rebuild_through(&server, "PBF.LOAD", Fault::Swallow).is(1, &["fewer than the count", OLD]);
    assert_wholly_old(&mut client);
}

#[test]
fn tryagain_and_a_command_without_a_reply_are_retried() {
    for (command, fault) in [
        ("PBF.LOAD", Fault::Answer("-TRYAGAIN rehashing\r\n")),
        ("PBF.COMMIT", Fault::Answer("-CLUSTERDOWN for now\r\n")),
        ("PBF.BEGIN", Fault::LoseReply),
        ("PBF.LOAD", Fault::LoseReply),
        ("PBF.COMMIT", Fault::LoseReply),
    ] {
        let (server, mut client) = server_with_users();
        rebuild_through(&server, command, fault).is(0, &["wholly new"]);
        assert_eq!(held(&mut client, "users", 1..=1000), 0);
        assert_eq!(held(&mut client, "users", 1001..=2000), 1000);
    }
}

#[test]
fn a_commit_whose_fate_is_unknown_exits_with_4() {
    let (server, mut client) = server_with_users();
    rebuild_through(&server, "PBF.COMMIT", Fault::LoseServer).is(4, &["wholly old or wholly new"]);
    assert_eq!(held(&mut client, "users", 1001..=2000), 1000);
}

#[test]
fn a_refusal_that_is_not_the_modules_says_nothing_about_a_lost_commit() {
    for refusal in ["-ERR max number of clients reached\r\n", "-DENIED protected mode\r\n"] {
        let (server, mut client) = server_with_users();
        let ended = rebuild_through(&server, "PBF.COMMIT", Fault::LoseReplyThenRefuse(refusal));
        ended.is(4, &["wholly old or wholly new"]);
        assert_eq!(held(&mut client, "users", 1001..=2000), 1000);
    }

    // Here the connection is good, and something in front of the module refuses the second try.
    let (server, _) = server_with_users();
    let losing = proxy::start(&server, "PBF.COMMIT", Fault::LoseReply);
    let refusal = Fault::AnswerSecond("-ERR backend unavailable\r\n");
    let mut running = rebuild(&proxy::before(&losing, "PBF.COMMIT", refusal), "users");
    running.write(ids(1..=2000));
    running.end().is(4, &["backend unavailable", "wholly old or wholly new"]);
}

#[test]
fn a_connection_that_the_server_closed_while_idle_is_replaced() {
    let (server, mut client) = server_with_users();
    let mut running = rebuild(&server.url(), "users");
    running.load(1..=1000, &server);
    client.ok("CONFIG SET timeout 1");
    wait_until("the server closes it", || client.info::<u32>("clients", "connected_clients") == 1);
    running.write(ids(1001..=2000));
    running.end().is(0, &["2,000 ids"]);
}

#[test]
fn a_server_that_hangs() {
    let (server, mut client) = server_with_users();
    let mut running = rebuild(&server.url(), "users --timeout 1");
    running.load(2000..=5000, &server);
    signal("STOP", server.pid().into());
    running.write("5001\n");
    running.end().is(1, &["no answer within 1 s", "could not drop 1 unfinished build", OLD]);
    signal("CONT", server.pid().into());
    assert_eq!(held(&mut client, "users", 1..=5001), 1000);
}

#[test]
fn a_restart_from_a_snapshot_that_lacks_a_batch() {
    let (mut server, mut client) = server_with_users();
    let mut running = rebuild(&server.url(), "users --force");
    running.load(2000..=3000, &server);
    client.ok("SAVE");
    running.load(3001..=4000, &server);
    server.restart();
    running.end().is(1, &[OLD]);
    assert_eq!(held(&mut server.client(), "users", 1..=4000), 1000);
}

#[test]
fn a_failover() {
    let (server, mut client) = server_with_users();
    let replica = server.replica("");
    let mut running = rebuild(&server.url(), "users --force");
    running.load(2000..=5000, &server);
    client.ok("FAILOVER");
    wait_until("the roles have changed", || {
        client.info::<String>("replication", "master_failover_state") == "no-failover"
    });
    running.end().is(1, &["READONLY", OLD]);

    let mut heir = replica.client();
    assert_eq!(held(&mut heir, "users", 1..=5000), 1000);
    assert_eq!(heir.map("GUARD.STATS users")["state"], "suspect");
    pbf_with(&replica, "rebuild users --grace 0 -- cat", ids(1..=900)).is(0, &["enforcing"]);
}

#[test]
fn a_second_rebuild_wins_and_the_first_leaves_it_alone() {
    let (server, mut client) = server_with_users();
    let [mut first, mut second] = [2000..=3000, 4000..=5000].map(|range| {
        let mut running = rebuild(&server.url(), "users --force");
        running.load(range, &server);
        running
    });
    first.write("3001\n");
    first.end().is(1, &["no such build", OLD]);
    second.write("5001\n");
    second.end().is(0, &[]);
    assert_eq!(held(&mut client, "users", 1..=5001), 1002);
}

#[test]
fn a_shard_that_refuses_its_commit_is_named() {
    let server = Server::start();
    let mut client = server.client();
    pbf_with(&server, "add users --shards 5 --capacity 999 --enforce", ids(1..=999)).is(0, &[]);
    let mut running = rebuild(&server.url(), "users");
    running.start_loading(1..=2000, &server);
    // A rename puts a build in doubt.
    let mut rename = redis::pipe();
    rename.atomic().rename("{users:3}", "away").rename("away", "{users:3}");
    rename.exec(&mut client.0).unwrap();
    running.end().is(3, &["{users:3}: ERR build", "wholly new: 0-2, 4\n", "wholly old: 3\n"]);
    for shard in 0..5 {
        let stats = client.map(&format!("GUARD.STATS {{users:{shard}}}"));
        assert_eq!(stats["items"].parse::<u32>().unwrap() < 300, shard == 3);
        assert_eq!(stats["build"], "nil");
    }
}

#[test]
fn a_build_that_does_not_fit() {
    let (server, mut client) = server_with_users();
    client.ok("CONFIG SET maxmemory 20mb");
    rebuild(&server.url(), "users --capacity 100000000").end().is(1, &["OOM", OLD]);
    assert_wholly_old(&mut client);
}
