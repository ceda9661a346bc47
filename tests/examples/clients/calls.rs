//! What every library does on a healthy Redis of any shape. This uses the ids below 50.

use super::app::App;
use std::time::UNIX_EPOCH;
use testkit::wait_until;

pub fn all(app: &mut App) {
    names(app);
    reads(app);
    batches(app);
    writes(app);
    overtaken_loads(app);
    waits(app);
    limits(app);
    failures(app);
    refreshes(app);
    churn(app);
}

/// The lines of a file of vectors.
pub fn vectors<const N: usize>(file: &'static str) -> impl Iterator<Item = [&'static str; N]> {
    let columns = |line: &'static str| line.split('\t').collect::<Vec<_>>();
    file.lines().skip(1).map(move |line| columns(line).try_into().expect("whole lines"))
}

pub const SHARD_VECTORS: &str = include_str!("../../../clients/shard-vectors.tsv");
pub const LOWER_VECTORS: &str = include_str!("../../../clients/lower-vectors.tsv");

fn names(app: &mut App) {
    for [item, shards, shard] in vectors(SHARD_VECTORS) {
        app.expect(&format!("shard {shards} {item}"), shard);
    }
    for [text, lower] in vectors(LOWER_VECTORS) {
        let key = format!("v2:{}/{lower}/row", app.filter(lower));
        app.expect(&format!("key v2:{{filter}}/{{item}}/row {text}"), &key);
    }
}

fn reads(app: &mut App) {
    app.expect("get 1000 999", "found"); // BLOCKED
    app.expect("get 1000 abc", "found"); // INVALID
    app.load(1, "Zoë");
    app.expect("get 1000 1", "found 1=Zoë");
    assert_eq!(app.on(1, "MGET KEY"), "Zoë");

    let call = app.expect("get 1000 2", "load 2");
    app.answer(call, "rows", "found");
    app.expect("get 1000 2", "found"); // NULL

    app.load(3, ""); // An empty row is a row.
    app.expect("get 1000 3", "found 3=");
}

fn batches(app: &mut App) {
    app.expect("get_many 1000", "found");

    // One query for all the misses, of whichever shard, and each id once.
    let line = "get_many 1000 1 2 3 10 11 12 13 14 15 10 999 abc";
    let found = "found 1=Zoë 3= 10=a 12= 15=c";
    let call = app.expect(line, "load 10 11 12 13 14 15");
    app.answer(call, "rows 10=a 12= 15=c 16=unasked", found);
    app.expect(line, found);
    app.load(16, "asked");

    // It fills what it holds before it waits, or two batches would wait for each other.
    let token = app.take_lease(17);
    let call = app.expect("get_many 60000 17 18 19", "load 18 19");
    app.driver.send(call, "rows 18=mine");
    wait_until("the batch has filled", || app.on(18, "MGET KEY") == "mine");
    assert_eq!(app.on(17, &format!("GUARD.SET FILTER ITEM KEY {token} theirs")), "1");
    app.expect_next(call, "found 17=theirs 18=mine");
}

fn writes(app: &mut App) {
    // The id is in the filter before the commit, and a null cached meanwhile is dropped after it.
    for (id, commit, outcome) in [(100, "rows", "done"), (101, "fail", "error database is down")] {
        let insert = app.expect(&format!("insert 1000 {id}"), "commit");
        let early = app.expect(&format!("get 1000 {id}"), &format!("load {id}"));
        app.answer(early, "rows", "found");
        app.answer(insert, commit, outcome);
        app.load(id, "new");
    }
    app.expect("announce 1000 102", "done");
    app.load(102, "announced");
    app.expect("add 1000 103", "done");
    app.load(103, "added");

    app.expect("invalidate 1000 100", "done");
    app.load(100, "newer");
    app.expect("retire 1000 100", "done");
    app.expect("get 1000 100", "found");
}

