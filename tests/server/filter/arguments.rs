//! Any bytes are an item or a key, and a wrong argument gets an error that changes nothing.

use super::helpers::{AOF, Steps, assert_in_step, restart, start};
use testkit::Client;
use testkit::cmd;

/// Requires each `command => cause` to fail and to leave the data and the replication stream alone.
#[track_caller]
fn all_refused(client: &mut Client, lines: &str) {
    let state = |client: &mut Client| {
        (client.digest(), client.info::<u64>("persistence", "rdb_changes_since_last_save"))
    };
    let before = state(client);
    for (command, cause) in lines.lines().filter_map(|line| line.trim().split_once(" => ")) {
        client.refused(command, cause);
        assert_eq!(state(client), before, "after {command}");
    }
}

#[test]
fn a_wrong_argument_names_its_cause_and_changes_nothing() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    all_refused(
        &mut client,
        "PBF.RESERVE new 0 100 => ERR error rate must be in the range
         PBF.RESERVE new 1 100 => ERR error rate must be in the range
         PBF.RESERVE new -0.1 100 => ERR error rate must be in the range
         PBF.RESERVE new nan 100 => error rate
         PBF.RESERVE new inf 100 => error rate
         PBF.RESERVE new low 100 => error rate
         PBF.RESERVE new 0.01 0 => ERR capacity must be in the range
         PBF.RESERVE new 0.01 -1 => ERR capacity must be in the range
         PBF.RESERVE new 0.01 1.5 => capacity
         PBF.RESERVE new 0.01 99999999999999999999 => capacity
         PBF.RESERVE new 0.01 100 EXPANSION 32769 => ERR expansion must be in the range
         PBF.RESERVE new 0.01 100 EXPANSION -1 => ERR expansion must be in the range
         PBF.RESERVE new 0.01 100 EXPANSION => ERR wrong number
         PBF.RESERVE new 0.01 100 EXPANSON 2 => ERR syntax error
         PBF.RESERVE new 0.01 100 NOCREATE => ERR syntax error
         PBF.RESERVE new 0.01 100 NONSCALING EXPANSION 2 => NONSCALING cannot
         PBF.RESERVE new 0.01 100 EXPANSION 2 NONSCALING => NONSCALING cannot
         PBF.RESERVE new 0.01 100 SHARD 4 4 => shard
         PBF.RESERVE new 0.01 100 SHARD 0 0 => shard
         PBF.RESERVE new 0.01 100 SHARD 0 65536 => shard
         PBF.RESERVE new 0.01 100 SHARD 0 => ERR wrong number
         PBF.INSERT new CAPACITY 10 ITEMS => ERR
         PBF.INSERT new CAPACITY 10 a b => ERR syntax error
         PBF.INSERT new CAPACITY ITEMS a => capacity
         PBF.INSERT f EXPANSION 32769 ITEMS a => ERR expansion must be in the range
         PBF.INFO f COLOUR => ERR
         PBF.SCANDUMP f first => cursor
         PBF.SCANDUMP f -1 => cursor
         PBF.SCANDUMP f 123456789 => ERR
         PBF.LOADCHUNK new first data => cursor
         PBF.LOADCHUNK new 1 data => ERR
         PBF.ENFORCE f HARD => ERR syntax error
         PBF.ENFORCE f FORCE OFF => ERR
         PBF.ENFORCE new => ERR not found
         PBF.LOAD new ITEMS a => ERR not found
         PBF.LOAD f WORDS a => ERR syntax error
         PBF.LOAD f LINES a b => ERR
         PBF.LOAD f BUILD first ITEMS a => build
         PBF.LOAD f BUILD 1 ITEMS a => ERR no such build
         PBF.BEGIN f ERROR 1 => ERR error rate must be in the range
         PBF.BEGIN f CAPACITY 0 => ERR capacity must be in the range
         PBF.BEGIN f SIZE 10 => ERR syntax error
         PBF.BEGIN new => CAPACITY
         PBF.COMMIT f 1 0 => ERR no such build
         PBF.COMMIT f 1 -1 => count
         PBF.COMMIT f 1 0 LATER => ERR syntax error
         PBF.COMMIT new 1 0 => ERR no such build
         PBF.ABORT f 1 => ERR no such build
         PBF.ABORT new 1 => ERR no such build",
    );
    assert_eq!(client.stat("f", "state"), "enforcing");
}

