//! The ways in which a table can change under a follower.

use super::shop::{Shop, stop};
use crate::pbf::held;
use testkit::mysql::{numbers, run};
use testkit::{Flavor, wait_until};

on_both!(
    rows_arrive_however_they_are_logged,
    a_change_of_the_table_is_followed_or_rebuilt,
    what_the_binlog_leaves_out_leads_to_a_rebuild,
    xa_takes_effect_when_it_commits,
    a_key_is_dropped_only_once_its_commit_is_visible,
    memory_stays_small_through_a_large_transaction,
);

fn rows_arrive_however_they_are_logged(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    shop.sql(
        "ALTER TABLE users ADD doc json, ALGORITHM = COPY;
         CREATE DATABASE other; CREATE TABLE other.users (id bigint PRIMARY KEY)",
    );
    let follower = shop.follow();
    shop.cache(&[1, 2, 3, 4, 5, 6, 2000]);
    shop.sql(
        "BEGIN; INSERT INTO users (id) VALUES (1001); UPDATE users SET name = 'new' WHERE id = 2;
         SAVEPOINT a; INSERT INTO users (id) VALUES (1002); ROLLBACK TO a;
         DELETE FROM users WHERE id = 3; UPDATE users SET id = 2000 WHERE id = 4; COMMIT;
         REPLACE INTO users (id, name) VALUES (5, 'x'); INSERT INTO other.users VALUES (6), (1003);
         TRUNCATE other.users; CREATE TABLE copied AS SELECT 1004 AS id; FLUSH LOGS",
    );
    shop.catch_up(&follower, "users");
    assert_eq!(shop.cached(), [1, 6]);
    assert_eq!(held(&mut shop.redis, "users", 1..=3000), 1002);
    shop.redis.run("DEL users:6");

    let minimal = "SET binlog_row_image = MINIMAL; UPDATE users SET name = 'y' WHERE id = 7";
    shop.expect_streamed(&follower, 7, minimal);
    shop.expect_streamed(&follower, 2001, &minimal.replace("name = 'y'", "id = 2001"));
    if flavor == Flavor::MySql {
        let partial =
            "UPDATE users SET doc = JSON_OBJECT('a', 1, 'b', REPEAT('b', 99)) WHERE id = 8;
            SET binlog_row_value_options = PARTIAL_JSON;
            UPDATE users SET doc = JSON_SET(doc, '$.a', 2), id = 2002 WHERE id = 8";
        shop.expect_streamed(&follower, 2002, partial);
        let tagged = "SET gtid_next = 'AUTOMATIC:job'; INSERT INTO users (id) VALUES (2003)";
        shop.expect_streamed(&follower, 2003, tagged);
    } else {
        let domain = "SET gtid_domain_id = 5; INSERT INTO users (id) VALUES (2003)";
        shop.expect_streamed(&follower, 2003, domain);
    }
    shop.sql("SET GLOBAL binlog_checksum = NONE");
    shop.expect_streamed(&follower, 2004, "INSERT INTO users (id) VALUES (2004)");

    // A new follower resumes from among those.
    stop(follower).is(0, &[]);
    shop.sql(match flavor {
        Flavor::MySql => "SET GLOBAL binlog_transaction_compression = ON",
        Flavor::MariaDb => "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10",
    });
    let follower = shop.follow();
    let insert = format!(
        "INSERT INTO users (id, name) SELECT n, 'the same' FROM ({}) ids",
        numbers(2100, 2)
    );
    shop.expect_streamed(&follower, 2199, &insert);
    shop.expect_streamed(&follower, 3199, "UPDATE users SET id = id + 1000 WHERE id >= 2100");
    shop.expect_streamed(&follower, 3150, "DELETE FROM users WHERE id BETWEEN 3145 AND 3155");
    assert!(!follower.stderr().contains("building"), "{}", follower.stderr());
    assert!(
        events(shop.db.client())
            .iter()
            .any(|kind| kind.contains("compressed") || kind.contains("payload"))
    );

    shop.cache(&[1, 2]);
    shop.sql("TRUNCATE TABLE /* long enough to be compressed */ users");
    shop.catch_up(&follower, "users");
    assert_eq!(shop.cached(), [0; 0]);
}

/// The kinds of events in the newest binlog file.
fn events(mut client: mysql::Conn) -> Vec<String> {
    use mysql::{Row, prelude::Queryable};
    let field = |field| move |row: Row| row.get::<String, usize>(field).unwrap();
    let file = client.query_map("SHOW BINARY LOGS", field(0)).unwrap().pop().unwrap();
    client.query_map(format!("SHOW BINLOG EVENTS IN '{file}'"), field(2)).unwrap()
}

