//! Filling a large filter from a file: `pbf rebuild` against `BF.MADD` through `redis-cli --pipe`.

use crate::bystander::watch;
use crate::memory::{Footprint, footprint};
use crate::meter::{Samples, alternate};
use crate::report::{Report, Target, count, figure};
use crate::rig::{OURS, PEER, RATE, Rig, families, has_peer, settle, steps};
use crate::wire::{Input, lines};
use crate::{option, scaled};
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

pub fn from_a_file(_: &mut Rig, report: &mut Report) {
    let ids: u64 = scaled(100_000_000, 5_000_000);
    let rig = &mut Rig::for_memory();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a folder");
    for &family in families() {
        write_input(&folder.path().join(family), family, ids);
    }

    report.table(&format!("{} ids | pbf rebuild | BF.MADD | Result | Target", count(ids)));
    let mut footprints = HashMap::new();
    let mut load = |rounds, family: &'static str, flag: &str| {
        let mut results = alternate(rounds, &[()], |_, ()| {
            rig.client.run(&format!("DEL {family}:ids"));
            settle();
            let mut figures = [0.0; 4];
            let taken = footprint(rig, &format!("{family}:ids"), |rig| {
                let mut loader = loader(rig, family, flag, &folder.path().join(family), ids);
                let (cpu, start) = (rig.cpu_ns(), Instant::now());
                let (output, waits) = watch(rig.server.client(), || loader.output());
                let (seconds, cpu) = (start.elapsed().as_secs_f64(), rig.cpu_ns() - cpu);
                let output =
                    output.unwrap_or_else(|error| panic!("cannot run {loader:?}: {error}"));
                assert!(output.status.success(), "{loader:?} failed: {output:?}");
                figures = [
                    seconds,
                    cpu / ids as f64,
                    waits.percentile_ms(99.0),
                    waits.percentile_ms(100.0),
                ];
            });
            footprints.insert(family, taken);
            figures
        });
        results.remove(0)
    };
    // The peer's one run is longer than all of ours together.
    let exact = load(1..4, OURS, "--exact");
    let theirs = has_peer().then(|| load(1..2, PEER, ""));
    let bloom = load(1..4, OURS, "");

    let pair = |ours: &[Samples; 4], column: usize| {
        let theirs = theirs.as_ref().map(|theirs| theirs[column].to_string());
        format!("{} | {}", ours[column], theirs.unwrap_or_default())
    };
    for (kind, ours, targets) in [("Bloom", &bloom, [10.0, 15.0]), ("Exact", &exact, [30.0; 2])] {
        for (column, name) in ["wall time, s", "server CPU, ns an id"].into_iter().enumerate() {
            let name = format!("{kind}: {name}");
            let speed_up = theirs.as_ref().map_or("|".into(), |theirs| {
                let ratio = theirs[column].median() / ours[column].median();
                report.speed_up(&format!("Bulk load, {name}"), ratio, Some(targets[column]))
            });
            report.row(&format!("{name} | {} | {speed_up}", pair(ours, column)));
        }
        let name = format!("{kind}: another client's 99th percentile");
        let verdict = report.judge(&name, ours[2].median(), " ms", Target::Under(5.0));
        report.row(&format!("{name}, ms | {} | {verdict}", pair(ours, 2)));
        report.row(&format!("{kind}: its longest wait, ms | {} | |", pair(ours, 3)));
    }
    describe_filters(rig, report, ids, &footprints);
}

/// Each loader's input, ready in the page cache: lines for ours, encoded commands for the peer.
fn write_input(path: &Path, family: &str, ids: u64) {
    let mut file = File::create(path).expect("a file");
    for ids in steps(0..ids, 1_000_000) {
        let bytes = match family {
            OURS => lines(ids),
            _ => Input::batches("BF.MADD", "BF:ids", &ids.collect::<Vec<_>>(), 1000).0,
        };
        file.write_all(&bytes).expect("room for the input");
    }
    file.sync_all().expect("the input is written");
}

fn loader(rig: &mut Rig, family: &str, flag: &str, input: &Path, ids: u64) -> Command {
    if family == PEER {
        rig.reserve(PEER, "BF:ids", RATE, ids);
        let server = option("REDIS_SERVER").map(PathBuf::from);
        let beside = server.map(|path| path.with_file_name("redis-cli")).filter(|cli| cli.exists());
        let mut cli = Command::new(beside.unwrap_or_else(|| "redis-cli".into()));
        cli.arg("-s").arg(rig.server.socket()).arg("--pipe");
        cli.stdin(File::open(input).expect("the input"));
        return cli;
    }
    let mut pbf = pbf(rig);
    let rebuild =
        format!("rebuild PBF:ids --capacity {ids} --error {RATE} --grace 0 {flag} -- cat");
    pbf.args(rebuild.split_whitespace()).arg(input);
    pbf
}

/// The tool, aimed at the rig's server.
pub fn pbf(rig: &Rig) -> Command {
    let mut pbf = tool();
    pbf.args(["-u", &rig.server.url()]);
    pbf
}

/// The size and the accuracy of what the last round loaded.
fn describe_filters(
    rig: &mut Rig,
    report: &mut Report,
    ids: u64,
    taken: &HashMap<&str, Footprint>,
) {
    report.table("The loaded Bloom filter | cacheguard | Target | RedisBloom");
    let megabytes = Target::AtMost(1.9 * ids as f64 / 1e6);
    for (index, name) in Footprint::MEASURES.into_iter().enumerate() {
        let ours = report.judge(
            &format!("Loaded filter, {name}"),
            taken[OURS].0[index] / 1e6,
            " MB",
            megabytes,
        );
        let theirs = taken.get(PEER).map(|theirs| format!("{} MB", figure(theirs.0[index] / 1e6)));
        report.row(&format!("{name} | {ours} | {}", theirs.unwrap_or_default()));
    }
    let probes = ids / 10;
    let mut percent = families().iter().map(|family| {
        let found = rig.count_present(family, &format!("{family}:ids"), ids..ids + probes);
        100.0 * found as f64 / probes as f64
    });
    let (ours, theirs) = (percent.next().expect("ours"), percent.next());
    let ours =
        report.judge("Loaded filter, false positives", ours, "%", Target::AtMost(100.0 * RATE));
    let theirs = theirs.map(|percent| format!("{}%", figure(percent))).unwrap_or_default();
    report.row(&format!("False positives in {} other ids | {ours} | {theirs}", count(probes)));

    let missed = ids - rig.count_present(OURS, "PBF:ids", 0..ids) as u64;
    assert_eq!(missed, 0, "ids that were loaded and are not found");
    report.row(&format!("Loaded ids that it misses | {missed} | |"));
}

/// The release build of `pbf`, or the one that `PBF_TOOL` names.
pub fn tool() -> Command {
    let built = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/release/pbf");
    Command::new(option("PBF_TOOL").unwrap_or_else(|| built.into()))
}
