//! `make demo`: warms a filter on a private server, then reads real and invented ids through it.

use cacheguard::{Bytes, Cache, Error};
use std::convert::Infallible;
use std::time::Instant;
use testkit::{Client, Server, cmd};

/// The stand-in data source has a row for each id from 1 to this.
const ROWS: u64 = 1_000_000;
const READS: u64 = 50_000;

const ANSWERS: [(&str, &str); 7] = [
    ("hit", "served from the cache"),
    ("blocked", "refused by the filter"),
    ("invalid", "refused by the format rule"),
    ("null", "known to be absent"),
    ("miss", "sent to the data source"),
    ("busy", "told to wait for another loader"),
    ("shed", "told to try later"),
];

fn main() {
    let server = Server::start();
    let mut redis = server.client();
    let version: String = redis.info("server", "redis_version");
    println!("Started a private Redis {version} with cacheguard.");
    warm(&mut redis);

    let mut rng = fastrand::Rng::new();
    let real = (0..READS).map(|_| rng.u64(1..=1000).to_string());
    read_all(&mut redis, "1,000 popular ids", real);
    let invented = (0..READS).map(|n| match n % 10 {
        0 => format!("user-{}", rng.u32(..)),
        _ => rng.u64(ROWS + 1..=ROWS + READS / 2).to_string(),
    });
    read_all(&mut redis, "invented ids", invented);

    drop(server);
    println!("\nStopped the server. `make run` starts one to play with.");
}

fn warm(redis: &mut Client) {
    let started = Instant::now();
    redis.ok(&format!("PBF.RESERVE users 0.001 {ROWS}"));
    redis.ok("GUARD.CONFIG users item-format int");
    let lines: String = (1..=ROWS).map(|id| format!("{id}\n")).collect();
    let loaded = redis.send(&cmd!("PBF.LOAD", "users", "LINES", lines)).text();
    redis.ok("PBF.ENFORCE users");
    let megabytes = redis.get::<f64>("MEMORY USAGE users") / 1e6;
    println!("Warmed a filter with {loaded} ids in {:.0?}: {megabytes:.1} MB.", started.elapsed());
}

/// Reads each id as an application would, and prints how the reads were answered.
fn read_all(redis: &mut Client, title: &str, items: impl Iterator<Item = String>) {
    let cache = Cache::with_codec("users", Bytes);
    let before = redis.map("GUARD.STATS users");
    let mut queries = 0;
    for item in items {
        let exists = item.parse().is_ok_and(|id| (1..=ROWS).contains(&id));
        let row = exists.then(|| format!(r#"{{"id":{item}}}"#).into_bytes());
        let answer = cache.get(&mut redis.0, &item, || {
            queries += 1;
            Ok::<_, Infallible>(row.clone())
        });
        match answer {
            Ok(answer) => assert_eq!(answer, row, "the answer for {item}"),
            Err(Error::TryLater { cause: None, .. }) => {}
            Err(error) => panic!("{error}"),
        }
    }

    println!("\n{READS} reads of {title}:");
    let after = redis.map("GUARD.STATS users");
    for (word, meaning) in ANSWERS {
        let [before, after] = [&before, &after].map(|s| s[word].parse::<u64>().expect("a count"));
        if after > before {
            println!("  {:<8}{:>6}  {meaning}", word.to_uppercase(), after - before);
        }
    }
    let percent = 100.0 * f64::from(queries) / READS as f64;
    println!("  The data source saw {queries} queries ({percent:.2}% of the reads).");
}