/// The shortest valid call of each command, on the key `k`.
const CALLS: [&str; 16] = [
    "PBF.RESERVE k 0.01 100",
    "PBF.ADD k a",
    "PBF.MADD k a",
    "PBF.INSERT k ITEMS a",
    "PBF.EXISTS k a",
    "PBF.MEXISTS k a",
    "PBF.CARD k",
    "PBF.INFO k",
    "PBF.SCANDUMP k 0",
    "PBF.LOADCHUNK k 1 data",
    "PBF.ENFORCE k",
    "PBF.LOAD k ITEMS a",
    "PBF.BEGIN k",
    "PBF.COMMIT k 1 0",
    "PBF.ABORT k 1",
    "PBF.DEL k a",
];

#[test]
fn a_key_of_another_type_is_wrongtype_and_stays_as_it_is() {
    let (_server, mut client) = start("");
    for make in ["SET k text", "RPUSH k element", "GUARD.GET f 1 k"] {
        client.ok("FLUSHALL");
        client.get::<redis::Value>(make);
        all_refused(&mut client, &CALLS.map(|call| format!("{call} => WRONGTYPE")).join("\n"));
    }
}

#[test]
fn too_few_or_too_many_arguments_are_refused() {
    let (_server, mut client) = start("");
    client.enforcing("k", 0..10);
    let short = CALLS.map(|call| call.rsplit_once(' ').unwrap().0);
    let long = [
        "PBF.ADD k a b",
        "PBF.EXISTS k a b",
        "PBF.CARD k a",
        "PBF.SCANDUMP k 0 0",
        "PBF.LOADCHUNK k 1 data data",
        "PBF.ABORT k 1 1",
    ];
    for call in short.iter().chain(&long) {
        all_refused(&mut client, &format!("{call} => ERR wrong number of arguments"));
    }
    all_refused(&mut client, "PBF.INFO k SIZE ITEMS => ERR");
}

/// Bytes that a conversion to text would lose, cut short or merge.
const ODD: [&[u8]; 10] =
    [b"", b"\0", b"\0\0", b"a\0b", b"a\0c", b"\xff", b"\xfe", b"\r\n", b" ", "\u{100}".as_bytes()];

#[test]
fn keys_and_items_are_any_bytes_on_a_replica_and_after_a_restart_too() {
    let (mut server, mut client) = start(AOF);
    let replica = server.replica("");
    let long = vec![b'x'; 100_000];
    for name in ODD {
        client.send(&cmd!("PBF.INSERT", name, "ERROR", "1e-9", "ITEMS", name, long));
        assert_eq!(client.send(&cmd!("PBF.ENFORCE", name, "FORCE")).text(), "OK");
    }
    assert_in_step(&server, &replica);

    for mut client in [replica.client(), restart(&mut server)] {
        for name in ODD {
            let answers = cmd!("PBF.MEXISTS", name, ODD[..]).query::<Vec<bool>>(&mut client.0);
            assert_eq!(answers.unwrap(), ODD.map(|item| item == name), "{name:?}");
            assert_eq!(client.send(&cmd!("PBF.MEXISTS", name, long, long[1..])).text(), "1 0");
        }
    }
}

#[test]
fn odd_bytes_in_place_of_a_keyword_or_a_number_get_an_ordinary_error() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    for odd in ODD {
        for command in [
            cmd!("PBF.RESERVE", "new", odd, 100),
            cmd!("PBF.RESERVE", "new", 0.01, odd),
            cmd!("PBF.RESERVE", "new", 0.01, 100, odd),
            cmd!("PBF.INFO", "f", odd),
            cmd!("PBF.ENFORCE", "f", odd),
            cmd!("PBF.LOAD", "f", odd, "a"),
            cmd!("PBF.COMMIT", "f", odd, 0),
        ] {
            let reply = client.send(&command).text();
            assert!(reply.starts_with("ERR") && !reply.contains("internal"), "{odd:?}: {reply}");
        }
    }
    client.play("DBSIZE => 1");
}
