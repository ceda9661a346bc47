//! No command of the module gets past an ACL, and the internal ones check their input.

use testkit::guard::*;
use testkit::{Server, manual};

/// A well-formed use of every command, and whether it is one that writes.
const USES: [(&str, bool); 30] = [
    ("PBF.RESERVE fresh 0.01 10", true),
    ("PBF.ADD f new", true),
    ("PBF.MADD f new", true),
    ("PBF.INSERT f ITEMS new", true),
    ("PBF.EXISTS f 1", false),
    ("PBF.MEXISTS f 1", false),
    ("PBF.TEST f ITEMS 1", false),
    ("PBF.CARD f", false),
    ("PBF.INFO f", false),
    ("PBF.SCANDUMP f 0", false),
    ("PBF.LOADCHUNK fresh 1 data", true),
    ("PBF.ENFORCE f OFF", true),
    ("PBF.DEL f 1", true),
    ("PBF.LOAD f ITEMS new", true),
    ("PBF.BEGIN f", true),
    ("PBF.COMMIT f 1 0", true),
    ("PBF.ABORT f 1", true),
    ("PBF.APPLY f PUT new", true),
    ("PBF.FOLLOW f CLAIM 1", true),
    ("GUARD.FEED f k:1 batch", true),
    ("GUARD.GET f 1 k:1", true),
    ("GUARD.MGET f 1 k:1 2 k:2", true),
    ("GUARD.SET f new k:1 token value", true),
    ("GUARD.NULL f 1 k:1 token", true),
    ("GUARD.FAIL f 1 k:1 token", true),
    ("GUARD.ADD f new k:1", true),
    ("GUARD.CONFIG f jitter 1", true),
    ("GUARD.STATS f", false),
    ("GUARD.LOG f", false),
    ("GUARD.APPLY k:2 NULL", true),
];

/// A server with the aliases on, and a use of each command that it lists for the module.
fn stage() -> (Server, Guard, Vec<(String, bool)>) {
    let server = Server::with("--cacheguard.bf-aliases yes");
    let mut admin = Guard::enforcing(&server, "");
    admin.cache(1, "secret");
    let mut names: Vec<String> = admin.get("COMMAND LIST FILTERBY MODULE cacheguard");
    // Like SCAN, it has no key.
    names.retain(|name| name != "guard.list");
    assert!(names.len() > USES.len());
    let use_of = |name: &String| {
        let name = name.to_uppercase();
        let is_it = |(line, _): &&(&str, bool)| {
            [name.as_str(), &format!("P{name}")].contains(&split(line).0)
        };
        let (line, writes) =
            USES.iter().find(is_it).unwrap_or_else(|| panic!("add {name} to USES"));
        (format!("{name} {}", split(line).1), *writes)
    };
    let uses = names.iter().map(use_of).collect();
    (server, admin, uses)
}

fn log_in(server: &Server, rules: &str) -> Guard {
    let mut user = Guard::on(server);
    user.ok(&format!("ACL SETUSER someone reset on >password {rules}"));
    user.ok("AUTH someone password");
    user
}

/// Under `rules`, just the commands that `is_allowed` picks get past the ACL, directly and from a
/// script that declares no keys, and the others change nothing.
#[track_caller]
fn assert_rights(rules: &str, is_allowed: impl Fn(&str, bool) -> bool) {
    let (server, mut admin, uses) = stage();
    let mut user = log_in(&server, rules);
    for (line, writes) in uses {
        let before = admin.fingerprint();
        let reply = user.run(&line);
        let is_refused = reply.starts_with("NOPERM");
        assert_eq!(!is_refused, is_allowed(&line, writes), "{rules}: {line} gave {reply}");
        if is_refused {
            let words: Vec<&str> = line.split(' ').collect();
            let reply =
                user.send(&testkit::cmd!("EVAL", "return redis.call(unpack(ARGV))", 0, words));
            let reply = reply.text();
            assert!(reply.contains("user") || reply.contains("User"), "{line} gave {reply}");
        }
        if is_refused || !writes {
            assert_eq!(admin.fingerprint(), before, "{rules}: {line}");
        }
    }
}

fn has_categories() -> bool {
    !Server::start().client().info::<String>("server", "redis_version").starts_with("7.0.")
}

#[test]
fn a_user_without_rights_to_the_keys_can_run_nothing() {
    assert_rights("+@all ~other*", |_, _| false);
}

#[test]
fn a_guard_command_needs_rights_to_both_of_its_keys_and_none_to_its_item() {
    assert_rights("+@all ~f*", |line, _| !line.contains(" k:"));
    assert_rights("+@all ~k:*", |line, _| line.starts_with("GUARD.APPLY"));
    assert_rights("+@all ~f* ~k:*", |_, _| true);
}

#[test]
fn read_only_key_rights_stop_every_write_on_every_server() {
    assert_rights("+@all %R~*", |_, writes| !writes);
    assert_rights("+@all ~f* %R~k:*", |line, _| !line.contains(" k:"));
}

#[test]
fn write_only_key_rights_reveal_nothing() {
    let (server, _, uses) = stage();
    let mut user = log_in(&server, "+@all %W~*");
    let reveals = |(line, writes): &&(String, bool)| {
        !writes || ["GUARD.GET", "GUARD.CONFIG", "PBF.ADD", "PBF.MADD"].contains(&split(line).0)
    };
    for (line, _) in uses.iter().filter(reveals) {
        assert_has(&user.run(line), "NOPERM");
    }
}

