//! The rows in the log, and when they count.

use super::shop::{
    FOLLOW, KINDS, KINDS_ROW, SPELLINGS, Shop, assert_spelled, builds, spelling_filters, stop,
};
use crate::pbf::Running;
use std::thread::JoinHandle;
use testkit::wait_until;

#[test]
fn the_log_spells_each_type_as_a_scan_does() {
    let mut shop = Shop::start();
    shop.sql(KINDS);
    shop.postgres.run("ALTER ROLE app SET bytea_output = escape");
    let config = shop.config(&spelling_filters());
    let follower = Running::start(&mut shop.bare(&format!("follow {config}")));
    let catch_up = |shop: &mut Shop| {
        (0..SPELLINGS.len()).for_each(|index| shop.catch_up(&follower, &format!("k{index}")));
    };
    catch_up(&mut shop);
    shop.sql(KINDS_ROW);
    catch_up(&mut shop);
    assert_spelled(&mut shop);
    assert_eq!(builds(&follower), SPELLINGS.len());
}

#[test]
fn a_row_drops_its_old_key_and_its_new_one_also_if_the_key_is_stored_out_of_line() {
    let mut shop = Shop::start();
    let long = "x".repeat(2500);
    shop.sql(&format!(
        "CREATE TABLE pages (id int PRIMARY KEY, hits int, path text NOT NULL UNIQUE);
         ALTER TABLE pages ALTER path SET STORAGE EXTERNAL,
             REPLICA IDENTITY USING INDEX pages_path_key;
         INSERT INTO pages VALUES (1, 0, '{long}'), (2, 0, 'a'), (3, 0, 'b'), (4, 0, 'c')"
    ));
    let command = shop.command("follow pages --table pages --item {path} --owns-keys");
    let follower = shop.follow_with(command, "pages");
    let keys = [&*long, "a", "moved", "b", "c"].map(|path| format!("pages:{path}"));
    keys.iter().for_each(|key| shop.cache(key));
    shop.sql(
        "BEGIN; UPDATE pages SET hits = 1 WHERE id = 1;
         UPDATE pages SET path = 'moved' WHERE id = 2; DELETE FROM pages WHERE id = 3;
         SAVEPOINT undone; DELETE FROM pages; ROLLBACK TO undone; COMMIT",
    );
    shop.catch_up(&follower, "pages");
    assert_eq!(keys.map(|key| shop.is_cached(&key)), [false, false, false, false, true]);
    assert!(shop.holds("pages", "moved"));
    assert_eq!(builds(&follower), 1);
}

#[test]
fn a_lease_covers_commits_that_were_not_flushed_and_needs_no_writer() {
    let mut shop = Shop::start();
    shop.set("synchronous_commit", "off");
    shop.set("wal_writer_delay", "10s");
    let follower = shop.follow();
    shop.catch_up(&follower, "users");
    assert_eq!(shop.redis.run("GUARD.GET users 101 users:101"), "BLOCKED nil");
    // Other sessions' messages are no marks, whatever they say.
    shop.sql(
        "SELECT pg_logical_emit_message(true, 'cacheguard', repeat('0', 32));
         SELECT pg_logical_emit_message(false, 'cacheguard', 'x');
         SELECT pg_logical_emit_message(true, 'c', ''); INSERT INTO users VALUES (101)",
    );
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "101"));
    assert!(!follower.stderr().contains("no stream"), "{}", follower.stderr());
}

/// Commits statements, which stay invisible until [`release`], for want of a standby.
fn stall(shop: &Shop, statements: &'static str) -> JoinHandle<()> {
    shop.set("synchronous_standby_names", "absent");
    let mut client = shop.postgres.client();
    // The checkpointer turns the wait on, a moment after the setting has changed.
    shop.postgres.run("CHECKPOINT");
    let writer = std::thread::spawn(move || client.batch_execute(statements).unwrap());
    shop.wait_for("SELECT wait_event = 'SyncRep' FROM pg_stat_activity");
    writer
}

fn release(shop: &Shop, writer: JoinHandle<()>) {
    shop.set("synchronous_standby_names", "");
    writer.join().unwrap();
}

#[test]
fn a_key_is_dropped_only_once_its_commit_is_visible() {
    let mut shop = Shop::start();
    let follower = shop.follow();
    let writer = stall(&shop, "UPDATE users SET name = 'new' WHERE id = 1");
    let end = &shop.postgres.run("SELECT pg_current_wal_flush_lsn()")[0];
    shop.wait_for(&format!("SELECT sent_lsn >= '{end}' FROM pg_stat_replication"));
    wait_until("the lease lapses", || shop.stat("users", "state") == "suspect");
    // A reader that comes after the log has the commit still gets the old row.
    assert_eq!(shop.sql("SELECT name FROM users WHERE id = 1"), ["user 1"]);
    shop.cache("users:1");
    release(&shop, writer);
    shop.catch_up(&follower, "users");
    assert!(!shop.is_cached("users:1"));
    assert_eq!(builds(&follower), 1);
}

#[test]
fn a_commit_that_is_before_the_stream_but_not_yet_visible_is_in_the_scan() {
    let mut shop = Shop::start();
    stop(shop.follow());
    shop.redis.ok("FLUSHALL");
    let writer = stall(&shop, "INSERT INTO users VALUES (101)");
    let follower = shop.start_pbf(FOLLOW);
    wait_until("it waits", || follower.stderr().contains("older than the stream"));
    release(&shop, writer);
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "101"));
}

#[test]
fn memory_does_not_grow_with_a_transaction_a_row_or_a_table() {
    const ROWS: u32 = 150_000;
    let mut shop = Shop::start();
    shop.sql("CREATE TABLE pages (id int, body text); ALTER TABLE pages REPLICA IDENTITY FULL");
    // Each item takes a kilobyte, and the filter's first build is far too small for them.
    let padding = "x".repeat(1000);
    let words = format!("follow pages --table pages --item {{id}}{padding} --error 1e-6");
    let follower = shop.follow_with(shop.command(&words), "pages");
    shop.sql(&format!("INSERT INTO pages SELECT generate_series(1, {ROWS})"));
    shop.sql("INSERT INTO pages VALUES (0, repeat(repeat('x', 1000), 120000))");
    shop.catch_up(&follower, "pages");
    assert!([0, 1, ROWS].iter().all(|id| shop.holds("pages", format!("{id}{padding}"))));
    wait_until("it has read the table again", || builds(&follower) > 1);
    shop.pbf(&format!("verify pages --table pages --item {{id}}{padding}")).is(0, &["150,001"]);

    let status = std::fs::read_to_string(format!("/proc/{}/status", follower.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kilobytes: u64 = peak.trim().trim_end_matches(" kB").parse().unwrap();
    println!("the follower's peak: {kilobytes} kB");
    assert!(kilobytes < 100_000_000 / 1024, "{kilobytes} kB");
}
