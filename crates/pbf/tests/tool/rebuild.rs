//! `pbf rebuild` on a healthy server.

use crate::pbf::{
    Running, assert_wholly_old, command, held, ids, pbf, pbf_with, rebuild, server_with_users,
    shard_key,
};
use crate::traffic::{Traffic, assert_passes};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};
use testkit::Server;

const REBUILD: &str = "rebuild users --grace 0 -- cat";

#[test]
fn readers_see_the_old_filter_until_the_swap_and_no_add_is_lost() {
    let (server, mut client) = server_with_users();
    let mut running = rebuild(&server.url(), "users");
    running.load(501..=2000, &server);
    client.run("PBF.ADD users 9999");
    assert_eq!(held(&mut client, "users", 1..=2000), 1000);

    let ended = running.end().is(0, &["Rebuilt users: 1,500 ids", "wholly new; enforcing"]);
    assert_eq!((ended.stdout.lines().count(), &*ended.stderr), (1, ""));
    assert_eq!(held(&mut client, "users", 1..=500), 0);
    assert_eq!(held(&mut client, "users", 501..=9999), 1501);
}

#[test]
fn rebuilds_under_traffic_block_no_row() {
    let (server, mut client) = server_with_users();
    let traffic = Traffic::start(server.client().0, 1001, |_| "users".into(), drop);
    for _ in 0..3 {
        let mut running = rebuild(&server.url(), "users");
        running.load(1..=1000, &server);
        traffic.go_on();
        running.write(ids(1001..=traffic.last()));
        traffic.go_on();
        running.end().is(0, &[]);
    }
    (1..=traffic.stop()).for_each(|id| assert_passes(&mut client.0, "users", id));
}

#[test]
fn the_command_starts_after_the_build_and_the_grace_period() {
    let (server, mut client) = server_with_users();
    let start = Instant::now();
    let mut tool = command(&server.url(), "rebuild users --grace 0.3 -- sh -c");
    let running = Running::start(tool.arg("echo started >&2; cat"));
    testkit::wait_until("the command runs", || running.stderr().contains("started"));
    assert!(start.elapsed() >= Duration::from_millis(300));
    assert_ne!(client.map("GUARD.STATS users")["build"], "nil");
}

#[test]
fn a_failed_command_changes_nothing() {
    let (server, mut client) = server_with_users();
    for (script, cause) in [("cat; exit 3", "exit status: 3"), ("cat; kill -9 $$", "signal: 9")] {
        let mut tool = command(&server.url(), "rebuild users --grace 0 --force -- sh -c");
        let mut running = Running::start(tool.arg(script));
        running.write(ids(2000..=50_000));
        running.end().is(1, &["sh failed", cause, "users is wholly old"]);
        assert_wholly_old(&mut client);
    }
    pbf(&server, "rebuild users --grace 0 -- no-such-program").is(1, &["cannot run", "wholly old"]);
    assert_wholly_old(&mut client);
}

#[test]
fn a_bad_line_ends_the_command_and_changes_nothing() {
    let (server, mut client) = server_with_users();
    let mut running = rebuild(&server.url(), "users --force");
    running.write(ids(1..=50_000) + "\\N\n");
    running.wait().is(1, &["line 50001", "users is wholly old"]);
    assert_wholly_old(&mut client);
}

#[test]
fn output_that_looks_cut_short_needs_force() {
    let (server, mut client) = server_with_users();
    for (output, cause) in [
        ("\n".into(), "no ids"),
        (ids(1..=499), "499 ids, 50.1% fewer"),
        (ids(1..=900) + "9", "middle of a line"),
    ] {
        pbf_with(&server, REBUILD, output).is(1, &[cause, "--force", "wholly old"]);
        assert_wholly_old(&mut client);
    }
    pbf_with(&server, REBUILD, ids(1..=999) + "1000").is(0, &[]);
    pbf_with(&server, REBUILD, ids(1..=500)).is(0, &[]);
    pbf(&server, "rebuild users --force --grace 0 -- true").is(0, &["0 ids"]);
    assert_eq!(client.run("GUARD.GET users 1 user:1"), "BLOCKED nil");
}

