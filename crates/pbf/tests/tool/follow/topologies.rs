//! Promises 6 and 7 on Cluster and Sentinel, under traffic, with nobody repairing anything.

use super::traffic::{TABLE, Traffic};
use crate::pbf::{Running, command, signal};
use cacheguard::Stats;
use cacheguard_core::filter::Wear;
use std::time::Instant;
use testkit::{Cluster, Postgres, Sentinel, cmd, wait_until};

/// Counts the builds that were not for wear. No fault that keeps the filter may cause one.
fn builds(follower: &Running) -> usize {
    let is_for_wear = |line: &&str| Wear::ALL.iter().any(|wear| line.ends_with(wear.cause()));
    let log = follower.stderr();
    log.lines().filter(|line| line.starts_with("pbf: building") && !is_for_wear(line)).count()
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
        let first_builds = builds(&follower);
        traffic.wait_for_writes();

        // Every batch with a key that the node lacks is refused while the slot is on its way.
        let (moving, start) = (cluster.begin_move(&shard(0)), Instant::now());
        let mut stats = |key: String| {
            link.call::<Stats>(key.as_bytes(), &cmd!("GUARD.STATS", key)).unwrap_or_default()
        };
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
        assert_eq!(builds(&follower), first_builds, "{}", follower.stderr());
    });
}

#[test]
fn a_sweep_waits_until_all_of_a_slot_is_on_one_node() {
    let (postgres, cluster) = (Postgres::logical(), Cluster::start());
    postgres.run("CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (7)");
    let words = format!("follow {{users}} --db {} --table users", postgres.url());
    let (follower, redis) =
        (Running::start(&mut command(&cluster.url(0), &words)), &mut cluster.client());
    wait_until("it is current", || follower.stderr().contains("is current"));
    cmd!("SET", "{users}:7", "row", "EX", 1000).exec(redis).unwrap();

    // The old node still owns the slot, and has none of its keys.
    let moving = cluster.begin_move("{users}");
    moving.move_keys();
    wait_until("the sweep is put off", || follower.stderr().contains("could not sweep"));
    moving.finish();
    wait_until("it is done", || !cmd!("EXISTS", "{users}:7").query::<bool>(redis).unwrap());
}

#[test]
fn a_filter_heals_after_sentinel_failovers_that_lose_writes() {
    let (postgres, mut group) = (Postgres::logical(), Sentinel::start());
    let traffic = &Traffic::new(&group.url(), &postgres, 0);
    let (follower, link) = (traffic.start_follower(), &mut traffic.link());
    traffic.during(|| {
        traffic.wait_until_healed(link);
        let first_builds = builds(&follower);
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
        assert_eq!(builds(&follower), first_builds, "{}", follower.stderr());
    });
}

#[test]
fn twenty_filters_on_one_stream_all_enforce_again_after_a_failover() {
    let (postgres, mut group) = (Postgres::logical(), Sentinel::start());
    let mut config = format!("db = '{}'\n", postgres.url());
    for n in 0..20 {
        postgres
            .run(&format!("CREATE TABLE t{n} (id int PRIMARY KEY); INSERT INTO t{n} VALUES ({n})"));
        config += &format!("[[filter]]\nname = 't{n}'\ntable = 't{n}'\nshards = 8\n");
    }
    let path = postgres.dir.path().join("pbf.toml");
    std::fs::write(&path, config).unwrap();
    let follower = Running::start(command(&group.url(), "follow --config").arg(path));
    let wait_for_all = |group: &Sentinel| {
        let mut primary = group.nodes[group.primary()].client();
        wait_until("all are current", || {
            primary.info::<u64>("cacheguard", "cacheguard_followers_current") == 160
        });
        primary
    };
    wait_for_all(&group).run("SET written-after-the-builds 1");
    wait_until("the replica has them", || {
        group.nodes[1].client().run("EXISTS written-after-the-builds") == "1"
    });
    let first_builds = builds(&follower);

    group.kill_primary();
    let promoted_at = Instant::now();
    postgres.run("INSERT INTO t7 VALUES (1000)");
    let mut primary = wait_for_all(&group);
    println!("all were current {:?} after the promotion", promoted_at.elapsed());
    let filter = cacheguard::Keys::new("t7", 8).filter_of(b"1000").to_vec();
    wait_until("the row is in", || primary.send(&cmd!("PBF.EXISTS", filter, 1000)).text() == "1");
    assert_eq!(builds(&follower), first_builds, "{}", follower.stderr());
    assert_eq!(
        postgres.client().query("SELECT 1 FROM pg_replication_slots", &[]).unwrap().len(),
        1
    );
}
