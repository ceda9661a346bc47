//! What `pbf follow` refuses, makes and drops.

use super::shop::{FOLLOW, Shop, builds, run, stop};
use crate::pbf::{Ended, Running};
use testkit::{Postgres, wait_until};

const PUBLISHED: &str = "SELECT tablename FROM pg_publication_tables ORDER BY 1";
const SLOTS: &str = "SELECT slot_name FROM pg_replication_slots ORDER BY 1";

/// The statement that a refusal says to run.
#[track_caller]
fn mend(ended: &Ended) -> &str {
    let statement = ended.stderr.lines().find_map(|line| line.split_once(" run "));
    statement.unwrap_or_else(|| panic!("{ended:?}")).1
}

#[test]
fn a_server_or_role_that_will_not_do_is_refused_with_what_mends_it() {
    let mut shop = Shop::on(Postgres::with("-c max_replication_slots=1"));
    shop.pbf(FOLLOW).is(1, &["SET wal_level = logical", "SET max_slot_wal_keep_size"]);
    shop.postgres.options += " -c wal_level=logical";
    shop.postgres.restart();
    shop.pbf(FOLLOW).is(1, &["could fill the disk"]);
    shop.set("max_slot_wal_keep_size", "1GB");

    shop.sql("SELECT pg_create_physical_replication_slot('other')");
    shop.pbf(FOLLOW).is(1, &["raise max_replication_slots"]);
    shop.sql("SELECT pg_drop_replication_slot('other')");
    let standby = shop.postgres.standby();
    run(&mut shop.bare(&format!("{FOLLOW} --db {}", standby.url()))).is(1, &["is a replica"]);

    // A role that may do no more than read the ids, and stream.
    shop.postgres.run("CREATE ROLE reader LOGIN; GRANT SELECT (id) ON users TO reader");
    let as_reader = |shop: &Shop, words| shop.bare(&format!("{words} --db {}", shop.url("reader")));
    for statement in [r#"ALTER ROLE "reader" REPLICATION"#, "CREATE PUBLICATION"] {
        let refusal = run(&mut as_reader(&shop, FOLLOW)).is(1, &[statement]);
        shop.assert_nothing_made();
        shop.postgres.run(mend(&refusal));
    }
    let follower = shop.follow_with(as_reader(&shop, FOLLOW), "users");
    shop.sql("INSERT INTO users VALUES (101)");
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "101"));
    stop(follower);

    let ended = run(&mut as_reader(&shop, "unfollow users")).is(0, &["DROP PUBLICATION"]);
    shop.postgres.run(mend(&ended));
    shop.redis.ok("FLUSHALL");
    shop.assert_nothing_made();
}

#[test]
fn a_table_that_the_log_would_not_cover_is_refused_and_its_writers_go_on() {
    let mut shop = Shop::start();
    shop.sql(
        "CREATE TABLE keyless AS SELECT 1 AS id;
         CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
         CREATE TABLE muted (id int PRIMARY KEY); ALTER TABLE muted REPLICA IDENTITY NOTHING;
         CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
         CREATE VIEW seen AS SELECT id FROM users;
         CREATE TABLE parts (id int) PARTITION BY LIST (id); ALTER TABLE parts REPLICA IDENTITY FULL;
         CREATE TABLE part PARTITION OF parts DEFAULT",
    );
    for (words, phrases) in [
        (
            "keyless --item {id}",
            ["UPDATEs fail", "ALTER TABLE public.keyless REPLICA IDENTITY FULL"],
        ),
        ("deferred", ["UPDATEs fail", "public.deferred"]),
        ("muted", ["UPDATEs fail", "public.muted"]),
        ("parts --item {id}", ["UPDATEs fail", "ALTER TABLE public.part REPLICA"]),
        ("scratch", ["unlogged", "ALTER TABLE public.scratch SET LOGGED"]),
        ("seen --item {id}", ["a view", "not in the log"]),
        ("users --item {name} --owns-keys", ["old value of column `name`", "IDENTITY FULL"]),
        ("userz", ["there is no table", "`userz`"]),
    ] {
        shop.pbf(&format!("follow f --table {words}")).is(1, &phrases);
    }
    shop.sql("ALTER TABLE users REPLICA IDENTITY FULL");
    shop.pbf("follow f --table users --item {name}").is(1, &["`f:verify:abc`", "--owns-keys"]);
    shop.pbf("follow f --table users --cache-key {item}").is(2, &["fixed prefix"]);
    shop.pbf("follow f --table users --slot A;b").is(1, &["a slot's name"]);
    shop.assert_nothing_made();
    shop.sql("UPDATE keyless SET id = 2");
}

