//! GUARD.LIST.

use testkit::guard::*;
use testkit::{Server, wait_until};

#[test]
fn it_lists_the_guards_filters_wherever_they_go() {
    let mut server = Server::start();
    let replica = server.replica("");
    let mut guard = Guard::enforcing(&server, "");
    guard.pipeline(["PBF.ADD plain 1", "PBF.ADD read 1", "GUARD.GET read 1 k"].map(String::from));
    guard.run("PBF.BEGIN building CAPACITY 10");
    assert_eq!(guard.run("GUARD.LIST"), "building f read");
    replica.catch_up_with(&server);
    let script = testkit::cmd!("EVAL_RO", "return redis.call('GUARD.LIST')", 0);
    assert_eq!(replica.client().send(&script).text(), "building f");

    guard.pipeline(["DEL building", "SET read x", "RENAME f g", "PBF.CARD g"].map(String::from));
    assert_eq!(guard.run("GUARD.LIST"), "g");
    guard.ok("SWAPDB 0 1");
    assert_eq!(guard.run("GUARD.LIST"), "");
    wait_until("the replica's snapshot is over", || guard.run("SAVE") == "OK");
    server.restart();
    let mut client = server.client();
    client.ok("SELECT 1");
    assert_eq!(client.run("GUARD.LIST"), "g");
}
