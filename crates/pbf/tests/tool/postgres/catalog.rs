//! Rows that come, go or change with no word in the log.

use super::shop::{FOLLOW, Shop, builds, stop};
use testkit::wait_until;

/// Runs statements that bring the row `id` and remove the row 1, while a follower that has built
/// its filter is watching, or else while it is stopped.
fn heals(schema: &str, is_watching: bool, statements: &[&str], id: &str) -> Shop {
    let mut shop = Shop::start();
    shop.sql(schema);
    let mut follower = Some(shop.follow());
    if !is_watching {
        follower.take().map(stop).unwrap();
    }
    shop.cache("users:1");
    statements.iter().for_each(|statement| drop(shop.sql(statement)));
    let follower = follower.unwrap_or_else(|| shop.start_pbf(FOLLOW));
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", id) && !shop.is_cached("users:1"), "{}", follower.stderr());

    // The stream goes on.
    shop.sql("INSERT INTO users (id) VALUES (999)");
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "999"), "{}", follower.stderr());
    shop
}

const CHANGE: &str = "UPDATE users SET id = 500 WHERE id = 1";

/// Runs a statement on the follower's publication.
fn on_publication(statement: &str) -> String {
    format!(
        "DO $$ BEGIN EXECUTE format($f${statement}$f$, (SELECT pubname FROM pg_publication)); END $$"
    )
}

#[test]
fn a_table_is_copied_and_renamed() {
    let swap = "CREATE TABLE copy (LIKE users INCLUDING ALL);
        INSERT INTO copy SELECT id + 100, name FROM users;
        ALTER TABLE users RENAME TO old; ALTER TABLE copy RENAME TO users";
    let shop = heals("", true, &[swap], "200");
    assert_eq!(shop.sql("SELECT tablename FROM pg_publication_tables"), ["users"]);
}

#[test]
fn another_table_has_its_name_for_a_while() {
    let away = "ALTER TABLE users RENAME TO old; CREATE TABLE users AS SELECT 1 AS id";
    heals("", false, &[away, "DROP TABLE users; ALTER TABLE old RENAME TO users"], "100");
}

#[test]
fn a_column_is_rewritten_in_the_same_type() {
    heals("", true, &["ALTER TABLE users ALTER id TYPE bigint USING id + 100"], "200");
}

#[test]
fn a_column_that_is_not_in_the_item_is_rewritten() {
    heals("", true, &["ALTER TABLE users ALTER name TYPE text USING upper(name)"], "1");
}

#[test]
fn a_table_is_out_of_the_publication_for_a_while() {
    let [out, back] =
        ["DROP", "ADD"].map(|verb| format!("ALTER PUBLICATION %s {verb} TABLE users"));
    heals("", false, &[&on_publication(&out), CHANGE, &on_publication(&back)], "500");
}

#[test]
fn the_publication_leaves_out_updates_for_a_while() {
    let [off, on] = ["insert", "insert, update, delete, truncate"]
        .map(|kinds| on_publication(&format!("ALTER PUBLICATION %s SET (publish = '{kinds}')")));
    heals("", false, &[&off, CHANGE, &on], "500");
}

#[test]
fn the_publication_is_dropped() {
    heals("", true, &[&on_publication("DROP PUBLICATION %s"), CHANGE], "500");
}

#[test]
fn the_replica_identity_is_another_for_a_while() {
    let schema = "ALTER TABLE users ADD n serial UNIQUE";
    let other = "ALTER TABLE users REPLICA IDENTITY USING INDEX users_n_key";
    heals(schema, false, &[other, CHANGE, "ALTER TABLE users REPLICA IDENTITY DEFAULT"], "500");
}

/// The partitions of `users` have their columns in different orders.
const PARTITIONED: &str = "ALTER TABLE users RENAME TO low;
    CREATE TABLE users (name text, id bigint PRIMARY KEY) PARTITION BY RANGE (id);
    ALTER TABLE users ATTACH PARTITION low FOR VALUES FROM (1) TO (501);
    CREATE TABLE high PARTITION OF users FOR VALUES FROM (501) TO (1000)";

#[test]
fn a_partition_is_attached() {
    let attach = "CREATE TABLE new (LIKE users INCLUDING ALL); INSERT INTO new (id) VALUES (2000);
        ALTER TABLE users ATTACH PARTITION new DEFAULT";
    heals(PARTITIONED, true, &[attach], "2000");
}

#[test]
fn a_partition_is_detached_for_a_while() {
    let back = "ALTER TABLE users ATTACH PARTITION low FOR VALUES FROM (1) TO (501)";
    let statements =
        ["ALTER TABLE users DETACH PARTITION low", &CHANGE.replace("users", "low"), back];
    heals(PARTITIONED, false, &statements, "500");
}

#[test]
fn a_partition_is_unlogged_for_a_while() {
    let statements = ["ALTER TABLE low SET UNLOGGED", CHANGE, "ALTER TABLE low SET LOGGED"];
    heals(PARTITIONED, false, &statements, "500");
}

#[test]
fn one_partition_is_truncated() {
    heals(PARTITIONED, true, &["TRUNCATE low; INSERT INTO low VALUES (500)"], "500");
}

#[test]
fn a_table_comes_to_inherit() {
    let child =
        "CREATE TABLE child (PRIMARY KEY (id)) INHERITS (users); INSERT INTO child VALUES (500)";
    let shop = heals("", true, &[child], "500");
    assert_eq!(
        shop.sql("SELECT tablename FROM pg_publication_tables ORDER BY 1"),
        ["child", "users"]
    );
}

#[test]
fn changes_that_the_log_tells_need_no_rebuild() {
    let mut shop = Shop::start();
    shop.sql(PARTITIONED);
    let follower = shop.follow();
    shop.cache("users:1");
    shop.cache("users:2");
    for statement in [
        "ALTER TABLE users ADD email text, DROP name",
        "UPDATE users SET id = 600 WHERE id = 1",
        "CREATE INDEX ON users (email); ANALYZE users; GRANT SELECT ON users TO PUBLIC",
        "INSERT INTO users VALUES (400, 'a')",
    ] {
        shop.sql(statement);
    }
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "600") && shop.holds("users", "400"));
    assert_eq!((shop.is_cached("users:1"), shop.is_cached("users:2")), (false, true));
    assert_eq!(builds(&follower), 1);
}

#[test]
fn another_template_or_label_is_another_source() {
    let mut shop = Shop::start();
    shop.sql(
        "CREATE TYPE kind AS ENUM ('a'); ALTER TABLE users ADD kind kind DEFAULT 'a', REPLICA IDENTITY FULL",
    );
    stop(shop.follow());
    let command = shop.command(&format!("{FOLLOW} --item {{kind}}{{id}} --owns-keys"));
    let follower = shop.follow_with(command, "users");
    assert!(shop.holds("users", "a1"));
    shop.sql("ALTER TYPE kind RENAME VALUE 'a' TO 'b'");
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "b1"));
}

#[test]
fn a_table_that_loses_its_key_is_unpublished_until_it_has_one_again() {
    let mut shop = Shop::start();
    let follower = shop.follow_with(shop.command(&format!("{FOLLOW} --item {{id}}")), "users");
    shop.sql("ALTER TABLE users DROP CONSTRAINT users_pkey");
    shop.wait_for("SELECT count(*) = 0 FROM pg_publication_tables");
    shop.sql(CHANGE);
    wait_until("the filter says why", || shop.stat("users", "advice").contains("replica identity"));
    assert_eq!(shop.stat("users", "state"), "suspect");
    shop.sql("ALTER TABLE users ADD PRIMARY KEY (id)");
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "500"));
}
