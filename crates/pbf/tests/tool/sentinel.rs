//! Every command takes a Sentinel's address, and follows its failovers.

use crate::pbf::{Running, command, held, ids, rebuild, signal};
use testkit::{Sentinel, wait_until};

#[test]
fn commands_go_on_with_the_new_primary_when_the_old_one_hangs() {
    let group = Sentinel::start();
    let url = group.url();
    let mut first = rebuild(&url, "users --capacity 9000 --error 1e-9");
    first.write(ids(1..=1000));
    first.end().is(0, &["wholly new; enforcing"]);

    let watch = Running::start(&mut command(&url, "stats users --watch --interval 0.05"));
    let mut adding = Running::start(&mut command(&url, "add users --timeout 600"));
    adding.load(1001..=2000, &group.nodes[0]);
    let mut building = rebuild(&url, "users --timeout 600");
    building.load(1..=3000, &group.nodes[0]);
    group.nodes[1].catch_up_with(&group.nodes[0]);

    signal("STOP", group.nodes[0].pid().into());
    adding.write(ids(2001..=3000));
    group.replace_silent_primary();
    adding.end().is(0, &["2,000 ids"]);
    building.end().is(1, &["in doubt", "users is wholly old"]);
    wait_until("the watch shows the new primary", || watch.stdout().contains("users: suspect"));
    assert_eq!(held(&mut group.nodes[1].client(), "users", 1..=4000), 3000);

    let mut last = rebuild(&url, "users");
    last.write(ids(1..=3000));
    last.end().is(0, &["wholly new; enforcing"]);
}

#[test]
fn a_sentinel_has_no_password_or_the_servers_or_its_own() {
    let group = Sentinel::start();
    let (mut primary, mut sentinel) = (group.nodes[0].client(), group.sentinel.client());
    primary.ok("PBF.RESERVE users 0.01 100");
    primary.ok("CONFIG SET requirepass s3cret");
    let stats = |own: &str| {
        let mut tool = command(&group.url(), "stats users");
        Running::start(tool.env("REDISCLI_AUTH", "s3cret").env("SENTINEL_AUTH", own)).end()
    };
    stats("").is(0, &["warming"]);
    sentinel.ok("ACL SETUSER default resetpass >s3cret");
    stats("").is(0, &["warming"]);
    sentinel.ok("ACL SETUSER default resetpass >s3cret-own");
    assert!(!stats("").is(1, &["refused the user name or password"]).says("s3cret"));
    stats("s3cret-own").is(0, &["warming"]);
}
