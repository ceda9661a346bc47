//! The commands that follow RedisBloom's, down to the type of each reply in both protocols.

use super::helpers::{Steps, start};
use redis::Value;
use testkit::client::words;
use testkit::cmd;
use testkit::{Client, Server};

/// A reply with its types, marked as on the wire.
fn typed(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(" ");
    match value {
        Value::Okay => "+OK".into(),
        Value::Nil => "_".into(),
        Value::Int(n) => format!(":{n}"),
        Value::Boolean(yes) => if *yes { "#t" } else { "#f" }.into(),
        Value::SimpleString(text) => format!("+{text}"),
        Value::Array(items) => format!("[{}]", list(items.iter().map(typed).collect())),
        Value::Map(pairs) => {
            let pair = |(name, value): &(Value, Value)| list(vec![typed(name), typed(value)]);
            format!("{{{}}}", list(pairs.iter().map(pair).collect()))
        }
        Value::ServerError(error) => format!("-{} {}", error.code(), error.details().unwrap_or("")),
        other => format!("{other:?}"),
    }
}

fn reply(client: &mut Client, line: &str) -> String {
    typed(&client.send(&words(line)).0)
}

/// Plays `command => reply` lines under RESP3, and again under RESP2, where a bool is an integer.
#[track_caller]
fn in_both_protocols(transcript: &str) {
    let server = Server::start();
    let resp2 = transcript.replace("#t", ":1").replace("#f", ":0");
    for (mut client, transcript) in [(server.client_resp3(), transcript), (server.client(), &resp2)]
    {
        client.ok("FLUSHALL");
        for (command, expected) in transcript.lines().filter_map(|line| line.split_once(" => ")) {
            assert_eq!(reply(&mut client, command), expected, "{}", command.trim());
        }
    }
}

