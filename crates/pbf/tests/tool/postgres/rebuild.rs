//! `pbf rebuild --db` and `pbf verify`.

use super::shop::{KINDS, KINDS_ROW, Shop, assert_spelled, run, spelling_filters};
use crate::pbf::{Running, held, shard_key};
use testkit::{Postgres, wait_until};

const REBUILD: &str = "rebuild users --table users --error 1e-9";

#[test]
fn a_table_is_all_that_a_rebuild_needs() {
    // Neither the log nor more than the right to read one column.
    let mut shop = Shop::on(Postgres::start());
    shop.postgres.run("CREATE ROLE reader LOGIN; ALTER ROLE reader SET statement_timeout = 1000");
    let words = format!("{REBUILD} --shards 3 --db {}", shop.url("reader"));
    let grant = r#"GRANT SELECT ("id") ON public.users TO "reader""#;
    run(&mut shop.bare(&words)).is(1, &[grant]);
    shop.sql(grant);
    shop.sql("INSERT INTO users SELECT generate_series(101, 30000)");
    run(&mut shop.bare(&words)).is(0, &["30,000 ids", "wholly new"]);
    assert!((1..=30_000).step_by(97).all(|id| shop.holds(&shard_key(id, 3), id.to_string())));
    let key = shard_key(0, 3);
    assert_eq!(shop.redis.run(&format!("GUARD.GET {key} 0 {key}:0")), "BLOCKED nil");
    shop.pbf("verify users --table users").is(0, &["has the 30,000 ids"]);
}

#[test]
fn a_scan_spells_each_type_as_an_application_would() {
    let mut shop = Shop::start();
    shop.sql(&format!("{KINDS}; {KINDS_ROW}"));
    shop.postgres.run("ALTER ROLE app SET bytea_output = escape");
    shop.postgres.run("ALTER ROLE app SET client_encoding = LATIN1");
    let config = shop.config(&spelling_filters());
    run(&mut shop.bare(&format!("rebuild {config} --force"))).is(0, &[]);
    assert_spelled(&mut shop);
    run(&mut shop.bare(&format!("verify {config}"))).is(0, &[]);
}

#[test]
fn ids_that_lie_close_together_get_an_exact_set() {
    let mut shop = Shop::start();
    // In no order, and with nine of ten ids unused.
    shop.sql(
        "CREATE TABLE orders AS
         SELECT 5000000000 + 10 * n AS id FROM generate_series(1, 100000) n ORDER BY md5(n::text)",
    );
    let mut rebuild = |statement: &str| {
        shop.sql(statement);
        shop.pbf("rebuild orders --table orders --item {id}").is(0, &[]);
        shop.pbf("verify orders --table orders --item {id}").is(0, &[]);
        ["exact", "layers"].map(|field| shop.stat("orders", field))
    };
    assert_eq!(rebuild(""), ["1", "0"]);
    assert_eq!(rebuild("INSERT INTO orders VALUES (1)"), ["0", "1"]);
    assert_eq!(rebuild("UPDATE orders SET id = -1 WHERE id = 1"), ["0", "1"]);
}