#[test]
fn generated_columns_are_followed_where_the_log_has_them_and_never_break_writers() {
    let mut shop = Shop::start();
    shop.sql(
        "ALTER TABLE users ADD twice bigint GENERATED ALWAYS AS (2 * id) STORED,
         REPLICA IDENTITY FULL",
    );
    let by_twice = "follow twice --table users --item {twice}";
    if shop.sql("SELECT current_setting('server_version_num')::int < 180000") == ["t"] {
        shop.pbf(by_twice).is(1, &["`twice` of public.users is generated"]);
        return shop.assert_nothing_made();
    }
    shop.sql("ALTER TABLE users ADD thrice bigint GENERATED ALWAYS AS (3 * id) VIRTUAL");
    shop.pbf(FOLLOW).is(1, &["virtual column `thrice`", "UPDATEs fail"]);
    shop.pbf("follow f --table users --item {thrice}").is(1, &["is generated"]);
    shop.assert_nothing_made();
    shop.sql("ALTER TABLE users DROP thrice");
    let follower = shop.follow_with(shop.command(by_twice), "twice");
    shop.sql("UPDATE users SET id = 500 WHERE id = 1");
    shop.catch_up(&follower, "twice");
    assert!(shop.holds("twice", "1000"));
}

#[test]
fn a_publication_that_leaves_something_out_is_refused() {
    let mut shop = Shop::start();
    let mut flaws = vec!["WITH (publish = 'insert')", "WITH (publish_via_partition_root)"];
    if shop.sql("SELECT current_setting('server_version_num')::int >= 150000") == ["t"] {
        flaws.extend(["WHERE (id > 5)", "(id)"]);
    }
    let words = format!("{FOLLOW} --slot mine");
    for flaw in flaws {
        shop.sql(&format!("CREATE PUBLICATION cacheguard_mine FOR TABLE users {flaw}"));
        shop.pbf(&words).is(1, &["ALTER PUBLICATION cacheguard_mine"]);
        assert_eq!(shop.sql(SLOTS), [""; 0]);
        shop.sql("DROP PUBLICATION cacheguard_mine");
    }
    shop.sql("CREATE PUBLICATION cacheguard_mine FOR TABLE users WITH (publish = 'update')");
    shop.sql(mend(&shop.pbf(&words)));
    let _follower = shop.follow_with(shop.command(&words), "users");
    assert_eq!(shop.sql(SLOTS), ["cacheguard_mine"]);
}

#[test]
fn filters_come_and_go_in_a_config_file_on_one_slot() {
    let mut shop = Shop::start();
    shop.sql("CREATE TABLE orders (id int PRIMARY KEY)");
    let filter =
        |name: &str| format!("[[filter]]\nname = '{name}'\ntable = '{name}'\nerror = 1e-9\n");
    stop(shop.follow());
    let slots = shop.sql(SLOTS);

    // The log will never have this row, which was written before its table was published.
    let mut early = shop.postgres.client();
    early.batch_execute("BEGIN; INSERT INTO orders VALUES (7)").unwrap();
    shop.sql("INSERT INTO users VALUES (101)");
    let config = shop.config(&(filter("orders") + &filter("users")));
    let follower = Running::start(&mut shop.bare(&format!("follow {config}")));
    wait_until("it waits", || follower.stderr().contains("older than the stream"));
    early.batch_execute("COMMIT").unwrap();
    ["users", "orders"].into_iter().for_each(|filter| shop.catch_up(&follower, filter));
    assert!(shop.holds("orders", "7") && shop.holds("users", "101"));
    assert_eq!((builds(&follower), shop.sql(SLOTS)), (1, slots));
    assert_eq!(shop.sql(PUBLISHED), ["orders", "users"]);
    stop(follower);

    let follower = shop.follow();
    assert_eq!((builds(&follower), shop.sql(PUBLISHED)), (0, vec!["users".into()]));
    stop(follower);
    run(&mut shop.bare(&format!("unfollow {config}"))).is(0, &[]);
    shop.redis.ok("FLUSHALL");
    shop.assert_nothing_made();
}