#[test]
fn adds_and_lookups_answer_with_bools() {
    in_both_protocols(
        "PBF.RESERVE f 1e-9 100 => +OK
         PBF.RESERVE f 1e-9 100 => -ERR item exists
         PBF.ADD f a => #t
         PBF.ADD f a => #f
         PBF.MADD f a b c b => [#f #t #t #f]
         PBF.MADD f d => [#t]
         PBF.INSERT f ITEMS d e => [#f #t]
         PBF.EXISTS f a => #t
         PBF.EXISTS f z => #f
         PBF.MEXISTS f a z e => [#t #f #t]
         PBF.MEXISTS f z => [#f]
         PBF.CARD f => :5",
    );
}

#[test]
fn reads_of_a_missing_key_create_nothing() {
    in_both_protocols(
        "PBF.EXISTS f a => #f
         PBF.MEXISTS f a b => [#f #f]
         PBF.CARD f => :0
         PBF.INFO f => -ERR not found
         PBF.INFO f ITEMS => -ERR not found
         PBF.SCANDUMP f 0 => -ERR not found
         PBF.INSERT f NOCREATE ITEMS a => -ERR not found
         DBSIZE => :0",
    );
}

#[test]
fn a_full_filter_ends_the_array_with_an_error_and_keeps_the_earlier_items() {
    in_both_protocols(
        "PBF.RESERVE f 1e-9 2 NONSCALING => +OK
         PBF.MADD f a b a c d => [#t #t #f -ERR non scaling filter is full]
         PBF.ADD f c => -ERR non scaling filter is full
         PBF.ADD f a => #f
         PBF.MEXISTS f a b c d => [#t #t #f #f]
         PBF.CARD f => :2
         PBF.INSERT g ERROR 1e-9 CAPACITY 1 NONSCALING ITEMS a b c => [#t -ERR non scaling filter is full]
         PBF.RESERVE h 1e-9 1 EXPANSION 0 => +OK
         PBF.INSERT h ITEMS a b => [#t -ERR non scaling filter is full]",
    );
}

#[test]
fn info_has_five_pairs_in_order_and_gives_one_on_request() {
    let (server, mut resp2) = start("");
    let mut resp3 = server.client_resp3();
    resp2.ok("PBF.RESERVE grown 1e-9 10 EXPANSION 3");
    resp2.add("grown", 0..11);
    resp2.ok("PBF.RESERVE fixed 0.01 50 NONSCALING");

    for (key, capacity, layers, items, expansion) in
        [("grown", 40, 2, 11, ":3"), ("fixed", 50, 1, 0, "_")]
    {
        let fields = [
            ("CAPACITY", "Capacity", format!(":{capacity}")),
            ("size", "Size", format!(":{}", resp2.figure(key, "SIZE"))),
            ("Filters", "Number of filters", format!(":{layers}")),
            ("ITEMS", "Number of items inserted", format!(":{items}")),
            ("EXPANSION", "Expansion rate", expansion.to_owned()),
        ];
        let all = fields.each_ref().map(|(_, name, value)| format!("+{name} {value}")).join(" ");
        assert_eq!(reply(&mut resp2, &format!("PBF.INFO {key}")), format!("[{all}]"));
        assert_eq!(reply(&mut resp3, &format!("PBF.INFO {key}")), format!("{{{all}}}"));
        for (field, name, value) in fields {
            let line = format!("PBF.INFO {key} {field}");
            assert_eq!(reply(&mut resp2, &line), format!("[{value}]"));
            assert_eq!(reply(&mut resp3, &line), format!("{{+{name} {value}}}"));
        }
    }
}

#[test]
fn a_dump_is_pairs_of_an_integer_and_bytes_that_end_with_zero_and_nothing() {
    let server = Server::start();
    for mut client in [server.client(), server.client_resp3()] {
        client.ok("FLUSHALL");
        client.add("f", 0..50);
        let Value::Array(pair) = client.send(&words("PBF.SCANDUMP f 0")).0 else { panic!() };
        assert!(matches!(pair[..], [Value::Int(1..), Value::BulkString(_)]), "{pair:?}");

        let chunks = client.chunks("f");
        let last = chunks.last().unwrap();
        let end = client.send(&cmd!("PBF.SCANDUMP", "f", last.0)).0;
        assert_eq!(end, Value::Array(vec![Value::Int(0), Value::BulkString(vec![])]));
        assert_eq!(client.load_chunk("other", last), "ERR not found");
        client.load_chunks("other", &chunks);
        client.holds("other", 0..50);
    }
}

#[test]
fn an_add_creates_a_filter_with_the_defaults() {
    let (_server, mut client) = start("");
    for line in ["PBF.ADD f a", "PBF.MADD f a", "PBF.INSERT f ITEMS a"] {
        client.play(&format!(
            "{line} => 1
             PBF.INFO f CAPACITY => 100
             PBF.INFO f EXPANSION => 2"
        ));
        assert_eq!(client.stat("f", "error_rate"), "0.01");
        client.play("DEL f => 1");
    }
}

#[test]
fn insert_takes_options_in_any_order_and_case_and_ignores_them_on_an_existing_filter() {
    let (_server, mut client) = start("");
    client.play(
        "PBF.INSERT f CAPACITY 500 ERROR 0.125 EXPANSION 4 ITEMS a => 1
         pbf.insert g expansion 4 Error 0.125 capacity 500 items a => 1
         PBF.INSERT f CAPACITY 9 ERROR 0.2 NONSCALING ITEMS a => 0
         PBF.INSERT g NOCREATE ITEMS a => 0
         PBF.INSERT f CAPACITY 0 ITEMS b => ERR capacity must be in the range...
         PBF.INSERT f ERROR 2 ITEMS b => ERR error rate must be in the range...",
    );
    for key in ["f", "g"] {
        let figures = ["CAPACITY", "EXPANSION", "ITEMS"].map(|field| client.figure(key, field));
        assert_eq!(figures, [500, 4, 1]);
        assert_eq!(client.stat(key, "error_rate"), "0.125");
    }
}

#[test]
fn words_after_items_are_items_and_a_name_is_a_name() {
    let (_server, mut client) = start("");
    client.play(
        "PBF.INSERT f ERROR 1e-9 ITEMS ITEMS NOCREATE CAPACITY => 1 1 1
         PBF.RESERVE NONSCALING 0.01 10 => OK
         PBF.INFO NONSCALING EXPANSION => 2
         PBF.RESERVE EXPANSION 0.01 10 => OK
         PBF.INFO EXPANSION EXPANSION => 2",
    );
}

#[test]
fn rates_and_expansions_reach_the_ends_of_their_ranges() {
    let (_server, mut client) = start("");
    client.play(
        "PBF.RESERVE loose 0.9 100 => OK
         PBF.RESERVE steep 0.01 100 expansion 32768 => OK
         PBF.INFO steep EXPANSION => 32768
         PBF.RESERVE fixed 0.01 100 nonscaling EXPANSION 0 => OK
         PBF.INFO fixed EXPANSION => nil",
    );
    assert_eq!(client.stat("loose", "error_rate"), "0.25");
}

#[test]
fn a_non_scaling_filter_takes_exactly_its_capacity() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-12 1000 NONSCALING");
    assert_eq!(client.add("f", 0..1000), 1000);
    client.play("PBF.ADD f 1000 => ERR non scaling filter is full \n PBF.CARD f => 1000");
}

#[test]
fn adding_one_id_a_thousand_times_moves_neither_count_nor_size() {
    let (_server, mut client) = start("");
    // The first guard command also makes the filter's counters.
    client.play("PBF.RESERVE f 0.01 1 => OK \n GUARD.ADD f 7 k => 0");
    let before = (client.run("PBF.INFO f"), client.usage("f"), client.digest());
    for _ in 0..250 {
        client.play(
            "PBF.ADD f 7 => 0
             PBF.MADD f 7 => 0
             PBF.LOAD f ITEMS 7 => 1
             GUARD.ADD f 7 k => 0",
        );
    }
    assert_eq!((client.run("PBF.INFO f"), client.usage("f"), client.digest()), before);
}

#[test]
fn writes_and_growth_keep_the_ttl() {
    let (_server, mut client) = start("");
    client.play("PBF.RESERVE f 1e-9 2 => OK \n EXPIREAT f 99999999999 => 1");
    for line in [
        "PBF.ADD f a",
        "PBF.MADD f b c d",
        "PBF.INSERT f ITEMS e f g",
        "PBF.LOAD f ITEMS h",
        "PBF.DEL f a",
        "PBF.ENFORCE f",
    ] {
        client.get::<Value>(line);
        assert_eq!(client.run("EXPIRETIME f"), "99999999999", "after {line}");
    }
    assert_eq!(client.figure("f", "FILTERS"), 3);
}
