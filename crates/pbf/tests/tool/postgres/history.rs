//! The slot, and logs that are not the one that was followed.

use super::shop::{FOLLOW, Shop, builds, stop};

const CHANGE: &str = "UPDATE users SET id = 500 WHERE id = 1";

/// Starts a follower that has missed [`CHANGE`], and expects a rebuild for this cause.
#[track_caller]
fn assert_heals(shop: &mut Shop, cause: &str) {
    shop.cache("users:1");
    let follower = shop.follow();
    assert!(shop.holds("users", "500") && !shop.is_cached("users:1"));
    assert!(follower.stderr().contains(cause), "{}", follower.stderr());
}

fn write_log(shop: &Shop, files: u32) {
    for _ in 0..files {
        shop.postgres.run("SELECT pg_logical_emit_message(true, 'filler', ''), pg_switch_wal()");
    }
}

#[test]
fn a_database_restored_from_a_copy_is_found_out_although_its_log_has_passed_the_position() {
    let mut shop = Shop::start();
    stop(shop.follow());
    shop.postgres.back_up();
    write_log(&shop, 1);
    shop.sql("INSERT INTO users VALUES (101)");
    stop(shop.follow());
    shop.postgres.restore();
    shop.sql(CHANGE);
    write_log(&shop, 3);
    assert_heals(&mut shop, "history");
}

#[test]
fn a_slot_that_someone_has_moved_on_is_found_out() {
    let mut shop = Shop::start();
    stop(shop.follow());
    shop.sql(CHANGE);
    shop.wait_for("SELECT NOT active FROM pg_replication_slots");
    shop.sql("SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots");
    assert_heals(&mut shop, "does not reach back");
}

#[test]
fn a_slot_that_outgrew_its_limit_is_made_again() {
    let mut shop = Shop::start();
    shop.postgres.options += " -c max_slot_wal_keep_size=32MB";
    shop.postgres.restart();
    stop(shop.follow());
    shop.sql(CHANGE);
    write_log(&shop, 4);
    shop.postgres.run("CHECKPOINT");
    shop.wait_for("SELECT wal_status = 'lost' FROM pg_replication_slots");
    assert_heals(&mut shop, "does not reach back");
}

#[test]
fn a_promoted_standby_without_the_slot_is_followed() {
    let mut shop = Shop::start();
    let follower = shop.follow();
    let mut standby = shop.postgres.standby();
    shop.cache("users:1");
    shop.postgres.stop();
    standby.run("SELECT pg_promote()");
    standby.run(CHANGE);
    standby.port = shop.postgres.port;
    standby.restart();
    shop.postgres = standby;
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "500") && !shop.is_cached("users:1"));
}

#[test]
fn the_slot_stays_behind_so_that_a_redis_that_went_back_can_replay() {
    let mut shop = Shop::start();
    let follower = shop.follow();
    shop.cache("users:1");
    shop.redis.ok("SAVE");
    shop.sql(CHANGE);
    shop.catch_up(&follower, "users");
    // Long enough for it to have confirmed whatever it would.
    let end = &shop.postgres.run("SELECT now()")[0];
    shop.wait_for(&format!("SELECT now() > '{end}'::timestamptz + '2.5 s'"));
    stop(follower);

    shop.server.restart();
    shop.redis = shop.server.client();
    assert!(!shop.holds("users", "500"));
    let follower = shop.follow();
    assert!(shop.holds("users", "500") && !shop.is_cached("users:1"));
    assert_eq!(builds(&follower), 0);
}

#[test]
fn the_slot_moves_on_and_holds_up_neither_commits_nor_a_shutdown() {
    let mut shop = Shop::start();
    let follower = shop.follow_with(shop.command(&format!("{FOLLOW} --keep-log 2")), "users");
    // Of the two, the follower is first in line to be the synchronous standby.
    let standby = shop.postgres.standby();
    shop.set("synchronous_standby_names", "*");
    for id in [101, 102] {
        let end = &shop.postgres.run("SELECT pg_current_wal_lsn()")[0];
        shop.wait_for(&format!("SELECT confirmed_flush_lsn > '{end}' FROM pg_replication_slots"));
        shop.wait_for("SELECT sync_state = 'sync' FROM pg_stat_replication WHERE application_name <> 'cacheguard'");
        shop.sql(&format!("INSERT INTO users VALUES ({id})"));
    }
    shop.set("synchronous_standby_names", "");
    drop(standby);

    shop.postgres.stop();
    shop.postgres.restart();
    shop.sql("INSERT INTO users VALUES (103)");
    shop.catch_up(&follower, "users");
    assert!(["101", "102", "103"].iter().all(|id| shop.holds("users", id)));
    assert_eq!(builds(&follower), 1);
}