fn a_change_of_the_table_is_followed_or_rebuilt(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    let follower = shop.follow();
    for (id, change) in (2001..).zip([
        "ALTER TABLE users ADD COLUMN age int FIRST",
        "ALTER TABLE users ADD INDEX (name, id)",
        "ALTER TABLE users RENAME COLUMN age TO years",
        "ALTER TABLE users DROP COLUMN years",
        "OPTIMIZE TABLE users",
        "CREATE TABLE IF NOT EXISTS users (id int)",
    ]) {
        shop.expect_streamed(
            &follower,
            id,
            &format!("{change}; INSERT INTO users (id) VALUES ({id})"),
        );
    }
    assert_eq!(stop(follower).stderr.matches("building").count(), 1);

    let unsigned = "ALTER TABLE users MODIFY id bigint unsigned;
        INSERT INTO users (id) VALUES (18446744073709551615)";
    shop.expect_rebuilt(u64::MAX, "building", unsigned);

    // As gh-ost and pt-online-schema-change do it. The copy has a row that the table never had.
    let swap = "CREATE TABLE _users_new LIKE users; ALTER TABLE _users_new ADD age int FIRST;
        INSERT INTO _users_new (id, name) SELECT id, name FROM users;
        INSERT INTO _users_new (id) VALUES (3001);
        RENAME TABLE users TO _users_old, _users_new TO users";
    shop.expect_rebuilt(3001, "RENAME was run on `shop`.`users`", swap);

    let exchange = "CREATE TABLE late LIKE users; INSERT INTO late (id) VALUES (3002);
        ALTER TABLE users PARTITION BY HASH (id) PARTITIONS 2";
    shop.sql(exchange);
    shop.expect_rebuilt(
        3002,
        "ALTER was run",
        "ALTER TABLE users EXCHANGE PARTITION p0 WITH TABLE late",
    );

    // An item that is computed changes with the columns behind it.
    shop.sql(
        "CREATE TABLE prices (amount decimal(9, 1), id int AS (amount * 10) STORED);
         INSERT INTO prices (amount) VALUES (1.2)",
    );
    let follower = shop.start_pbf("follow prices --table prices --item {id} --error 1e-9");
    shop.catch_up(&follower, "prices");
    shop.sql("ALTER TABLE prices MODIFY amount decimal(9, 0)");
    shop.catch_up(&follower, "prices");
    assert!(shop.holds("prices", "10"));

    // Also what happened while no follower ran.
    shop.sql("DROP TABLE users; CREATE TABLE users LIKE late");
    let follower = shop.follow();
    assert!(!shop.holds("users", "3002"));
    shop.expect_streamed(&follower, 3004, "INSERT INTO users (id) VALUES (3004)");

    // A table that can no longer be followed is not trusted.
    shop.sql(
        "SET sql_log_bin = 0, foreign_key_checks = 0;
         ALTER TABLE users ADD FOREIGN KEY (age) REFERENCES digits (n) ON DELETE CASCADE",
    );
    wait_until("it says why", || follower.stderr().contains("ON DELETE CASCADE"));
    wait_until("trust ends", || shop.stat("users", "state") == "suspect");
}

fn what_the_binlog_leaves_out_leads_to_a_rebuild(flavor: Flavor) {
    let mut shop = Shop::with(flavor, "--max-allowed-packet=64M --secure-file-priv=");
    shop.sql(
        "CREATE TABLE signups (id bigint, photo longblob);
         CREATE TRIGGER welcome AFTER INSERT ON signups FOR EACH ROW INSERT INTO users (id) VALUES (NEW.id)",
    );
    let file = shop.db.dir.path().join("ids");
    std::fs::write(&file, "2003\n").unwrap();
    for (id, statement) in (2001..).zip([
        "INSERT INTO users (id) VALUES (2001)",
        "INSERT INTO signups (id) VALUES (2002)",
        &format!("LOAD DATA INFILE '{}' INTO TABLE users (id)", file.display()),
    ]) {
        let statements = format!("SET binlog_format = STATEMENT; {statement}");
        shop.expect_rebuilt(id, "a session logged a statement", &statements);
    }
    let huge = "INSERT INTO signups VALUES (2004, REPEAT('x', 25 << 20))";
    shop.expect_rebuilt(2004, "an event of over 24 MiB", huge);

    let nameless = "SET GLOBAL binlog_row_metadata = MINIMAL; INSERT INTO users (id) VALUES (2005);
        SET GLOBAL binlog_row_metadata = FULL";
    shop.expect_rebuilt(2005, "without column names", nameless);

    shop.sql("ALTER TABLE users ALTER id SET DEFAULT 2006");
    let minimal = "SET binlog_row_image = MINIMAL; INSERT INTO users (name) VALUES ('x')";
    let follower = shop.follow();
    shop.sql(minimal);
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "2006"));
}

