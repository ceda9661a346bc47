//! How long reserving, growing and deleting a 1 GB filter holds the server, and a new layer's first
//! batches.

use crate::bystander::watch;
use crate::meter::{alternate, race};
use crate::report::{Report, Target, count, figure};
use crate::rig::{OURS, RATE, Rig, settle};
use crate::scaled;
use crate::wire::{Input, lines};
use std::time::{Duration, Instant};

pub fn large_filter(_: &mut Rig, report: &mut Report) {
    let capacity: u64 = scaled(540_000_000, 27_000_000);
    let rig = &mut Rig::start("");
    rig.reserve(OURS, "full", RATE, capacity);
    // An id that the filter takes for present is not counted, so it takes a few more to fill it.
    let mut next = 0;
    while let room @ 1.. = capacity - rig.client.get::<u64>("PBF.CARD full") {
        rig.load("full", next..next + room);
        next += room;
    }
    while rig.client.get(&format!("PBF.EXISTS full {next}")) {
        next += 1;
    }
    let megabytes = rig.client.get::<f64>("MEMORY USAGE full") / 1e6;

    let works = [
        ("Reserving", format!("PBF.RESERVE copy {RATE} {capacity}"), "1"),
        ("Growing", format!("PBF.ADD copy {next}"), "2"),
        ("Deleting", "DEL copy".into(), "ERR not found"),
    ];
    let results = alternate(1..4, &works, |_, (_, command, layers_after)| {
        rig.client.run("DEL copy");
        if !command.starts_with("PBF.RESERVE") {
            assert_eq!(rig.client.run("COPY full copy"), "1");
        }
        settle();
        let (round_trip, waits) = watch(rig.server.client(), || {
            let start = Instant::now();
            rig.client.run(command);
            let round_trip = start.elapsed();
            std::thread::sleep(Duration::from_secs(1));
            round_trip
        });
        assert_eq!(rig.client.run("PBF.INFO copy FILTERS"), *layers_after);
        [1e3 * round_trip.as_secs_f64(), waits.percentile_ms(100.0)]
    });

    report.table(&format!(
        "A full filter of {} MB | The command, ms | Another client's longest wait in the next \
         second, ms | Worst of all runs | Target",
        figure(megabytes)
    ));
    for ((name, ..), [round_trip, wait]) in works.iter().zip(results) {
        let worst = round_trip.worst().max(wait.worst());
        let verdict =
            report.judge(&format!("{name} a large filter"), worst, " ms", Target::Under(5.0));
        report.row(&format!("{name} | {round_trip} | {wait} | {verdict}"));
    }
}

/// The slow log has each command's own time, so the batches can follow each other at once.
pub fn first_batches(_: &mut Rig, report: &mut Report) {
    const FULL: u64 = 10_000_000;
    let rig = &mut Rig::start("--slowlog-log-slower-than 0 --slowlog-max-len 1000");
    let large = scaled(100_000_000, 20_000_000);
    rig.reserve(OURS, "full", RATE, FULL);
    rig.load("full", 0..FULL);
    let ids: Vec<u64> = (FULL..FULL + 1_000_000).collect();
    let loads = |target: &str| {
        Input::each(ids.chunks((128 << 10) / 9), |input, ids| {
            let (start, blob) = (format!("PBF.LOAD {target} LINES"), lines(ids.iter().copied()));
            input.command(
                &start.split(' ').map(str::as_bytes).chain([&blob[..]]).collect::<Vec<_>>(),
            );
        })
    };
    let works = [
        (format!("MADD of 10,000 as a filter of {} grows", count(FULL)), "COPY full f".to_owned()),
        (
            format!("LOAD of 128 KiB after RESERVE of {}", count(large)),
            format!("PBF.RESERVE f {RATE} {large}"),
        ),
        (
            format!("LOAD of 128 KiB after BEGIN of {}", count(large)),
            format!("PBF.BEGIN f ERROR {RATE} CAPACITY {large}"),
        ),
    ];
    let results = alternate(0..6, &works, |_, (_, preparation)| {
        rig.client.run("DEL f");
        settle();
        let input = match (rig.client.run(preparation), &preparation[..5]) {
            (_, "COPY ") => Input::batches("PBF.MADD", "f", &ids, 10_000),
            (_, "PBF.R") => loads("f"),
            (build, _) => loads(&format!("f BUILD {build}")),
        };
        rig.client.ok("SLOWLOG RESET");
        rig.pipe.send(&input);
        let entries: Vec<Vec<redis::Value>> = rig.client.get("SLOWLOG GET -1");
        let ms =
            |entry: &Vec<_>| redis::from_redis_value_ref::<f64>(&entry[2]).expect("a time") / 1e3;
        // Newest first, from the pipe's last command back to the reset.
        let times: Vec<f64> = entries[1..entries.len() - 1].iter().map(ms).collect();
        [times[times.len() - 1], times.into_iter().fold(0.0, f64::max)]
    });
    report.table(
        "A million ids into a new layer | First command, ms | Longest, ms | Its median | Target",
    );
    for ((name, _), [first, longest]) in works.iter().zip(results) {
        let verdict = report.judge(name, longest.median(), " ms", Target::Under(5.0));
        report.row(&format!("{name} | {first} | {longest} | {verdict}"));
    }
    without_room(report);
    open_builds(report);
}

/// The module looks for idle builds as the server ticks.
fn open_builds(report: &mut Report) {
    const BUILDS: u64 = 100_000;
    let rig = &mut Rig::start("");
    let begin =
        |input: &mut Input, n| input.command(&["PBF.BEGIN", &format!("f{n}"), "CAPACITY", "10"]);
    rig.pipe.send(&Input::each(0..BUILDS, begin));
    assert_eq!(rig.client.get::<u64>("DBSIZE"), BUILDS);
    settle();
    let ((), waits) = watch(rig.server.client(), || std::thread::sleep(Duration::from_secs(5)));
    let name = format!("{} open builds", count(BUILDS));
    report.table("Another client's longest wait in 5 s | Measured | Target");
    let verdict = report.judge(&name, waits.percentile_ms(100.0), " ms", Target::Under(5.0));
    report.row(&format!("{name} | {verdict}"));
}

/// Each add asks for memory, and is told no.
fn without_room(report: &mut Report) {
    const ADDS: u64 = 10_000;
    let rig = &mut Rig::start("--maxmemory 100mb --maxmemory-policy volatile-lru");
    rig.reserve(OURS, "f", RATE, 5_000_000);
    rig.client.ok("PBF.ENFORCE f");
    rig.client.ok("CONFIG SET maxmemory 18mb");
    rig.load("f", 0..5_010_000);
    let costs = race(rig, ADDS as usize, &["PBF.ADD"], |run, command| {
        let ids: Vec<u64> = (6_000_000 + run.round * ADDS..).take(ADDS as usize).collect();
        run.time(command, &Input::batches(command, "f", &ids, 1)).expect(":1", ids.len(), 0.01);
    });
    assert_eq!(rig.client.run("PBF.INFO f FILTERS"), "1");
    let name = "ADD to a full filter that has no room to grow";
    report.table("Server CPU | ns | Target");
    let verdict = report.judge(name, costs[0].cpu.median(), " ns", Target::AtMost(1000.0));
    report.row(&format!("{name} | {verdict}"));
}
