//! Passwords, TLS and sockets.

use super::shop::{Shop, run};
use crate::pbf::Ended;
use std::os::unix::fs::{MetadataExt, chown};
use testkit::free_port;

fn rebuild(shop: &Shop, url: &str, password: &str) -> Ended {
    let mut tool = shop.bare(&format!("rebuild users --table users --db {url}"));
    let ended = run(tool.env("PGPASSWORD", password).current_dir(&shop.postgres.dir));
    assert!(!ended.says("s3cret"), "{ended:?}");
    ended
}

fn set_rules(shop: &mut Shop, rules: &str) {
    let rules = format!("local all all trust\nhost all postgres 127.0.0.1/32 trust\n{rules}");
    std::fs::write(shop.postgres.data().join("pg_hba.conf"), rules).unwrap();
    shop.postgres.restart();
}

#[test]
fn a_password_is_taken_in_every_way_and_never_shown() {
    let mut shop = Shop::start();
    shop.postgres.run(
        "ALTER ROLE app PASSWORD 's3cret/é@'; SET password_encryption = md5;
         CREATE ROLE old LOGIN PASSWORD 's3cret' IN ROLE app;
         CREATE ROLE plain LOGIN PASSWORD 's3cret' IN ROLE app",
    );
    set_rules(&mut shop, "host all plain 127.0.0.1/32 password\nhost all all 127.0.0.1/32 md5\n");
    let (url, port) = (shop.url("app"), shop.postgres.port);
    for (url, password, cause) in [
        (url.clone(), "", "put it in PGPASSWORD"),
        (url.clone(), "s3cret", "password authentication failed"),
        (shop.url("app:s3cret"), "", "password authentication failed"),
        (shop.url("app:12/s3cret"), "", "%2F"),
        (format!("{url}x"), "s3cret/é@", r#"database "postgresx" does not exist"#),
        (format!("{url}?sslmode=require"), "", "the server does not offer"),
        (format!("postgres://app:s3cret@127.0.0.1:{}/shop", free_port()), "", "cannot connect"),
        (format!("app:s3cret@127.0.0.1:{port}/postgres"), "", "must start with postgres://"),
    ] {
        rebuild(&shop, &url, password).is(1, &[cause]);
    }
    shop.assert_nothing_made();

    let folder = shop.postgres.dir.path().display();
    for (url, password) in [
        (url, "s3cret/é@"),
        (shop.url("app:s3cret%2F%C3%A9%40"), "wrong"),
        (shop.url("old"), "s3cret"),
        (shop.url("plain"), "s3cret"),
        (format!("postgres:///postgres?host={folder}&port={port}&user=app"), ""),
    ] {
        rebuild(&shop, &url, password).is(0, &["100 ids"]);
    }
}

#[test]
fn tls_is_checked_as_far_as_sslmode_asks() {
    let mut shop = Shop::start();
    let dir = shop.postgres.dir.path().to_owned();
    let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
    testkit::certificate(&dir, "ca", "");
    testkit::certificate(&dir, "stranger", "");
    testkit::certificate(&dir, "app", signed);
    testkit::certificate(&dir, "node", &format!("{signed} -addext subjectAltName=IP:127.0.0.1"));
    chown(dir.join("node.key"), Some(dir.metadata().unwrap().uid()), None).unwrap();
    shop.postgres.run("CREATE ROLE guest LOGIN IN ROLE app");
    shop.postgres.options += " -c ssl=on -c ssl_cert_file=../node.crt -c ssl_key_file=../node.key \
        -c ssl_ca_file=../ca.crt";
    set_rules(&mut shop, "hostssl all app 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 trust\n");

    let (guest, app) = (shop.url("guest"), shop.url("app"));
    let misnamed = guest.replace("127.0.0.1", "localhost");
    for (url, options, code, phrase) in [
        (&guest, "", 0, "100 ids"),
        (&guest, "sslmode=require", 0, "100 ids"),
        (&guest, "sslmode=verify-full&sslrootcert=ca.crt", 0, "100 ids"),
        (&misnamed, "sslmode=verify-ca&sslrootcert=ca.crt", 0, "100 ids"),
        (&app, "sslrootcert=ca.crt&sslcert=app.crt&sslkey=app.key", 0, "100 ids"),
        (&app, "sslrootcert=ca.crt", 1, "valid client certificate"),
        (&guest, "sslmode=disable", 1, "no pg_hba.conf entry"),
        (&guest, "sslmode=verify-full", 1, "UnknownIssuer"),
        (&guest, "sslmode=require&sslrootcert=stranger.crt", 1, "UnknownIssuer"),
        (&misnamed, "sslmode=verify-full&sslrootcert=ca.crt", 1, "not valid for name"),
        (&guest, "sslrootcert=nowhere.crt", 1, "nowhere.crt"),
        (&guest, "sslrootcert=ca.key", 1, "holds no certificate"),
    ] {
        rebuild(&shop, &format!("{url}?{options}"), "").is(code, &[phrase]);
    }
}
