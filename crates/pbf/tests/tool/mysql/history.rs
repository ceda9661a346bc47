//! What can befall a server and its binlog between one follower's position and the next reading.

use super::shop::{Shop, stop};
use crate::pbf::Running;
use testkit::{Flavor, wait_until};

on_both!(
    a_restart_needs_no_rebuild,
    a_purged_or_reset_binlog_leads_to_a_rebuild,
    a_restored_copy_is_noticed_after_it_has_passed_the_position,
    a_promoted_replica_takes_over,
);

fn insert(id: u64) -> String {
    format!("INSERT INTO users (id) VALUES ({id});")
}

#[track_caller]
fn assert_resumed(follower: &Running) {
    assert!(!follower.stderr().contains("building"), "{}", follower.stderr());
}

/// Starts a follower, which must find the row `id` by a rebuild, and sweep.
#[track_caller]
fn expect_rebuild(shop: &mut Shop, id: u64, cause: &str) {
    shop.cache(&[1]);
    stop(shop.follow()).is(0, &[cause]);
    assert!(shop.holds("users", id.to_string()));
    assert_eq!(shop.cached(), [0; 0]);
}

fn a_restart_needs_no_rebuild(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    stop(shop.follow());
    let follower = shop.follow();
    shop.db.stop();
    wait_until("trust ends", || shop.stat("users", "state") == "suspect");
    shop.db.restart();
    shop.expect_streamed(&follower, 2001, &insert(2001));

    // The next start gives other tables the ids that the binlog knew this one by.
    shop.db.restart();
    shop.expect_streamed(
        &follower,
        2002,
        &format!("INSERT INTO digits VALUES (5000); {}", insert(2002)),
    );
    assert!(!shop.holds("users", "5000"));
    assert_resumed(&follower);
}

fn a_purged_or_reset_binlog_leads_to_a_rebuild(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    stop(shop.follow());
    // Nothing is lost with a binlog that was read to its end.
    shop.db.purge();
    shop.sql(&insert(2001));
    let follower = shop.follow();
    assert!(shop.holds("users", "2001"));
    assert_resumed(&follower);
    stop(follower);

    shop.sql(&insert(2002));
    shop.db.purge();
    expect_rebuild(&mut shop, 2002, "the binlog that it needs was purged");

    let reset =
        if flavor == Flavor::MySql { "RESET BINARY LOGS AND GTIDS" } else { "RESET MASTER" };
    shop.sql(&insert(2003));
    wait_until("the binlog has no reader", || shop.db.try_run(reset));
    expect_rebuild(&mut shop, 2003, "lacks transactions that it had");

    if flavor == Flavor::MySql {
        // As the import of a dump does.
        let import = format!(
            "SET sql_log_bin = 0; {} SET GLOBAL gtid_purged = '+{}:1-5'",
            insert(2004),
            "aaaaaaaa-0000-0000-0000-000000000000"
        );
        shop.sql(&insert(2005));
        shop.expect_rebuilt(2004, "purged", &import);
        shop.expect_rebuilt(
            2006,
            "building",
            &format!("SET sql_log_bin = 0; {} {reset}", insert(2006)),
        );
    }
}

fn a_restored_copy_is_noticed_after_it_has_passed_the_position(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    shop.db.back_up();
    // The follower's position is after this, though it never had to apply it.
    shop.sql(&insert(2001));
    stop(shop.follow());
    shop.db.restore();
    shop.sql(&[3001, 3002, 3003].map(insert).concat());
    expect_rebuild(&mut shop, 3001, "it was restored");
}

fn a_promoted_replica_takes_over(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    let (mut replica, mut behind) = (shop.db.replica(""), shop.db.replica(""));
    behind.run("STOP REPLICA");
    let follower = shop.follow();
    shop.expect_streamed(&follower, 2001, &insert(2001));

    // A primary that was demoted no longer speaks for the present.
    shop.sql("SET GLOBAL read_only = ON");
    wait_until("it says why", || follower.stderr().contains("read-only"));
    wait_until("trust ends", || shop.stat("users", "state") == "suspect");
    shop.sql(&insert(2002));
    replica.catch_up_with(&shop.db);
    shop.db.kill();
    replica.promote();
    replica.run(&insert(2003));

    // The replica takes over the address.
    replica.stop();
    replica.port = shop.db.port;
    replica.restart();
    shop.db = replica;
    shop.expect_streamed(&follower, 2004, &insert(2004));
    assert!(shop.holds("users", "2002") && shop.holds("users", "2003"));
    assert_eq!(stop(follower).stderr.matches("building").count(), 1);

    // This one lacks transactions that the follower has applied.
    behind.promote();
    behind.run(&(3001..3010).map(insert).collect::<String>());
    shop.db = behind;
    expect_rebuild(&mut shop, 3001, "lacks transactions that it had");
}
