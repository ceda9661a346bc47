//! GUARD.CONFIG and the module configs behind it.

use testkit::guard::*;
use testkit::{Server, wait_until};

/// Each setting that has a module config, its default, and another value.
const SHARED: [(&str, &str, &str); 10] = [
    ("null-ttl", "60", "61"),
    ("value-ttl", "3600", "62"),
    ("jitter", "20", "3"),
    ("lease-ms", "3000", "640"),
    ("load-rate", "10000", "65"),
    ("max-loads", "1000", "66"),
    ("breaker-percent", "0", "67"),
    ("breaker-open-ms", "5000", "680"),
    ("audit-rate", "0", "9"),
    ("hold-ms", "0", "70"),
];

#[test]
fn a_setting_follows_its_module_config_until_the_filter_has_its_own() {
    let server = Server::start();
    let mut guard = Guard::warming(&server, "");
    for (name, default, other) in SHARED {
        let expect = |guard: &mut Guard, own: &str, missing: &str| {
            assert_eq!(guard.map("GUARD.CONFIG f")[name], own, "{name}");
            assert_eq!(guard.map("GUARD.CONFIG missing")[name], missing, "{name}");
        };
        expect(&mut guard, default, default);
        guard.ok(&format!("CONFIG SET cacheguard.{name} {other}"));
        expect(&mut guard, other, other);
        guard.configure(&format!("{} {default}", name.to_uppercase()));
        expect(&mut guard, default, other);
        guard.configure(&format!("{name} default"));
        expect(&mut guard, other, other);
    }
}

#[test]
fn a_changed_module_config_applies_to_the_next_read() {
    let server = Server::with("--cacheguard.jitter 0 --cacheguard.null-ttl 1000");
    let mut guard = Guard::warming(&server, "");
    guard.miss(1);
    guard.ok("CONFIG SET cacheguard.null-ttl 100");
    guard.miss(2);
    assert_within(guard.ttl_ms(1), 900_000..=1_000_000);
    assert_within(guard.ttl_ms(2), 50_000..=100_000);
}

#[test]
fn settings_are_checked_as_a_whole_and_set_all_or_none() {
    let server = Server::start();
    let mut guard = Guard::warming(&server, "item-format int item-min 10 item-max 20");
    let before = (guard.fingerprint(), guard.map("GUARD.CONFIG f"));
    let refused = [
        ("no-such-setting 1", "setting"),
        ("null-ttl", ""),
        ("null-ttl soon", "null-ttl"),
        ("item-format email", "item-format"),
        ("item-min 21", "item-min"),
        ("item-max 9", "item-max"),
        ("item-format uuid", "item-format"),
        ("item-maxlen -1", "item-maxlen"),
        ("max-key-length 5", "setting"),
    ];
    for (pairs, cause) in refused {
        let reply = guard.run(&format!("GUARD.CONFIG f jitter 1 {pairs}"));
        assert!(reply.starts_with("ERR") && reply.contains(cause), "{pairs} gave {reply}");
    }
    assert_eq!((guard.fingerprint(), guard.map("GUARD.CONFIG f")), before);

    // Each of these passes through a state that would be refused on its own.
    guard.configure("item-min 30 item-max 40");
    guard.configure("item-format uuid item-min default item-max default");
    let settings = guard.map("GUARD.CONFIG f");
    assert_eq!([&settings["item-format"], &settings["item-min"]], ["uuid", "nil"]);
}

#[test]
fn a_filter_and_the_module_refuse_the_same_values() {
    let server = Server::start();
    let mut guard = Guard::warming(&server, "");
    let everywhere = SHARED.map(|(name, ..)| [(name, "-1"), (name, "9223372036854775807")]);
    let edges =
        [("null-ttl", "0"), ("lease-ms", "0"), ("jitter", "101"), ("breaker-percent", "101")];
    for (name, value) in everywhere.as_flattened().iter().chain(&edges) {
        let reply = guard.run(&format!("GUARD.CONFIG f {name} {value}"));
        assert_has(&reply, &format!("ERR {name} must be in the range"));
        assert_has(&guard.run(&format!("CONFIG SET cacheguard.{name} {value}")), "ERR");
    }
}

#[test]
fn settings_travel_with_the_filter() {
    let mut server = Server::with("--appendonly yes --aof-use-rdb-preamble no");
    let replica = server.replica("");
    let pairs = SHARED.map(|(name, _, other)| format!("{name} {other}")).join(" ");
    let rules = "item-format int item-min -5 item-max 5000 item-maxlen 9";
    let mut guard = Guard::enforcing(&server, &format!("{pairs} {rules}"));
    guard.configure("jitter default");
    let expected = guard.map("GUARD.CONFIG f");
    let check = |server: &Server, after: &str| {
        assert_eq!(server.client().map("GUARD.CONFIG f"), expected, "after {after}");
    };

    replica.catch_up_with(&server);
    replica.client().ok("REPLICAOF NO ONE");
    check(&replica, "replication");
    replica.client().ok("DEBUG RELOAD");
    check(&replica, "an RDB");

    let build = guard.run("PBF.BEGIN f");
    guard.ok(&format!("PBF.COMMIT f {build} 0"));
    check(&server, "a rebuild");
    server.restart();
    check(&server, "the AOF");
    let mut guard = Guard::on(&server);
    guard.run("BGREWRITEAOF");
    wait_until("the AOF is rewritten", || {
        guard.info::<u8>("persistence", "aof_rewrite_in_progress") == 0
    });
    server.restart();
    check(&server, "a rewritten AOF");

    // What was not set on the filter is still not set.
    server.client().ok("CONFIG SET cacheguard.jitter 7");
    assert_eq!(server.client().map("GUARD.CONFIG f")["jitter"], "7");
}
