//! Promises 6 and 7 on Cluster and Sentinel, under traffic, with nobody repairing anything.

use super::traffic::{TABLE, Traffic};
use crate::pbf::{Running, command, signal};
use cacheguard::Stats;
use std::time::Instant;
use testkit::{Cluster, Postgres, Sentinel, cmd, wait_until};

/// Counts builds, which no fault that keeps the filter may cause.
fn builds(follower: &Running) -> usize {
    follower.stderr().matches("pbf: building").count()
}

#[test]
fn shards_heal_after_slot_moves_and_failovers() {
    let (postgres, mut cluster) = (Postgres::logical(), Cluster::start());
    let traffic = &Traffic::new(&cluster.url(0), &postgres, 6);
    let unsharded = format!("follow {TABLE} --db {} --table {TABLE}", postgres.url());
    Running::start(&mut command(&cluster.url(0), &unsharded))
        .end()
        .is(1, &["must be in its slot", "--shards"]);

    let (follower, link) = (traffic.start_follower(), &mut traffic.link());
    let shard = |index: usize| format!("{{{TABLE}:{index}}}");
    traffic.during(|| {
        traffic.wait_until_healed(link);
        traffic.wait_for_writes();

        // Every batch with a key that the node lacks is refused while the slot is on its way.
        let (moving, start) = (cluster.begin_move(&shard(0)), Instant::now());
        let mut stats =
            |key: String| link.call::<Stats>(key.as_bytes(), &cmd!("GUARD.STATS", key)).unwrap();
        wait_until("the moving shard is behind", || {
            stats(shard(0)).text("state") == Some("suspect")
        });
        let held_ms = start.elapsed().as_millis() as u64;
        for index in 1..6 {
            wait_until("the others go on", || {
                let since_ms = start.elapsed().as_millis() as u64 - held_ms;
                stats(shard(index)).integer("lag_ms").is_some_and(|lag_ms| lag_ms < since_ms)
            });
        }
        moving.finish();
        traffic.wait_until_healed(link);
        traffic.read_many(link);

        cluster.move_slot_atomically_if_possible(&shard(1));
        traffic.wait_until_healed(link);
        cluster.fail_over(&shard(2));
        traffic.wait_until_healed(link);
        traffic.read_many(link);

        // The node that the follower was given dies too, if it holds a shard.
        let is_first = |key: &String| cluster.owner(key) == 0;
        let key = (0..6).map(shard).find(is_first).unwrap_or_else(|| shard(3));
        cluster.kill_primary(&key);
        traffic.wait_until_healed(link);
        traffic.read_many(link);
    });
    assert_eq!(builds(&follower), 1, "{}", follower.stderr());
}

#[test]
fn a_filter_heals_after_sentinel_failovers_that_lose_writes() {
    let (postgres, mut group) = (Postgres::logical(), Sentinel::start());
    let traffic = &Traffic::new(&group.url(), &postgres, 0);
    let (follower, link) = (traffic.start_follower(), &mut traffic.link());
    traffic.during(|| {
        traffic.wait_until_healed(link);
        traffic.read_many(link);

        // The old primary goes on taking batches for a moment.
        group.fail_over();
        traffic.wait_until_healed(link);
        traffic.read_many(link);

        // This one hangs, and its connections stay open.
        group.settle();
        let primary = group.primary();
        signal("STOP", group.nodes[primary].pid().into());
        group.replace_silent_primary();
        traffic.wait_until_healed(link);
        traffic.read_many(link);
        group.nodes[primary].kill();
    });
    assert_eq!(builds(&follower), 1, "{}", follower.stderr());
}
