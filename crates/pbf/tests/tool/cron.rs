//! The commands that the manual prints, on real databases, with no locale in the environment.

use crate::pbf::{Ended, Running, command};
use std::path::Path;
use testkit::{Flavor, MySql, Postgres, Server, cmd, manual};

const TEXTS: [&str; 4] = ["张三", "José", "🙂", "ann"];

/// The COMMAND in a row of the manual's table.
fn documented(database: &str) -> String {
    let page = std::fs::read_to_string(testkit::root().join("docs/pbf.md")).unwrap();
    let row = page.lines().find_map(|line| line.strip_prefix(&format!("| {database} | `")));
    row.and_then(|row| row.strip_suffix("` |")).expect("a command").into()
}

fn rebuild(server: &Server, home: &Path, options: &str, line: &str) -> Ended {
    let words =
        format!("rebuild users --capacity 9999 --error 1e-9 --grace 0 --force {options} -- sh -c");
    let mut path = Postgres::program("psql").with_file_name("").into_os_string();
    path.push(":");
    path.push(std::env::var_os("PATH").unwrap());
    let mut tool = command(&server.url(), &words);
    Running::start(tool.arg(line).env_clear().env("HOME", home).env("PATH", path)).end()
}

#[track_caller]
fn assert_holds(server: &Server, ids: &[impl AsRef<[u8]>]) {
    let mut client = server.client();
    for id in ids.iter().map(AsRef::as_ref) {
        assert_eq!(
            client.send(&cmd!("PBF.EXISTS", "users", id)).text(),
            "1",
            "{}",
            id.escape_ascii()
        );
    }
}

#[test]
fn mysql_gives_text_and_binary_keys_as_they_are_stored() {
    let (database, server) = (MySql::start(Flavor::MariaDb), Server::start());
    let home = server.dir.path();
    let login = format!("[client]\nhost=127.0.0.1\nport={}\nuser=root\n", database.port);
    std::fs::write(home.join(".my.cnf"), login).unwrap();
    database.run("CREATE TABLE users (id varchar(9) CHARACTER SET utf8mb4 PRIMARY KEY)");
    database.run(&format!("INSERT INTO users VALUES ('{}')", TEXTS.join("'), ('")));
    let line = documented("MySQL");
    rebuild(&server, home, "", &line).is(0, &["4 ids"]);
    assert_holds(&server, &TEXTS);

    // What the client picks by itself where there is no locale.
    database.run("DELETE FROM users WHERE id = 'José'");
    let latin1 = line.replace("utf8mb4", "latin1");
    rebuild(&server, home, "", &latin1).is(1, &["--default-character-set=utf8mb4", "wholly old"]);

    let mut random = fastrand::Rng::with_seed(7);
    let ids: Vec<[u8; 16]> = (0..2000).map(|_| random.u128(..).to_be_bytes()).collect();
    let rows: Vec<_> =
        ids.iter().map(|id| format!("(0x{:032x})", u128::from_be_bytes(*id))).collect();
    database.run("DROP TABLE users");
    database.run("CREATE TABLE users (id binary(16) PRIMARY KEY)");
    database.run(&format!("INSERT INTO users VALUES {}", rows.join(", ")));
    rebuild(&server, home, "", &line).is(1, &["--raw if the application sends these very bytes"]);
    rebuild(&server, home, "--raw", &line).is(0, &["2,000 ids"]);
    assert_holds(&server, &ids);
}

#[test]
fn psql_gives_text_keys_as_they_are_stored() {
    let (database, server) = (Postgres::start(), Server::start());
    let home = server.dir.path();
    std::fs::write(home.join(".psqlrc"), "\\timing on\n\\echo hello\n").unwrap();
    let mut client = database.client();
    client.batch_execute("CREATE TABLE users (id text PRIMARY KEY)").unwrap();
    let mut insert = |ids: &[&str]| {
        client.execute("INSERT INTO users SELECT unnest($1::text[])", &[&ids]).unwrap();
    };
    insert(&TEXTS);
    let line = format!("{} {}", documented("PostgreSQL"), database.url());
    rebuild(&server, home, "", &line).is(0, &["4 ids"]);
    assert_holds(&server, &TEXTS);

    let escaped = ["corp\\ann", "a\tb", "two\r\nlines", "\\N"];
    insert(&escaped);
    rebuild(&server, home, "", &line).is(1, &["give --raw"]);
    rebuild(&server, home, "--raw", &line).is(0, &["8 ids"]);
    assert_holds(&server, &[TEXTS, escaped].concat());
}

#[test]
fn every_page_gives_those_options() {
    for path in manual::pages(testkit::root()) {
        for line in std::fs::read_to_string(&path).unwrap().lines() {
            let Some((_, program)) = line.split_once(" -- ") else { continue };
            let is_wrong = (program.starts_with("psql") && !program.contains(" -X"))
                || (program.starts_with("mysql") && !program.contains("character-set=utf8mb4"));
            assert!(!is_wrong, "{}: {line}", path.display());
        }
    }
}
