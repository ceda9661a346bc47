//! Connecting, what is refused, and `pbf rebuild --db`.

use super::shop::{PASSWORD, Shop, stop};
use crate::pbf::{Running, held};
use testkit::mysql::run;
use testkit::{Flavor, wait_until};

on_both!(
    a_wrong_set_up_is_refused_with_its_mend,
    a_binlog_with_holes_is_refused,
    tls_is_checked_as_far_as_asked,
    a_rebuild_waits_for_the_transactions_that_were_open,
);

const FOLLOW: &str = "follow users --table users";

fn a_wrong_set_up_is_refused_with_its_mend(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    shop.sql(
        "CREATE VIEW seen AS SELECT id FROM users; CREATE TABLE old (id int PRIMARY KEY) ENGINE = MyISAM;
         CREATE TABLE orders (id int PRIMARY KEY, user bigint,
             CONSTRAINT owner FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE);
         CREATE TABLE notes (id int PRIMARY KEY, user bigint,
             FOREIGN KEY (user) REFERENCES users (id) ON UPDATE SET NULL);
         CREATE TABLE loose (id binary(16), at timestamp)",
    );
    for (table, phrase) in [
        ("nope", "there is no table `shop`.`nope`"),
        ("users`;DROP", "there is no table `shop`.`users``;DROP`"),
        ("mysql.db", "GRANT SELECT ON `mysql`.`db` TO `app`@`%`"),
        ("seen --item {id}", "no plain table (view)"),
        ("old", "ENGINE = InnoDB"),
        ("orders", "`owner` of `shop`.`orders` has ON DELETE CASCADE"),
        ("notes", "ON UPDATE SET NULL"),
        ("loose", "no primary key"),
        ("loose --item {id}", "'{id:hex}' or '{id:uuid}' or '{id:raw}'"),
        ("loose --item {at}", "timestamp"),
        ("users --item {name}", "'{name:lower}' or '{name:exact}'"),
        ("users --item {nope}", "no column `nope`"),
    ] {
        shop.pbf(&format!("follow users --table {table}")).is(1, &[phrase]);
    }

    for (name, wrong, right) in [
        ("binlog_format", "MIXED", "ROW"),
        ("binlog_row_metadata", "MINIMAL", "FULL"),
        ("binlog_row_image", "MINIMAL", "FULL"),
    ] {
        shop.sql(&format!("SET GLOBAL {name} = '{wrong}'"));
        shop.pbf(FOLLOW).is(1, &[&format!("{name} = '{right}'")]);
        shop.sql(&format!("SET GLOBAL {name} = '{right}'"));
    }

    let replica = shop.db.replica("");
    let url = format!("mysql://app@127.0.0.1:{}/shop", replica.port);
    for words in [FOLLOW, "rebuild users --table users"] {
        Running::start(&mut shop.bare(&format!("{words} --db {url}"))).end().is(1, &["replica"]);
        replica.run("SET GLOBAL read_only = OFF");
    }

    let mut wrong = shop.bare(&format!("{FOLLOW} --db {}", shop.url("app:n0t-it")));
    assert!(
        !Running::start(&mut wrong).end().is(1, &["Access denied", "MYSQL_PWD"]).says("n0t-it")
    );

    for (right, words) in [
        ("REPLICATION SLAVE", FOLLOW),
        ("REPLICATION CLIENT", FOLLOW),
        ("PROCESS", "rebuild users --table users"),
    ] {
        shop.sql(&format!("REVOKE {right} ON *.* FROM app"));
        let ended = shop.pbf(words).is(1, &["lacks a right"]);
        shop.sql(ended.stderr.split_once("; run ").expect("a statement").1.lines().next().unwrap());
    }
    assert_eq!(shop.redis.run("DBSIZE"), "0");

    // A parent of such keys can be followed, and following writes nothing.
    let written = |shop: &Shop| {
        shop.db.one::<String>(match flavor {
            Flavor::MySql => "SELECT @@gtid_executed",
            Flavor::MariaDb => "SELECT @@gtid_binlog_pos",
        })
    };
    let before = written(&shop);
    assert!(!stop(shop.follow()).is(0, &["built users: 1,000 ids"]).says(PASSWORD));
    shop.pbf("unfollow users").is(0, &[]);
    assert_eq!(written(&shop), before);
    assert_eq!(shop.stat("users", "state"), "suspect");
}

