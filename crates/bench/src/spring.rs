//! A `@Cacheable` method on cacheguard, against Redisson's Bloom filter with RedisCacheManager.
//! The application is clients/java/tests/src/main/java/cacheguard/bench.

use crate::meter::alternate;
use crate::report::{Report, figure};
use crate::rig::{RATE, Rig};
use crate::scaled;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use testkit::spring::{ROWS, database};

/// By their number in the application: ours, the filter asked first, the filter asked on a miss.
const STACKS: [u8; 3] = [0, 1, 2];

const WORKLOADS: [(&str, &str, Option<f64>); 4] = [
    ("hits", "Hits", Some(2.0)),
    ("flood", "A flood of invented ids", Some(2.0)),
    ("page", "Cold pages of 50, with getMany", Some(2.0)),
    ("page-one-by-one", "Cold pages of 50, a call a row", None),
];

pub fn against_redisson(_: &mut Rig, report: &mut Report) {
    let (mut rig, mysql) = (Rig::start(""), database());
    rig.reserve("PBF", "users", RATE, ROWS.into());
    rig.load("users", 1..u64::from(ROWS) + 1);
    rig.client.ok("PBF.ENFORCE users");
    // The usual stack has no limits either.
    rig.client.ok("GUARD.CONFIG users load-rate 0 max-loads 0 adaptive-loads 0");

    let script = r#"exec java -Xmx1g -XX:+UseSerialGC -cp "classes:$(cat classpath)" cacheguard.bench.Bench "$@""#;
    let mut app = (Command::new("sh").args(["-c", script, "sh"]))
        .args([rig.server.port.into(), mysql.port.into(), ROWS].map(|n| n.to_string()))
        .current_dir(testkit::root().join("clients/java/tests/target"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("make driver-java has built the application");
    let mut input = app.stdin.take().expect("a pipe");
    let mut output = BufReader::new(app.stdout.take().expect("a pipe")).lines();

    // Calls a second, calls, queries and stale reads. Each turn starts on an empty cache.
    let mut turn = |workload: &str, round: u64, stack: &u8| -> [f64; 4] {
        let keys: Vec<String> = rig.client.get("KEYS users:*");
        rig.client.send(&testkit::cmd!("DEL", "users:", keys));
        let warm_up_ms = if workload == "hits" { 4000 } else { 1000 };
        let ms = scaled(if round == 0 { warm_up_ms } else { 400 }, 100);
        writeln!(input, "{stack} {workload} {ms}").expect("the application runs");
        let line = output.next().and_then(Result::ok).expect("the application answers");
        let figures: Vec<f64> = line.split(' ').map(|n| n.parse().expect(&line)).collect();
        figures.try_into().expect("four figures")
    };

    let rounds = 0..scaled(6, 2);
    report.table(
        "Calls or pages a second | cacheguard | Redisson first | Speed-up | Target | Redisson on a miss | Its speed-up",
    );
    for (workload, title, target) in WORKLOADS {
        let results =
            alternate(rounds.clone(), &STACKS, |round, stack| turn(workload, round, stack));
        let [ours, first, on_a_miss] = [0, 1, 2].map(|stack| &results[stack][0]);
        let verdict = report.speed_up(&format!("Spring: {title}"), ours.over(first), target);
        let other = figure(ours.over(on_a_miss));
        report.row(&format!("{title} | {ours} | {first} | {verdict} | {on_a_miss} | {other}x"));
    }

    let results = alternate(rounds, &STACKS, |round, stack| turn("changing", round, stack));
    assert_eq!(results[0][3].sum(), 0.0, "no read through cacheguard is stale");
    report.table("While 20 rows are updated | cacheguard | Redisson first | Redisson on a miss");
    for (title, column) in [("Calls", 1), ("Queries", 2), ("Stale reads", 3)] {
        let sums: Vec<_> = results.iter().map(|stack| figure(stack[column].sum())).collect();
        report.row(&format!("{title} | {}", sums.join(" | ")));
    }
    drop(input);
    assert!(app.wait().expect("its status").success());
}
