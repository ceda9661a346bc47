//! How long reserving, growing and deleting a 1 GB filter holds the server.

use crate::bystander::watch;
use crate::meter::alternate;
use crate::report::{Report, Target, figure};
use crate::rig::{OURS, RATE, Rig, settle};
use crate::scaled;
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
