//! A wrong argument or type gets an error that names the cause, and changes nothing.

use testkit::Server;
use testkit::guard::*;

/// Checks each `(line, part of its error)`. `$t` stands for the live token of `k:1`.
fn assert_refused(prepare: &[&str], cases: &[(String, &str)]) {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, LONG_LEASE);
    let token = guard.miss(1);
    guard.pipeline(prepare.iter().map(|line| line.to_string()));
    let before = (guard.fingerprint(), guard.map("GUARD.STATS f"));
    for (line, cause) in cases {
        let reply = guard.run(&line.replace("$t", &token));
        let is_error = reply.starts_with("ERR ") || reply.starts_with("WRONGTYPE ");
        assert!(is_error && reply.contains(cause), "{line} gave {reply}");
        assert_eq!((guard.fingerprint(), guard.map("GUARD.STATS f")), before, "after {line}");
    }
    assert_eq!(guard.set(1, &token, "row"), "1", "the lease is intact");
}

/// Each of the five commands on a filter, an item and a key.
fn each_command<'a>(target: &str, cause: &'a str) -> [(String, &'a str); 5] {
    [("GET", ""), ("SET", "$t row"), ("NULL", "$t"), ("FAIL", "$t"), ("ADD", "")]
        .map(|(verb, rest)| (format!("GUARD.{verb} {target} {rest}"), cause))
}

#[test]
fn wrong_arguments() {
    let arity = "wrong number of arguments";
    // The item is new to the filter, so an add that came before the checks would show.
    let cases = [
        ("GET f new", arity),
        ("GET f 2 k:2 BLOCK", ""),
        ("GET f 2 k:2 WAIT 5", "syntax"),
        ("GET f 2 k:2 BLOCK soon", "BLOCK"),
        ("GET f 2 k:2 BLOCK -1", "BLOCK"),
        ("GET f 2 k:2 BLOCK 9223372036854775807", "BLOCK"),
        ("GET f 2 k:2 BLOCK 5 more", "syntax"),
        ("SET f new k:1 $t", arity),
        ("SET f new k:1 $t row EX", ""),
        ("SET f new k:1 $t row EX 0", "EX"),
        ("SET f new k:1 $t row EX 1.5", "EX"),
        ("SET f new k:1 $t row EX 9223372036854775807", "EX"),
        ("SET f new k:1 $t row PX -1", "PX"),
        ("SET f new k:1 $t row PX 9223372036854775807", "PX"),
        ("SET f new k:1 $t row EX 5 PX 5", "syntax"),
        ("SET f new k:1 $t row KEEPTTL", "syntax"),
        ("NULL f new k:1", arity),
        ("NULL f new k:1 $t EX 0", "EX"),
        ("NULL f new k:1 $t row", "syntax"),
        ("FAIL f new k:1", arity),
        ("FAIL f new k:1 $t more", "syntax"),
        ("ADD f new", arity),
        ("ADD f new k:1 more", arity),
        ("CONFIG", arity),
        ("STATS", arity),
        ("STATS f more", arity),
        ("LOG f -1", "count"),
        ("LOG f many", "count"),
        ("LOG f 1 more", ""),
    ];
    assert_refused(&[], &cases.map(|(line, cause)| (format!("GUARD.{line}"), cause)));
}

#[test]
fn a_filter_or_key_of_another_type() {
    let prepare = ["RPUSH list a", "SET text a", "PBF.RESERVE other 0.01 10"];
    let mut cases = Vec::new();
    cases.extend(each_command("f new f", ""));
    cases.extend(each_command("gone new gone", "different keys"));
    for target in ["f new list", "f new other", "list 1 k:1", "text 1 k:1", "k:1 1 k:2"] {
        cases.extend(each_command(target, "WRONGTYPE"));
    }
    for line in ["CONFIG list", "CONFIG text jitter 1", "STATS list", "LOG k:1"] {
        cases.push((format!("GUARD.{line}"), "WRONGTYPE"));
    }
    assert_refused(&prepare, &cases);
}

#[test]
fn a_key_or_item_over_the_length_limit() {
    let long = "x".repeat(1025);
    let cases = [format!("f {long} k:1"), format!("f new {long}")]
        .map(|target| each_command(&target, "max-key-length"));
    assert_refused(&[], cases.as_flattened());

    let server = Server::start();
    let mut guard = Guard::warming(&server, "");
    payload("MISS", &guard.run(&format!("GUARD.GET f {0} {0}", &long[1..])));
    assert_has(&guard.read(&long), "max-key-length");
    guard.ok("CONFIG SET cacheguard.max-key-length 2000");
    guard.miss(&long);
}

#[test]
fn a_replica_refuses_reads_that_may_write_and_serves_mget() {
    let primary = Server::start();
    let mut guard = Guard::enforcing(&primary, "");
    guard.cache(1, "row");
    guard.cache_null(2);
    let replica = primary.replica("");
    let mut reader = Guard::on(&replica);
    for (line, cause) in each_command("f 1 k:1", "READONLY") {
        assert_has(&reader.run(&line), cause);
    }
    assert_has(&reader.run("GUARD.CONFIG f jitter 1"), "READONLY");
    assert_eq!(reader.run("MGET k:1 k:2"), "row nil");
    assert_eq!(reader.stat("items"), "1000");
    assert_eq!(reader.run("GUARD.LOG f"), "");
}