fn xa_takes_effect_when_it_commits(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    let xa = |name: &str, id: u64| {
        format!(
            "XA START '{name}', 'b', 7; INSERT INTO users (id) VALUES ({id}); XA END '{name}', 'b', 7; XA"
        )
    };
    let (mut early, mut writer) = (shop.db.client(), shop.db.client());
    run(&mut early, &format!("{} PREPARE 'early', 'b', 7; ", xa("early", 2001)));
    shop.sql("INSERT INTO digits VALUES (10); INSERT INTO digits VALUES (11)");
    let follower = shop.follow();
    shop.expect_streamed(
        &follower,
        2002,
        &format!("{} COMMIT 'a', 'b', 7 ONE PHASE", xa("a", 2002)),
    );

    run(&mut writer, &format!("{} PREPARE 'b', 'b', 7; XA ROLLBACK 'b', 'b', 7", xa("b", 2003)));
    run(&mut writer, &format!("{} PREPARE 'c', 'b', 7", xa("c", 2004)));
    shop.catch_up(&follower, "users");
    // A reader does not see the row yet, and caches that.
    shop.cache(&[2004]);
    run(&mut writer, "XA COMMIT 'c', 'b', 7");
    shop.catch_up(&follower, "users");
    assert_eq!(shop.cached(), [1]);
    assert_eq!(held(&mut shop.redis, "users", 2001..=2004), 2);
    assert_eq!(follower.stderr().matches("building").count(), 1);

    // Its rows were logged before the follower began, and hidden from its scan.
    run(&mut early, "XA COMMIT 'early', 'b', 7");
    shop.catch_up(&follower, "users");
    assert!(shop.holds("users", "2001"));
    stop(follower).is(0, &["an XA transaction was committed"]);
}

fn a_key_is_dropped_only_once_its_commit_is_visible(flavor: Flavor) {
    let (options, prefix) = match flavor {
        Flavor::MySql => ("--plugin-load-add=semisync_source.so", "GLOBAL rpl_semi_sync_source"),
        Flavor::MariaDb => {
            ("--rpl-semi-sync-master-wait-point=AFTER_SYNC", "GLOBAL rpl_semi_sync_master")
        }
    };
    let mut shop = Shop::with(flavor, options);
    let follower = shop.follow();
    // The second commit fills its binlog file, and MariaDB opens the next before it goes on.
    for (old, file_bytes) in [(10, 1 << 30), (500, 4096)] {
        // No replica answers, so a commit is in the binlog but stays hidden.
        shop.sql(&format!(
            "SET GLOBAL max_binlog_size = {file_bytes}, {prefix}_timeout = 600000, {prefix}_enabled = ON"
        ));
        let mut writer = shop.db.client();
        let update =
            format!("UPDATE users SET id = id + 2000 WHERE id BETWEEN {old} AND {old} + 400");
        let commit = std::thread::spawn(move || run(&mut writer, &update));
        let waiting = "SELECT COUNT(*) FROM information_schema.PROCESSLIST
            WHERE state LIKE '%semi-sync ACK%' AND info LIKE 'UPDATE%'";
        wait_until("the commit waits", || shop.db.one::<u64>(waiting) == 1);
        wait_until("the follower waits too", || shop.stat("users", "state") == "suspect");
        assert_eq!(shop.db.one::<u64>(&format!("SELECT COUNT(*) FROM users WHERE id = {old}")), 1);
        shop.cache(&[1, old]);

        shop.sql(&format!("SET {prefix}_enabled = OFF"));
        commit.join().unwrap();
        shop.catch_up(&follower, "users");
        assert_eq!(shop.cached(), [1]);
    }
}

fn memory_stays_small_through_a_large_transaction(flavor: Flavor) {
    let mut shop = Shop::with(flavor, "--max-allowed-packet=64M");
    shop.sql("ALTER TABLE users ADD photo longblob");
    let follower = shop.follow();
    shop.sql(&format!(
        "BEGIN; INSERT INTO users (id, photo) SELECT n, REPEAT('x', 1100) FROM ({}) ids;
         INSERT INTO users (id, photo) VALUES (7000, REPEAT('x', 23 << 20)); COMMIT",
        numbers(100_001, 5)
    ));
    shop.catch_up(&follower, "users");
    assert_eq!(held(&mut shop.redis, "users", 1..=200_000), 101_001);
    assert!(!follower.stderr().contains("binlog"), "{}", follower.stderr());
    if let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", follower.pid())) {
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let kilobytes: u64 = peak.trim().trim_end_matches(" kB").parse().unwrap();
        assert!(kilobytes < 100_000, "{kilobytes} kB");
    }
}