#[test]
fn names_are_quoted() {
    let mut shop = Shop::start();
    shop.sql(
        r#"CREATE SCHEMA "My Shop"; CREATE TABLE "Order" AS SELECT 1 AS "order";
           CREATE TABLE "My Shop"."a""; DROP TABLE users; --" AS SELECT 2 AS "b"" FROM users --""#,
    );
    shop.pbf("rebuild one --table Order --item {order}").is(0, &["1 id "]);
    let table = r#""My Shop"."a""; DROP TABLE users; --""#;
    let odd = ["--table", table, "--item", r#"{b" FROM users --}"#];
    run(shop.command("rebuild two").args(odd)).is(0, &["1 id "]);
    assert!(shop.holds("one", "1") && shop.holds("two", "2"));
    run(shop.command("rebuild three").args(["--table", "users; DROP TABLE users"]))
        .is(1, &["there is no table `users; DROP TABLE users`"]);
    assert_eq!(shop.sql("SELECT count(*) FROM users"), ["100"]);
}

#[test]
fn a_wrong_table_or_item_is_named_and_nothing_is_made() {
    let mut shop = Shop::start();
    shop.sql(&format!(
        "{KINDS}; CREATE TABLE keyless (id int); CREATE SEQUENCE counter;
         CREATE TABLE tenants (id int PRIMARY KEY); CREATE POLICY few ON tenants USING (id < 5);
         ALTER TABLE tenants ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
    ));
    for (words, code, cause) in [
        ("--table userz", 1, "there is no table `userz`"),
        ("--table Users", 1, "but there is public.users"),
        ("--table counter", 1, "public.counter is not a table"),
        ("--table keyless", 1, "has no primary key"),
        ("--table tenants", 1, r#"ALTER ROLE "app" BYPASSRLS"#),
        ("--table users --item {nam}", 1, "no column `nam`; it has id, name"),
        ("--table kinds --item {email}", 1, "'{email:lower}' or '{email:exact}'"),
        ("--table kinds --item {nick}", 1, "compares without case"),
        ("--table kinds --item {bytes}", 1, "'{bytes:hex}' or '{bytes:uuid}' or '{bytes:raw}'"),
        ("--table kinds --item {at}", 1, "of type timestamptz"),
        ("--table kinds --item {price}", 1, "of type numeric"),
        ("--table users --item {id", 2, "braces"),
        ("--table users --item {id:upper}", 2, "there is no `:upper`"),
        ("--table users --config pbf.toml", 2, "cannot be used with"),
        ("", 1, "--table"),
    ] {
        for command in ["rebuild", "verify"] {
            shop.pbf(&format!("{command} users {words}")).is(code, &[cause]);
        }
    }
    for words in ["--grace 1", "--column id", "--raw"] {
        shop.pbf(&format!("{REBUILD} {words}")).is(2, &["cannot be used with"]);
    }
    run(shop.command(REBUILD).args(["--", "true"])).is(2, &["cannot be used with"]);
    shop.assert_nothing_made();
}

#[test]
fn a_scan_that_fails_or_may_lack_rows_replaces_nothing() {
    let mut shop = Shop::start();
    shop.pbf(REBUILD).is(0, &[]);
    shop.sql(
        "CREATE VIEW failing AS SELECT id + 0 / (90 - id) AS id FROM users;
         CREATE VIEW long AS SELECT repeat('x', 2000000) AS id;
         CREATE VIEW names AS SELECT name AS id FROM users;
         CREATE VIEW few AS SELECT id FROM users WHERE id < 10;
         CREATE VIEW secured AS SELECT id FROM users",
    );
    let view = |shop: &Shop, name: &str, cause: &str| {
        shop.pbf(&format!("rebuild users --item {{id}} --table {name}")).is(1, &[cause, "old"]);
    };
    view(&shop, "failing", "division by zero");
    view(&shop, "long", "over 1 MiB");
    view(&shop, "few", "--max-shrink");
    shop.redis.ok("GUARD.CONFIG users item-format int");
    view(&shop, "names", "`user 1` in names breaks the filter's format rule");

    let standby = shop.postgres.standby();
    run(&mut shop.bare(&format!("{REBUILD} --db {}", standby.url()))).is(1, &["is a replica"]);

    shop.sql(
        "CREATE POLICY most ON users USING (id > 1);
         ALTER TABLE users ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    view(&shop, "secured", "row-level security");
    assert_eq!(held(&mut shop.redis, "users", 1..=100), 100);
    assert_eq!(shop.stat("users", "build"), "nil");
}

#[test]
fn a_rebuild_waits_for_just_the_transactions_that_were_open() {
    let mut shop = Shop::start();
    shop.pbf(REBUILD).is(0, &[]);
    // Each row's add comes before the build, and its commit after. One has not even been inserted.
    let [mut early, mut late, mut later] = [(); 3].map(|()| shop.postgres.client());
    early.batch_execute("BEGIN").unwrap();
    shop.sql("BEGIN; INSERT INTO users VALUES (102); PREPARE TRANSACTION 'first'");
    shop.redis.run("PBF.MADD users 101 102");

    let running = shop.start_pbf(REBUILD);
    wait_until("it waits", || running.stderr().contains("waiting for"));
    later.batch_execute("BEGIN; INSERT INTO users VALUES (103)").unwrap();
    late.batch_execute("COMMIT PREPARED 'first'").unwrap();
    early.batch_execute("INSERT INTO users VALUES (101); PREPARE TRANSACTION 'second'").unwrap();
    let looks =
        "SELECT max(query_start) FROM pg_stat_activity WHERE application_name = 'cacheguard'";
    for _ in 0..5 {
        let last = shop.postgres.run(looks);
        wait_until("it has looked again", || shop.postgres.run(looks) != last);
    }
    late.batch_execute("COMMIT PREPARED 'second'").unwrap();
    running.end().is(0, &["102 ids"]);
    assert_eq!(held(&mut shop.redis, "users", 1..=103), 102);
}

#[test]
fn a_table_that_is_being_rewritten_is_read_afterwards_and_ctrl_c_ends_the_wait() {
    let mut shop = Shop::start();
    let mut migration = shop.postgres.client();
    shop.pbf(REBUILD).is(0, &[]);
    migration.batch_execute("BEGIN; ALTER TABLE users ALTER id TYPE int").unwrap();
    let waiting = |shop: &Shop, sessions: &str| -> Running {
        let running = shop.start_pbf("verify users --table users");
        let blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted";
        wait_until("it waits for the lock", || shop.postgres.run(blocked) == [sessions]);
        running
    };
    let (kept, stopped) = (waiting(&shop, "1"), waiting(&shop, "2"));
    stopped.signal("INT");
    stopped.end().is(1, &["interrupted"]);
    migration.batch_execute("COMMIT").unwrap();
    kept.end().is(0, &["has the 100 ids"]);
    assert!(shop.holds("users", "1"));
}

#[test]
fn verify_lists_what_the_filter_would_turn_away() {
    let mut shop = Shop::start();
    shop.pbf("verify users --table users").is(1, &["there is no filter users"]);
    shop.pbf(REBUILD).is(0, &[]);
    shop.pbf("rebuild names --table users --item {name} --error 1e-9").is(0, &[]);
    shop.sql(r"INSERT INTO users VALUES (101, E'\x1b[2J\n'), (102, NULL)");
    shop.redis.ok("GUARD.CONFIG users item-format int item-min 2");
    let ended = shop.pbf("verify users --table users").is(1, &["lacks 3 of the 102 ids"]);
    assert_eq!(ended.stdout, "1\n101\n102\n");
    let ended = shop.pbf("verify names --table users --item {name}").is(1, &["lacks 1 of the 101"]);
    assert_eq!(ended.stdout, "\\u{1b}[2J\\n\n");
}