/// Redis 7.0 puts a module's commands in no category. The first half is why the manual asks for
/// `%R~` there, and the second why it names each command.
#[test]
fn categories_work_wherever_the_server_has_them() {
    let has_categories = has_categories();
    assert_rights("~* +@all -@write", |_, writes| !(writes && has_categories));
    assert_rights("~* +@read +eval", |_, writes| !writes && has_categories);
}

#[test]
fn the_rules_in_the_manual_do_what_it_says() {
    assert_rights(&manual::acl_rules("viewer"), |_, writes| !writes);

    let (server, mut admin, uses) = stage();
    let mut app = log_in(&server, &manual::acl_rules("app"));
    let allowed = "GUARD.GET GUARD.MGET GUARD.SET GUARD.NULL GUARD.FAIL GUARD.ADD PBF.ADD PBF.DEL";
    for filter in ["users", "{users:7}", "orders"] {
        let mut is_allowed = |line: &str| {
            let line = format!("{line} ").replace(" f ", &format!(" {filter} "));
            !app.run(&line.replace(" k:", &format!(" {filter}:"))).starts_with("NOPERM")
        };
        admin.run(&format!("PBF.RESERVE {filter} 0.01 100"));
        for (line, _) in &uses {
            let expected = allowed.split(' ').any(|name| name == split(line).0);
            assert_eq!(is_allowed(line), expected && filter != "orders", "{line} on {filter}");
        }
        for line in ["MGET k:42", "DEL k:42"] {
            assert_eq!(is_allowed(line), filter != "orders", "{line} on {filter}");
        }
    }
    app.ok("SELECT 3");
    assert_has(&app.run("FLUSHALL"), "NOPERM");
}

#[test]
fn a_read_only_script_cannot_write() {
    let (_server, mut admin, uses) = stage();
    let before = admin.fingerprint();
    for (line, writes) in uses {
        let words: Vec<&str> = line.split(' ').collect();
        let reply =
            admin.send(&testkit::cmd!("EVAL_RO", "return redis.call(unpack(ARGV))", 0, words));
        assert_eq!(reply.text().contains("Write commands are not allowed"), writes, "{line}");
    }
    assert_eq!(admin.fingerprint(), before);
}

#[test]
fn the_internal_commands_refuse_bad_input_and_change_nothing() {
    let (_server, mut admin, _) = stage();
    admin.run("RPUSH list a");
    // A plan is: seed, rate, expansion, capacity, lines, probes, bits.
    let refused = [
        "PBF.APPLY f",
        "PBF.APPLY f SHRINK",
        "PBF.APPLY f PUT",
        "PBF.APPLY f PUT a b",
        "PBF.APPLY fresh PUT a",
        "PBF.APPLY list PUT a",
        "PBF.APPLY f CREATE RESERVED 1 0.01 2 10 1 1 7",
        "PBF.APPLY list CREATE RESERVED 1 0.01 2 10 1 1 7",
        "PBF.APPLY fresh CREATE SOMEHOW 1 0.01 2 10 1 1 7",
        "PBF.APPLY fresh CREATE RESERVED 1 0.01 2 10 1 1",
        "PBF.APPLY fresh CREATE RESERVED 1 nan 2 10 1 1 7",
        "PBF.APPLY fresh CREATE RESERVED 1 0.9 2 10 1 1 7",
        "PBF.APPLY fresh CREATE RESERVED 1 0.01 40000 10 1 1 7",
        "PBF.APPLY fresh CREATE RESERVED 1 0.01 2 0 1 1 7",
        "PBF.APPLY fresh CREATE RESERVED 1 0.01 2 10 0 1 7",
        "PBF.APPLY fresh CREATE RESERVED 1 0.01 2 10 1 0 7",
        "PBF.APPLY fresh CREATE RESERVED 1 0.01 2 10 1 65 7",
        "PBF.APPLY fresh CREATE RESERVED 1 0.01 2 10 1 1 8",
        "PBF.APPLY fresh CREATE RESERVED 1 0.01 2 10 1 1 7 SHARD 4 4",
        "PBF.APPLY fresh CREATE RESERVED 1 0.01 2 10 100000000 1 7",
        "PBF.APPLY fresh BEGIN 1 0.01 2 10 1 1 7",
        "PBF.APPLY f BEGIN 1 0.01 2 10 100000000 1 7",
        "PBF.APPLY f GROW LIVE 10 100000000 1 7",
        "PBF.APPLY f GROW LIVE 10 4294967296 1 7",
        "PBF.APPLY f GROW BUILD 10 1 1 7",
        "GUARD.APPLY k:2",
        "GUARD.APPLY k:2 VALUE",
        "GUARD.APPLY k:2 NULL PXAT",
        "GUARD.APPLY k:2 NULL PXAT -1",
        "GUARD.APPLY k:2 NULL PXAT 9223372036854775808",
        "GUARD.APPLY k:2 NULL PXAT 4398046511104 more",
        "GUARD.APPLY list NULL PXAT 4398046511104",
        "GUARD.APPLY f NULL PXAT 4398046511104",
    ];
    let before = admin.fingerprint();
    for line in refused {
        let reply = admin.run(line);
        let is_error = reply.starts_with("ERR ") || reply.starts_with("WRONGTYPE ");
        assert!(is_error && !reply.contains("internal error"), "{line} gave {reply}");
        assert_eq!(admin.fingerprint(), before, "after {line}");
    }
    admin.ok("PBF.APPLY fresh CREATE RESERVED 1 0.01 2 10 1 1 7");
    admin.ok("GUARD.APPLY k:2 NULL PXAT 4398046511104");
}

#[test]
fn a_placeholder_that_a_client_applies_always_expires() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("GUARD.APPLY k NULL");
    assert!((1..=60).contains(&client.get::<i64>("TTL k")));
}
