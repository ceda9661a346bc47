//! How fast a large transaction arrives, how soon a small one does, and in how much memory.

use super::database::Database;
use super::probes::{Probes, ROWS};
use super::process::Process;
use crate::load::tool;
use crate::meter::{Samples, alternate};
use crate::report::{Report, Target, count};
use crate::{option, scaled};
use std::process::Command;
use std::time::{Duration, Instant};
use testkit::{Server, wait_until};

#[derive(Clone, Copy)]
enum Reader<'a> {
    Follower,
    Own(&'a str),
    /// With the folder of its libraries.
    Debezium(&'a str),
}

const COMMIT_EVERY: Duration = Duration::from_millis(1);

pub fn compare(database: &Database, report: &mut Report) {
    let (rows, own, name) = (scaled(1_000_000, 10_000), database.own_reader(), database.name());
    let readers: Vec<Reader> = [Reader::Follower].into_iter().chain(own.map(Reader::Own)).collect();
    let mut results =
        alternate(1..scaled(4, 2), &readers, |_, reader| turn(database, *reader, rows));
    let (ours, own_results) = (results.remove(0), results.pop());
    // It takes as long as all other turns together.
    let debezium = option("DEBEZIUM_JARS").map(|folder| {
        alternate(1..2, &[Reader::Debezium(&folder)], |_, reader| turn(database, *reader, rows))
            .remove(0)
    });

    let own = own.unwrap_or("Its own reader");
    report.table(&format!("{name} | pbf follow | {own} | Debezium | Result | Target"));
    let mut row = |title: &str, column: usize, judged: Option<(f64, &str, Target)>| {
        let verdict = judged.map_or("|".into(), |(measured, unit, target)| {
            report.judge(&format!("{name}: {title}"), measured, unit, target)
        });
        let cell = |of: &Option<[Samples; 5]>| {
            of.as_ref().map(|all| all[column].to_string()).unwrap_or_default()
        };
        report.row(&format!(
            "{title} | {} | {} | {} | {verdict}",
            ours[column],
            cell(&own_results),
            cell(&debezium)
        ));
    };
    let is_postgres = matches!(database, Database::Postgres(_));
    let against_own = own_results.as_ref().filter(|_| is_postgres).map(|own| ours[0].over(&own[0]));
    let title = format!("A transaction of {} rows, s", count(rows));
    row(&title, 0, against_own.map(|ratio| (ratio, "x", Target::AtMost(1.25))));
    row(
        "Thousands of rows a second",
        1,
        (!is_postgres).then(|| (ours[1].median(), "", Target::AtLeast(150.0))),
    );
    row("Median lag, ms", 2, Some((ours[2].median(), " ms", Target::AtMost(1.3))));
    row("99th percentile, ms", 3, Some((ours[3].median(), " ms", Target::AtMost(5.0))));
    row("Peak memory, MB", 4, Some((ours[4].worst(), " MB", Target::Under(100.0))));
    let Some(debezium) = debezium else { return };
    for (title, column, target) in [("time", 0, 3.0), ("median lag", 2, 2.0), ("memory", 4, 10.0)] {
        let title = format!("{name}: Debezium's {title} over ours");
        let ratio = debezium[column].median() / ours[column].median();
        let verdict = report.speed_up(&title, ratio, Some(target));
        report.row(&format!("{title} | | | | {verdict}"));
    }
}

/// Gives the large transaction's seconds and rate, the lag's median and 99th percentile, and the memory.
fn turn(database: &Database, reader: Reader, rows: u64) -> [f64; 5] {
    database.create("users", ROWS);
    database.forget_readers();
    let (redis, mut run) = (Server::start(), database.session());
    let mut process = Process::start(&mut command(database, reader, &redis));
    let mut client = redis.client();
    let mut await_follower = || {
        wait_until("the follower is current", || {
            client.run("EXISTS users") == "1" && {
                let stats = client.map("GUARD.STATS users");
                stats["follower"] == "current" && stats["build"] == "nil"
            }
        });
    };
    let mut probes = if let Reader::Follower = reader {
        await_follower();
        Probes::dropped_from(&redis)
    } else {
        Probes::printed_to(process.stdout())
    };
    probes.await_reader(&mut run);

    probes.nap(true);
    run("BEGIN");
    run(&database.insert("users", ROWS + 1..=ROWS + rows));
    let (last, start) = (probes.send(&mut run), Instant::now());
    run("COMMIT");
    let seconds = (probes.time_of(last) - start).as_secs_f64();
    probes.nap(false);
    if let Reader::Follower = reader {
        await_follower();
        let ids: Vec<u64> = (ROWS + 1..=ROWS + rows).step_by(100).collect();
        let held = redis.client().send(&testkit::cmd!("PBF.MEXISTS", "users", ids)).text();
        assert!(!held.contains('0'), "the filter has the new rows");
    }

    let (commits, start) = (scaled(3000, 300), Instant::now());
    let sent = (0..commits).map(|number| {
        std::thread::sleep(
            (start + COMMIT_EVERY * number).saturating_duration_since(Instant::now()),
        );
        let at = Instant::now();
        probes.send(&mut run);
        at
    });
    let sent: Vec<Instant> = sent.collect();
    let seen = probes.times_of_last(commits.into());
    let mut lags: Vec<Duration> = seen.iter().zip(sent).map(|(seen, sent)| *seen - sent).collect();
    lags.sort();
    let lag_ms = |percent: usize| lags[lags.len() * percent / 100].as_secs_f64() * 1e3;
    [seconds, rows as f64 / seconds / 1e3, lag_ms(50), lag_ms(99), process.peak_megabytes()]
}

fn command(database: &Database, reader: Reader, redis: &Server) -> Command {
    match reader {
        Reader::Follower => {
            let mut follow = tool();
            follow.args([
                "follow",
                "users",
                "--table",
                "users",
                "-u",
                &redis.url(),
                "--db",
                &database.url(),
            ]);
            follow
        }
        Reader::Own(name) => database.own_command(name),
        Reader::Debezium(folder) => {
            let mut java = Command::new("java");
            java.args(["-cp", &format!("{folder}:{folder}/*"), "Peer"]);
            java.args(database.debezium_properties().split_whitespace());
            java
        }
    }
}