fn a_binlog_with_holes_is_refused(flavor: Flavor) {
    let mut shop = Shop::with(flavor, "--binlog-ignore-db=other");
    shop.pbf(FOLLOW).is(1, &["without binlog_do_db and binlog_ignore_db"]);
    shop.db.options = "--skip-log-bin".into();
    shop.db.options += if flavor == Flavor::MySql { " --gtid-mode=OFF" } else { "" };
    shop.db.stop();
    shop.db.restart();
    let ended = shop.pbf(FOLLOW).is(1, &["start it with log_bin"]);
    assert_eq!(ended.says("gtid_mode = ON"), flavor == Flavor::MySql);
    assert_eq!(shop.redis.run("DBSIZE"), "0");
    shop.pbf("rebuild users --table users").is(0, &["1,000"]);
}

fn tls_is_checked_as_far_as_asked(flavor: Flavor) {
    let folder = tempfile::tempdir().unwrap();
    for name in ["ca", "other"] {
        testkit::certificate(folder.path(), name, "");
    }
    let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
    testkit::certificate(
        folder.path(),
        "server",
        &format!("{signed} -addext subjectAltName=IP:127.0.0.1"),
    );
    testkit::certificate(folder.path(), "client", signed);
    let at = folder.path().display();
    let options =
        format!("--ssl-ca={at}/ca.crt --ssl-cert={at}/server.crt --ssl-key={at}/server.key");
    let mut shop = Shop::with(flavor, &options);
    shop.sql("ALTER USER app REQUIRE SSL");
    let start = |shop: &Shop, words: &str, host: &str, query: &str| {
        let url = format!("mysql://app@{host}:{}/shop?{query}", shop.db.port);
        Running::start(&mut shop.bare(&format!("{words} users --table users --db {url}")))
    };
    for (host, query, code, phrase) in [
        ("127.0.0.1", "".into(), 0, "1,000"),
        ("127.0.0.1", format!("sslrootcert={at}/ca.crt"), 0, "1,000"),
        ("127.0.0.1", "sslmode=disable".into(), 1, "Access denied"),
        ("127.0.0.1", "sslmode=verify-full".into(), 1, "certificate"),
        ("127.0.0.1", format!("sslrootcert={at}/other.crt"), 1, "certificate"),
        ("127.0.0.1", format!("sslrootcert={at}/none.crt"), 1, "none.crt"),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={at}/ca.crt"), 1, "verify-full"),
        ("localhost", format!("sslrootcert={at}/ca.crt"), 1, "certificate"),
    ] {
        start(&shop, "rebuild", host, &query).end().is(code, &[phrase]);
    }

    shop.sql("ALTER USER app REQUIRE X509");
    let query = format!("sslrootcert={at}/ca.crt&sslcert={at}/client.crt&sslkey={at}/client.key");
    let follower = start(&shop, "follow", "127.0.0.1", &query);
    shop.catch_up(&follower, "users");
    shop.expect_streamed(&follower, 5000, "INSERT INTO users (id) VALUES (5000)");
}

fn a_rebuild_waits_for_the_transactions_that_were_open(flavor: Flavor) {
    let mut shop = Shop::start(flavor);
    let [mut early, mut backup, mut late] = [(); 3].map(|()| shop.db.client());
    run(&mut early, "BEGIN; INSERT INTO users (id) VALUES (1001)");
    run(&mut backup, "START TRANSACTION READ ONLY; SELECT * FROM users");
    shop.sql("XA START 'x'; INSERT INTO users (id) VALUES (1002); XA END 'x'; XA PREPARE 'x'");

    let rebuild = shop.start_pbf("rebuild users --table users --error 1e-9");
    wait_until("it waits", || rebuild.stderr().contains("transaction"));
    run(&mut late, "BEGIN; INSERT INTO users (id) VALUES (1003)");
    run(&mut early, "COMMIT");
    shop.sql("XA COMMIT 'x'");
    rebuild.end().is(0, &["1,002"]);
    assert_eq!(held(&mut shop.redis, "users", 1..=2000), 1002);

    shop.pbf("verify users --table users").is(0, &[]);
    run(&mut late, "COMMIT");
    let socket = shop.db.dir.path().join("socket");
    let words = format!(
        "verify users --table shop.users --db mysql://app@localhost/shop?host={}",
        socket.display()
    );
    assert_eq!(Running::start(&mut shop.bare(&words)).end().is(1, &[]).stdout, "1003\n");
}
