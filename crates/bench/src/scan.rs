//! Filling a filter from PostgreSQL: `pbf rebuild --db` against `COPY` to /dev/null.

use crate::meter::alternate;
use crate::report::{Report, Target, count};
use crate::rig::Rig;
use crate::{load, scaled};
use std::process::{Command, Stdio};
use std::time::Instant;
use testkit::Postgres;

/// What each table's key is made of, for the row `n`, and the part of the rows that it gets.
const KEYS: [(&str, &str, u64); 3] = [
    ("Consecutive `bigint`", "n::bigint", 1),
    ("Scattered `bigint`", "n * 1000003::bigint", 1),
    ("`uuid`", "md5(n::text)::uuid", 2),
];

pub fn against_copy(rig: &mut Rig, report: &mut Report) {
    let postgres = Postgres::with("-c autovacuum=off -c max_wal_size=4GB");
    report.table("Key | Rows | pbf rebuild --db, s | COPY, s | Ratio | Target");
    for (name, key, divisor) in KEYS {
        let rows = scaled(4_000_000, 300_000) / divisor;
        postgres.run(&format!(
            "DROP TABLE IF EXISTS users;
             CREATE TABLE users AS SELECT {key} AS id, 'user ' || n AS name
                 FROM generate_series(1, {rows}) n;
             ALTER TABLE users ADD PRIMARY KEY (id)"
        ));
        postgres.run("VACUUM (FREEZE, ANALYZE) users");
        postgres.run("CHECKPOINT");

        let results = alternate(0..6, &[true, false], |_, &is_ours| {
            let mut command =
                if is_ours { load::pbf(rig) } else { Command::new(Postgres::program("psql")) };
            if is_ours {
                rig.client.run("DEL users");
                command.args(["rebuild", "users", "--table", "users", "--db", &postgres.url()]);
            } else {
                command.args([
                    "-X",
                    "-c",
                    "COPY (SELECT id FROM users) TO STDOUT",
                    &postgres.url(),
                ]);
            }
            let start = Instant::now();
            let output = command.stdout(Stdio::null()).output().expect("the program runs");
            assert!(output.status.success(), "{command:?} failed: {output:?}");
            [start.elapsed().as_secs_f64()]
        });
        let mut verify = load::pbf(rig);
        verify.args(["verify", "users", "--table", "users", "--db", &postgres.url()]);
        assert!(verify.output().expect("pbf runs").status.success(), "the filter lacks ids");
        let [ours, theirs] = [&results[0][0], &results[1][0]];
        let what = format!("Reading a table: {name}");
        let verdict = report.judge(&what, ours.over(theirs), "×", Target::AtMost(1.2));
        report.row(&format!("{name} | {} | {ours} | {theirs} | {verdict}", count(rows)));
    }
    rig.client.run("DEL users");
    report.note(&format!("PostgreSQL {}.", postgres.run("SHOW server_version")[0]));
}
