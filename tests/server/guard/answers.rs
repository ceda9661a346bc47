//! What GUARD.GET answers, in which order of precedence, and what a read leaves untouched.

use redis::Value;
use testkit::client::words;
use testkit::cmd;
use testkit::guard::*;
use testkit::{Reply, Server};

/// Gives each answer but `MISS` an item: the last load that `max-loads` allows is in flight.
fn one_of_each(server: &Server) -> (Guard, [(String, &'static str); 6]) {
    let mut guard = Guard::enforcing(server, &format!("{LONG_LEASE} item-format int max-loads 1"));
    guard.cache(1, "row");
    guard.cache_null(2);
    guard.miss(3);
    let absent = ABSENT.to_string();
    let items = [
        ("x", "INVALID"),
        ("1", "HIT"),
        ("2", "NULL"),
        ("3", "BUSY"),
        (&absent, "BLOCKED"),
        ("4", "SHED"),
    ];
    (guard, items.map(|(item, word)| (item.into(), word)))
}

#[test]
fn every_answer_is_a_word_and_a_typed_payload_in_both_protocols() {
    for connect in [Server::client, Server::client_resp3] {
        let server = Server::start();
        let (mut guard, items) = one_of_each(&server);
        let mut client = connect(&server);
        let mut check = |item: &str, word: &str| {
            let Reply(Value::Array(reply)) = client.send(&words(&line("GET", item, ""))) else {
                panic!("{word} is not an array");
            };
            let [first, second] = &reply[..] else { panic!("{reply:?} is not a pair") };
            assert_eq!(*first, Value::SimpleString(word.into()));
            match (word, second) {
                ("INVALID" | "NULL" | "BLOCKED", Value::Nil) => {}
                ("BUSY" | "SHED", Value::Int(1..)) => {}
                ("HIT", Value::BulkString(value)) => assert_eq!(value, b"row"),
                ("MISS", Value::BulkString(token)) => assert!(token.len() >= 16),
                _ => panic!("{word} came with {second:?}"),
            }
        };
        items.iter().for_each(|(item, word)| check(item, word));
        guard.configure("max-loads 2");
        check("4", "MISS");
    }
}

#[test]
fn the_first_row_of_the_table_that_applies_decides() {
    let server = Server::start();
    let (mut guard, _) = one_of_each(&server);
    // Each key in turn, asked for under an item that is malformed, and one that the filter lacks.
    for (key, word) in [("k:1", "HIT"), ("k:2", "NULL"), ("k:3", "BUSY"), ("k:4", "BLOCKED")] {
        assert_eq!(guard.run(&format!("GUARD.GET f x {key}")), "INVALID nil");
        payload(word, &guard.run(&format!("GUARD.GET f {ABSENT} {key}")));
    }
}

#[test]
fn only_a_miss_writes_or_trips_watch() {
    let server = Server::start();
    let (mut guard, items) = one_of_each(&server);
    let mut watcher = Guard::on(&server);
    let mut watched = |keys: &str, act: &mut dyn FnMut()| {
        watcher.ok(&format!("WATCH {keys}"));
        act();
        watcher.pipeline(["MULTI", "PING", "EXEC"].map(String::from)).remove(2) == "nil"
    };
    let before = guard.fingerprint();
    for (item, word) in items {
        let tripped = watched(&format!("f k:{item}"), &mut || assert_eq!(guard.word(&item), word));
        assert!(!tripped, "{word} tripped WATCH");
    }
    assert!(!watched("f k:3", &mut || {
        let void = "0".repeat(32);
        assert_eq!(
            [guard.set(3, &void, "v"), guard.null(3, &void), guard.fail(3, &void)],
            ["0"; 3]
        );
    }));
    assert_eq!(guard.fingerprint(), before);

    guard.configure("max-loads 0");
    assert!(watched("k:4", &mut || drop(guard.miss(4))));
    assert!(watched("k:1", &mut || drop(guard.add(1))));
    assert!(!watched("f", &mut || drop(guard.miss(5))), "a miss leaves the filter alone");
}

#[test]
fn a_hit_is_any_plain_string_and_keeps_its_ttl() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    for value in ["", "NONE", "12345", "-1", &"long".repeat(100_000)] {
        assert_eq!(guard.send(&cmd!("SET", "k:1", value, "PXAT", 1u64 << 42)).text(), "OK");
        assert_eq!(guard.read(1), format!("HIT {value}"));
        assert_eq!(guard.get::<u64>("PEXPIRETIME k:1"), 1 << 42);
    }
}

#[test]
fn a_placeholder_is_never_mistaken_for_a_value() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    guard.miss(1);
    guard.cache_null(2);
    assert_eq!(guard.run("MGET k:1 k:2"), "nil nil");
    assert_has(&guard.run("GET k:2"), "WRONGTYPE");
}