#[test]
fn max_shrink_bounds_the_loss_and_the_summary_shows_it() {
    let (server, mut client) = server_with_users();
    let words = "rebuild users --max-shrink 5 --grace 0 -- cat";
    pbf_with(&server, words, ids(1..=949)).is(1, &["5.1% fewer", "--max-shrink 5", "wholly old"]);
    assert_wholly_old(&mut client);
    pbf_with(&server, words, ids(1..=950)).is(0, &["holds 950 items, was 1,000 (-5.0%)"]);
}

#[test]
fn ids_that_the_live_filter_does_not_know_need_force() {
    let misspelled =
        |range: RangeInclusive<u64>| -> String { range.map(|id| format!("u{id}\n")).collect() };
    for shards in ["", "--shards 8"] {
        let server = Server::start();
        let add = format!("add users {shards} --capacity 20000 --enforce");
        pbf_with(&server, &add, ids(1..=20_000)).is(0, &[]);
        // The sample is of the whole input, also where it goes by in runs.
        let late = ids(1..=5000) + &misspelled(5001..=20_000);
        for input in [misspelled(1..=20_000), late, misspelled(1..=2_000_000)] {
            pbf_with(&server, REBUILD, input).is(1, &["such as `u", "--force", "wholly old"]);
        }
        server.client().ok("DEBUG RELOAD");
        pbf_with(&server, REBUILD, misspelled(1..=20_000)).is(1, &["unknown to the live filter"]);
        pbf_with(&server, REBUILD, ids(1..=20_000)).is(0, &["enforcing"]);

        // A table that has grown behind the filter's back is what a rebuild is for.
        pbf_with(&server, REBUILD, ids(1..=100_000)).is(0, &["enforcing"]);
        let forced = "rebuild users --force --grace 0 -- cat";
        pbf_with(&server, forced, misspelled(1..=100_000)).is(0, &["enforcing"]);
    }
}

#[test]
fn an_eviction_does_not_change_the_error_rate_unseen() {
    let server = Server::start();
    let mut client = server.client();
    let sized = "rebuild users --capacity 1000 --grace 0 -- cat";
    pbf(&server, REBUILD).is(1, &["give --capacity", "and --error"]);
    pbf_with(&server, sized, ids(1..=1000)).is(0, &["error rate 0.01, since no --error"]);
    assert_eq!(pbf_with(&server, sized, ids(1..=1000)).is(0, &[]).stderr, "");
    client.run("DEL users");
    client.run("PBF.ADD users 1");
    pbf_with(&server, sized, ids(1..=1000)).is(0, &["error rate 0.01, since no --error"]);

    client.run("DEL users");
    pbf_with(&server, "add users --shards 4 --capacity 999 --error 0.001 --enforce", "1\n")
        .is(0, &[]);
    for words in [sized, "add users --capacity 1000"] {
        client.run("DEL {users:0} {users:1}");
        client.run("PBF.ADD {users:1} 1");
        pbf_with(&server, words, ids(1..=1000)).is(0, &["users (4 shards)"]);
        let mut rate =
            |shard| client.map(&format!("GUARD.STATS {{users:{shard}}}"))["error_rate"].parse();
        assert_eq!(rate(0), Ok(0.001));
        assert!(words != sized || rate(1) == Ok(0.001));
    }
}

#[test]
fn sizes_and_options() {
    let server = Server::start();
    let mut client = server.client();
    let mut after = |options: &str, count: u64| {
        let words = format!("rebuild users {options} --grace 0 -- cat");
        pbf_with(&server, &words, ids(1..=count)).is(0, &[]);
        let stats = client.map("GUARD.STATS users");
        assert_eq!(stats["error_rate"].parse(), Ok(1e-9));
        format!("{} {}", stats["state"], stats["capacity"])
    };
    pbf(&server, REBUILD).is(1, &["--capacity", "wholly old"]);
    assert_eq!(after("--capacity 5000 --error 1e-9 --no-enforce", 100), "warming 5000");
    assert_eq!(after("--no-enforce", 4000), "warming 5000");
    assert_eq!(after("", 3000), "enforcing 8000");
    assert_eq!(after("", 3000), "enforcing 6000");
}

