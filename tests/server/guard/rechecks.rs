//! A filter that lacks real rows finds that out by itself.

use testkit::Server;
use testkit::guard::*;

#[test]
fn a_row_that_nobody_added_is_found_and_then_so_are_the_others() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    assert_eq!(guard.read_all([ABSENT; 2]), ["BLOCKED nil"; 2]);
    guard.cache(ABSENT, "row");
    assert_eq!(guard.stat("state"), "enforcing");
    assert_has(&guard.stat("advice"), "missing a row, '1000000'");
    assert_has(
        &server.log(),
        "filter 'f' is incomplete. The filter was caught missing a row, '1000000'",
    );
    assert_eq!((guard.count("needs_rebuild"), guard.total("filters_caught_out")), (1, 1));
    guard.cache(ABSENT + 1, "another");

    let build = guard.run("PBF.BEGIN f");
    guard.ok(&format!("PBF.COMMIT f {build} 0"));
    assert_eq!((guard.word(ABSENT + 2), guard.stat("advice")), ("BLOCKED".into(), String::new()));
}

#[test]
fn an_item_is_named_as_text() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    let mut read = || guard.send(&testkit::cmd!("GUARD.GET", "f", b"a\r\n\x1b\0", "k")).text();
    let answers = [read(), read(), read()];
    let token = payload("MISS", &answers[2]);
    guard.send(&testkit::cmd!("GUARD.SET", "f", b"a\r\n\x1b\0", "k", token, "row"));
    assert_has(&server.log(), r"'a\r\n\x1b\x00'");
}

#[test]
fn a_junk_item_is_invalid_at_any_length() {
    let server = Server::start();
    let mut guard = Guard::enforcing(&server, "");
    let junk = "x".repeat(1100);
    assert_has(&guard.read(&junk), "max-key-length");
    for rule in ["item-maxlen 200", "item-maxlen default item-format uuid"] {
        guard.configure(rule);
        assert_eq!(guard.read(&junk), "INVALID nil");
        assert_eq!(guard.run(&format!("GUARD.MGET f {junk} k:{junk}")), "INVALID nil");
    }
}
