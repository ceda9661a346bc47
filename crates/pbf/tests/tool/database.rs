//! Rebuilds from a real PostgreSQL.

use crate::pbf::{Ended, Running, command};
use crate::traffic::{Traffic, assert_passes};
use testkit::{Postgres, Server, wait_until};

const ROWS: u64 = 100_000;
const COPY: &str = "COPY (SELECT id FROM users) TO STDOUT";

fn start() -> (Postgres, Server) {
    let database = Postgres::start();
    let create = format!(
        "CREATE TABLE users (id bigint PRIMARY KEY, name text);
         INSERT INTO users SELECT id, E'a \"b\",\\n' || id FROM generate_series(1, {ROWS}) id"
    );
    database.client().batch_execute(&create).unwrap();
    let server = Server::start();
    let first = format!("--grace 0 --capacity {ROWS} --error 1e-9");
    rebuild(&database, &server, &first, COPY).end().is(0, &["100,000 ids"]);
    (database, server)
}

fn rebuild(database: &Postgres, server: &Server, options: &str, sql: &str) -> Running {
    let mut tool = command(&server.url(), &format!("rebuild users {options} --"));
    Running::start(tool.arg(Postgres::program("psql")).args(["-X", &database.url(), "-c", sql]))
}

#[test]
fn no_row_is_blocked_after_rebuilds_during_inserts() {
    let (database, server) = start();
    let (mut client, mut writer) = (server.client(), database.client());
    let traffic = Traffic::start(
        server.client().0,
        ROWS + 1,
        |_| "users".into(),
        move |id| {
            writer.execute("INSERT INTO users VALUES ($1)", &[&(id as i64)]).unwrap();
        },
    );

    // This row's add comes before the build, and its commit after: only the grace period saves it.
    let mut slow = database.client();
    slow.batch_execute("BEGIN; INSERT INTO users VALUES (0)").unwrap();
    client.run("PBF.ADD users 0");
    let running = rebuild(&database, &server, "--grace 2", COPY);
    wait_until("the build has begun", || client.map("GUARD.STATS users")["build"] != "nil");
    slow.batch_execute("COMMIT").unwrap();
    running.end().is(0, &["wholly new"]);
    assert_passes(&mut client.0, "users", 0);

    let csv = "COPY (SELECT name, id FROM users) TO STDOUT (FORMAT csv, HEADER)";
    rebuild(&database, &server, "--grace 1 --column id", csv).end().is(0, &["wholly new"]);
    let last = traffic.stop();

    let rows = database.client().query("SELECT id FROM users", &[]).unwrap();
    assert_eq!(rows.len() as u64, last + 1);
    let mut reads = redis::pipe();
    for id in rows.iter().map(|row| row.get::<_, i64>(0)) {
        reads.add_command(testkit::cmd!("GUARD.GET", "users", id, format!("uncached:{id}")));
    }
    let answers: Vec<(String, Option<String>)> = reads.query(&mut client.0).unwrap();
    assert!(answers.iter().all(|(word, _)| word == "MISS" || word == "SHED"));
    assert_eq!(client.run("GUARD.GET users -1 user:-1"), "BLOCKED nil");
}

#[test]
fn only_a_complete_list_of_ids_replaces_the_filter() {
    let (database, server) = start();
    let mut client = server.client();
    let run = |sql: &str| -> Ended { rebuild(&database, &server, "--grace 0", sql).end() };
    database.client().batch_execute("DELETE FROM users WHERE id = 7").unwrap();
    for (sql, cause) in [
        ("SELECT id FROM users", "looks like a header"),
        ("COPY (SELECT id, name FROM users) TO STDOUT", "--column"),
        ("COPY (SELECT nullif(id, 90000) FROM users) TO STDOUT", "missing value"),
        ("COPY (SELECT id + 0 / (90000 - id) FROM users) TO STDOUT", "psql failed"),
        ("COPY (SELECT id FROM users LIMIT 1000) TO STDOUT", "--max-shrink"),
    ] {
        run(sql).is(1, &[cause, "users is wholly old"]);
        assert_eq!(client.run("PBF.MEXISTS users 7 100000"), "1 1");
    }
    run(COPY).is(0, &["99,999 ids"]);
    assert_eq!(client.run("PBF.MEXISTS users 7 100000"), "0 1");
}