#[test]
fn filters_items_keys_and_values_are_any_bytes() {
    let server = Server::start();
    let replica = server.replica("");
    let mut client = server.client();
    // Several of these would be one string after a lossy conversion, or cut at a NUL.
    let all_bytes: Vec<u8> = (0..=255).collect();
    let samples: [&[u8]; 8] =
        [b"", b"\0", b"\0a", b"\xff", b"\xfe", b"a b\r\n", "\u{100}%s".as_bytes(), &all_bytes];
    let filter: &[u8] = b"f\0\xff";
    client.send(&cmd!("PBF.RESERVE", filter, 1e-9, 100));
    assert_eq!(client.send(&cmd!("PBF.ENFORCE", filter)).text(), "OK");
    for bytes in samples {
        let get = cmd!("GUARD.GET", filter, bytes, bytes);
        assert_eq!(client.send(&get).text(), "BLOCKED nil");
        assert_eq!(client.send(&cmd!("GUARD.ADD", filter, bytes, bytes)).text(), "0");
        let answer = client.send(&get).text();
        let set = cmd!("GUARD.SET", filter, bytes, bytes, payload("MISS", &answer), bytes);
        assert_eq!(client.send(&set).text(), "1");
        let hit: (String, Vec<u8>) = get.query(&mut client.0).unwrap();
        assert_eq!(hit, ("HIT".into(), bytes.to_vec()));
    }
    replica.catch_up_with(&server);
    assert_eq!(replica.client().run("DEBUG DIGEST"), client.run("DEBUG DIGEST"));
}

#[test]
fn a_warming_filter_refuses_nothing() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    assert_eq!(guard.word(ABSENT), "BLOCKED");
    guard.ok("PBF.ENFORCE f OFF");
    guard.miss(ABSENT);
}

#[test]
fn no_guard_command_creates_a_missing_filter() {
    let server = Server::start();
    let mut guard = Guard::on(&server);
    guard.cache(1, "row");
    guard.cache_null(2);
    let token = guard.miss(3);
    assert_eq!(guard.fail(3, &token), "1");
    assert_eq!(guard.read_all([1, 2]), ["HIT row", "NULL nil"]);
    assert_eq!([guard.add(1), guard.add(1)], ["1", "0"]);
    assert_eq!(guard.run("GUARD.CONFIG f jitter 5"), "ERR not found");
    assert_eq!(guard.stat("state"), "missing");
    assert_eq!(guard.run("EXISTS f"), "0");
}

#[test]
fn guard_add_overfills_a_filter_that_cannot_grow() {
    let server = Server::start();
    let mut guard = Guard::on(&server);
    guard.ok("PBF.RESERVE f 0.001 10 NONSCALING");
    guard.ok("PBF.ENFORCE f");
    assert_eq!(guard.pipeline((0..50).map(|id| line("ADD", id, ""))), ["0"; 50]);
    assert_eq!(guard.stat("state"), "enforcing");
    assert_eq!(tally(&guard.read_all(0..50), "MISS"), 50);
}

#[test]
fn format_rules_answer_invalid_and_write_nothing() {
    const UUID: &str = "123e4567-e89b-12d3-a456-426614174000";
    let (upper, bare) = (UUID.to_uppercase(), UUID.replace('-', ""));
    let rules: [(&str, &[&str], &[&str]); 6] = [
        ("item-format any", &["", "a b", "007"], &[]),
        (
            "item-format int",
            &["0", "7", "-7"],
            &["", "07", "+7", "-0", "7.0", " 7", "7\0", "-", "٧"],
        ),
        ("item-format int item-min 1 item-max 500", &["1", "500"], &["0", "-1", "501"]),
        ("item-format int item-max 9", &["-99", "9"], &["10", "18446744073709551617"]),
        ("item-format uuid", &[UUID], &["", &upper, &bare, &UUID[1..], &UUID.replace('e', "g")]),
        ("item-maxlen 3", &["", "abc", "€"], &["abcd", "€a"]),
    ];
    let server = Server::start();
    for (rule, valid, invalid) in rules {
        server.client().ok("FLUSHALL");
        let mut guard = Guard::warming(&server, rule);
        for item in invalid {
            let answer = guard.send(&cmd!("GUARD.GET", "f", item, item)).text();
            assert_eq!(answer, "INVALID nil", "{item:?} under {rule}");
        }
        assert_eq!(guard.run("DBSIZE"), "1");
        for item in valid {
            let answer = guard.send(&cmd!("GUARD.GET", "f", item, item)).text();
            assert_eq!(split(&answer).0, "MISS", "{item:?} under {rule}");
        }
    }
}

#[test]
fn guard_add_of_a_malformed_item_does_its_work_and_then_complains() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "item-format int");
    guard.ok("SET k:x old");
    let reply = guard.add("x");
    assert!(reply.starts_with("ERR") && reply.contains("item-format"), "{reply}");
    assert_eq!(guard.run("EXISTS k:x"), "0");
    guard.configure("item-format any");
    guard.miss("x");
}

#[test]
fn hits_keep_their_key_and_their_filter_from_eviction() {
    let server = Server::with("--maxmemory-policy allkeys-lfu --lfu-log-factor 0");
    let mut guard = Guard::enforcing(&server, "");
    guard.cache(1, "row");
    guard.read_all([1; 100]);
    for key in ["f", "k:1"] {
        assert!(guard.get::<u8>(&format!("OBJECT FREQ {key}")) >= 100, "{key}");
    }
}