#[test]
fn a_filter_that_an_add_created_needs_a_capacity() {
    let server = Server::start();
    server.client().run("PBF.ADD users 1");
    pbf(&server, REBUILD).is(1, &["give --capacity", "wholly old"]);
    let sized = "rebuild users --capacity 1000 --grace 0 -- cat";
    pbf_with(&server, sized, ids(1..=1000)).is(0, &["enforcing"]);
}

#[test]
fn an_id_with_quotes_of_its_own_survives_a_rebuild_from_tsv() {
    let server = Server::start();
    let words = "rebuild users --capacity 9 --error 1e-9 --grace 0 --column id -- cat";
    pbf_with(&server, words, "n\tid\n1\t\"a\"\n2\t\"b\"c\n").is(0, &["2 ids"]);
    let exists = testkit::cmd!("PBF.MEXISTS", "users", "\"a\"", "a", "\"b\"c");
    assert_eq!(server.client().send(&exists).text(), "1 1 1");
}

#[test]
fn a_text_id_with_a_stray_space_survives_a_rebuild() {
    let server = Server::start();
    let exists = testkit::cmd!("PBF.MEXISTS", "users", "bob ", "bob", " 7", "7");
    for (option, output) in [("", "bob \r\n 7\n"), ("--column id", "id,n\nbob ,1\n 7,2\n")] {
        let words = format!("rebuild users --capacity 9 --error 1e-9 --grace 0 {option} -- cat");
        pbf_with(&server, &words, output).is(0, &["2 ids"]);
        assert_eq!(server.client().send(&exists).text(), "1 1 0 1");
    }
}

#[test]
fn shards_are_created_filled_and_found_again() {
    let server = Server::start();
    let mut client = server.client();
    let create = "rebuild users --shards 16 --capacity 8000 --grace 0 -- cat";
    pbf_with(&server, create, ids(1..=8000)).is(0, &["users (16 shards)"]);
    for shard in 0..16 {
        let stats = client.map(&format!("GUARD.STATS {{users:{shard}}}"));
        assert_eq!((&stats["shard"], &*stats["layers"]), (&format!("{shard}/16"), "1"));
    }
    pbf_with(&server, "add users --shards 8", "1\n").is(1, &["one of 16 shards, not of 8"]);
    pbf_with(&server, REBUILD, ids(1..=9000)).is(0, &["users (16 shards)"]);
    assert_eq!(client.run("DBSIZE"), "16");
    (1..=9000).for_each(|id| assert_eq!(held(&mut client, &shard_key(id, 16), id..=id), 1));
}

#[test]
fn shards_that_writers_created_are_adopted() {
    let server = Server::start();
    let mut client = server.client();
    client.run("PBF.ADD {users:0} 4");
    pbf(&server, "rebuild users --capacity 999 --grace 0 -- seq 99").is(1, &["give --shards"]);
    pbf(&server, "rebuild users --capacity 999 --grace 0 --shards 2 -- seq 99").is(0, &[]);
    assert_eq!(client.map("GUARD.STATS {users:0}")["shard"], "0/2");
    assert_eq!(client.run("DBSIZE"), "2");
}

#[test]
fn wrong_arguments_exit_with_2() {
    let (server, mut client) = server_with_users();
    for words in [
        "--watch",
        "--error 5 -- cat",
        "--grace=-1 -- cat",
        "--shards 0 -- cat",
        "--capacity 0 -- cat",
    ] {
        pbf(&server, &format!("rebuild users {words}")).is(2, &["error:"]);
    }
    pbf(&server, "rebuild users").is(2, &["give --db and --table, or -- COMMAND"]);
    assert_wholly_old(&mut client);
}

#[test]
fn exact_stays_until_it_is_turned_off() {
    let server = Server::start();
    let mut client = server.client();
    let mut after = |options: &str| {
        let words = format!("rebuild users {options} --grace 0 -- seq 1 2 20000");
        pbf(&server, &words).is(0, &["enforcing"]);
        (
            client.map("GUARD.STATS users")["exact"].clone(),
            held(&mut client, "users", 1..=20_000) > 10_000,
        )
    };
    assert_eq!(after("--capacity 10000 --error 0.1"), ("0".into(), true));
    assert_eq!(after("--exact"), ("1".into(), false));
    assert_eq!(after(""), ("1".into(), false));
    assert_eq!(after("--no-exact"), ("0".into(), true));
}
