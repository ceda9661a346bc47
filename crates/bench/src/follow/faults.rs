//! How soon the filters of one config enforce again after Redis restarts or fails over, in a flood.

use super::database::Database;
use super::probes::ROWS;
use super::process::Process;
use crate::load::tool;
use crate::meter::alternate;
use crate::report::{Report, Target};
use crate::scaled;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use testkit::{Client, Sentinel, Server, poll};

const FILTERS: u32 = 20;

/// Gives the seconds until all filters enforce again.
type Fault = fn(&Database) -> f64;

pub fn time(database: &Database, report: &mut Report) {
    (0..FILTERS).for_each(|table| database.create(&format!("t{table}"), ROWS));
    let faults: [(&str, Fault); 2] = [("a restart", restart), ("a Sentinel failover", failover)];
    let results = alternate(1..scaled(4, 2), &faults, |_, (_, fault)| {
        database.forget_readers();
        [fault(database)]
    });
    for ((fault, _), [seconds]) in faults.iter().zip(results) {
        let (title, name) = (format!("{FILTERS} filters after {fault}"), database.name());
        let verdict =
            report.judge(&format!("{name}: {title}"), seconds.worst(), " s", Target::AtMost(2.0));
        report.row(&format!("{title} | {name} | {seconds} | {verdict}"));
    }
}

/// From the moment that Redis answers again. Its snapshot lacks the last writes.
fn restart(database: &Database) -> f64 {
    let mut server = Server::start();
    let _follower = follow(database, &server.url(), &server);
    server.client().ok("SAVE");
    write(database, &server);
    during_a_flood(server.url(), || {
        server.restart();
        until_all_enforce(&mut server.client())
    })
}

/// From the moment that the replica is a primary.
fn failover(database: &Database) -> f64 {
    let mut group = Sentinel::start();
    let _follower = follow(database, &group.url(), &group.nodes[0]);
    write(database, &group.nodes[0]);
    let heir = redis::Client::open(group.nodes[1].url()).expect("an address");
    during_a_flood(group.nodes[1].url(), || {
        let watcher = std::thread::spawn(move || {
            // Sentinel closes every connection as it promotes.
            let mut promoted = poll("the replica is promoted", || {
                let mut connection = heir.get_connection().ok()?;
                let info: String =
                    redis::cmd("INFO").arg("replication").query(&mut connection).ok()?;
                info.contains("role:master").then_some(Client(connection))
            });
            until_all_enforce(&mut promoted)
        });
        group.kill_primary();
        watcher.join().expect("the filters enforce again")
    })
}

fn follow(database: &Database, url: &str, primary: &Server) -> Process {
    let filters =
        (0..FILTERS).map(|table| format!("[[filter]]\nname = 't{table}'\ntable = 't{table}'\n"));
    let config =
        format!("redis = '{url}'\ndb = '{}'\n{}", database.url(), filters.collect::<String>());
    let path = primary.dir.path().join("pbf.toml");
    std::fs::write(&path, config).expect("a file");
    let follower = Process::start(tool().args(["follow", "--config"]).arg(path));
    until_all_enforce(&mut primary.client());
    follower
}

/// Changes a row of each table, and waits for the follower.
fn write(database: &Database, primary: &Server) {
    let mut run = database.session();
    for table in 0..FILTERS {
        run(&format!("UPDATE t{table} SET name = '{}' WHERE id = 1", fastrand::u32(..)));
    }
    until_all_enforce(&mut primary.client());
}

/// The seconds until each filter enforces, on a lease that began after this call.
fn until_all_enforce(client: &mut Client) -> f64 {
    let start = Instant::now();
    poll("all filters enforce", || {
        let enforces = |filter: String| {
            let waited_ms = start.elapsed().as_millis();
            client.run(&format!("EXISTS {filter}")) == "1" && {
                let stats = client.map(&format!("GUARD.STATS {filter}"));
                stats["state"] == "enforcing"
                    && stats["lag_ms"].parse().is_ok_and(|lag: u128| lag <= waited_ms)
            }
        };
        (0..FILTERS)
            .map(|table| format!("t{table}"))
            .all(enforces)
            .then(|| start.elapsed().as_secs_f64())
    })
}

/// One client asks for invented ids as fast as the server answers, 100 at a time.
fn during_a_flood<T>(url: String, work: impl FnOnce() -> T) -> T {
    let is_over = std::sync::Arc::new(AtomicBool::new(false));
    let (target, ended) = (redis::Client::open(url).expect("an address"), is_over.clone());
    let flood = std::thread::spawn(move || {
        let mut connection = None;
        while !ended.load(Relaxed) {
            let mut reads = redis::pipe();
            for _ in 0..100 {
                let (table, id) = (fastrand::u32(..FILTERS), fastrand::u64(ROWS + 1..1 << 60));
                reads
                    .cmd("GUARD.GET")
                    .arg(format!("t{table}"))
                    .arg(id)
                    .arg(format!("t{table}:{id}"));
            }
            connection = connection.or_else(|| target.get_connection().ok());
            if connection.as_mut().is_none_or(|connection| reads.exec(connection).is_err()) {
                connection = None;
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    });
    let outcome = work();
    is_over.store(true, Relaxed);
    flood.join().expect("the flood ends");
    outcome
}