/// A read that begins after an invalidation never shares a load from before it.
fn overtaken_loads(app: &mut App) {
    for (verb, id) in [("get", 20), ("get_many", 21)] {
        let before = app.expect(&format!("{verb} 60000 {id}"), &format!("load {id}"));
        app.expect(&format!("invalidate 60000 {id}"), "done");
        let after = app.expect(&format!("{verb} 60000 {id}"), &format!("load {id}"));
        app.answer(before, &format!("rows {id}=old"), &format!("found {id}=old"));
        let latest = app.driver.begin(&format!("{verb} 60000 {id}"));
        app.answer(after, &format!("rows {id}=new"), &format!("found {id}=new"));
        app.expect_next(latest, &format!("found {id}=new"));
    }
}

/// BUSY is asked again until the deadline, or until the other loader has reported.
fn waits(app: &mut App) {
    let loader = app.expect("get 60000 22", "load 22");
    app.expect("get 30 22", "later");
    app.expect("get_many 30 1 22", "later");
    let busy = app.stat(22, "busy");
    let waiter = app.driver.begin("get 60000 22");
    wait_until("the waiter has asked again", || app.stat(22, "busy") >= busy + 2);
    app.answer(loader, "fail", "error the database is down");
    app.expect_next(waiter, "load 22");
    app.answer(waiter, "rows 22=second", "found 22=second");
}

/// SHED is "try later" at once.
fn limits(app: &mut App) {
    let token = app.take_lease(23);
    assert_eq!(app.on(23, "DEL KEY"), "1");
    app.configure("max-loads 1");
    app.expect("get 60000 23", "later");
    app.expect("get_many 60000 1 23", "later");
    assert_eq!(app.stat(23, "shed"), 2);
    app.on(23, &format!("GUARD.FAIL FILTER ITEM KEY {token}"));
    app.configure("max-loads 0");
}

fn failures(app: &mut App) {
    // A failed query is reported, so the next reader does not wait out the lease.
    let call = app.expect("get_many 1000 24 25", "load 24 25");
    app.answer(call, "fail", "error the database is down");
    app.load(24, "back");
    app.load(25, "back");

    // An error from Redis is never "not found", and strands no token.
    assert_eq!(app.on(26, "RPUSH KEY x"), "1");
    app.expect("get 1000 26", "later wrong kind of value");
    let beside = (27..50).find(|&id| app.filter(id) == app.filter(26)).expect("a shared shard");
    let call = app.expect(&format!("get_many 1000 26 {beside}"), &format!("load {beside}"));
    app.answer(call, &format!("rows {beside}=kept"), "later wrong kind of value");
    assert_eq!(app.on(beside, "MGET KEY"), "kept");
}

/// A refresh is a miss like any other, but if it fails the key still has a value to serve.
fn refreshes(app: &mut App) {
    app.configure("stale-ttl 600");
    // Odd, since some even deadlines mark a value that has no stale period.
    let stale = (UNIX_EPOCH.elapsed().expect("a clock").as_millis() + 590_000) | 1;
    for id in [5, 6, 7] {
        app.load(id, "old");
        assert_eq!(app.on(id, &format!("PEXPIREAT KEY {stale}")), "1");
    }
    app.load(5, "fresh");

    let call = app.expect("get 1000 6", "load 6");
    app.expect("get 1000 6", "found 6=old");
    app.answer(call, "fail", "found 6=old");

    // Nothing is known of 8, so it must not pass for "not found".
    let call = app.expect("get_many 1000 7 8", "load 7 8");
    app.answer(call, "fail", "error the database is down");
    app.configure("stale-ttl 0");
}

/// A waiter is served a row that is invalidated during every load, and so is never cached.
fn churn(app: &mut App) {
    let mut token = app.take_lease(9);
    let hits = app.stat(9, "hit");
    let waiter = app.driver.begin("get_many 60000 9 999");
    wait_until("the waiter has been served", || {
        let refused = format!("GUARD.SET FILTER ITEM KEY {token} hot");
        for line in ["MULTI", "DEL KEY", &refused, "GUARD.GET FILTER ITEM KEY"] {
            app.on(9, line);
        }
        let replies = app.on(9, "EXEC");
        token = replies.strip_prefix("1 0 MISS ").unwrap_or_else(|| panic!("{replies}")).into();
        app.stat(9, "hit") > hits
    });
    app.expect_next(waiter, "found 9=hot");
    app.on(9, &format!("GUARD.FAIL FILTER ITEM KEY {token} RELEASE"));
}
