//! What exact sets cost: with ids that suit them, in shards, and with ids that do not.

use crate::memory::footprint;
use crate::meter::{Run, alternate, race};
use crate::report::{Report, Target, count, figure};
use crate::rig::{RATE, Rig, draw, settle};
use crate::scaled;
use crate::wire::{Input, lines};
use cacheguard_core::filter::Shard;

const KINDS: [&str; 2] = ["EXACT", ""];

pub fn sizes(_: &mut Rig, report: &mut Report) {
    let rig = &mut Rig::for_memory();
    let ids: u64 = scaled(100_000_000, 5_000_000);
    report.table(&format!(
        "{} ids, by `used_memory` | MB | Bits an id | Target | False positives in the gaps",
        count(ids)
    ));
    for (percent, most_bits) in [(90, 1.2), (50, 2.2), (10, 11.0)] {
        let first = u64::MAX - 11 * ids;
        // Geometric gaps: each number is an id with the same chance.
        let members = || {
            let (mut rng, scale) =
                (fastrand::Rng::with_seed(1), (1.0 - percent as f64 / 100.0).ln());
            let next = move |id: &u64| Some(id + 1 + ((1.0 - rng.f64()).ln() / scale) as u64);
            std::iter::successors(Some(first), next).take(ids as usize)
        };
        let bytes = weigh(rig, "EXACT", ids, members());
        let sample: Vec<u64> = members().take(1_000_000).collect();
        let gaps: Vec<u64> = sample.windows(2).flat_map(|pair| pair[0] + 1..pair[1]).collect();
        assert_eq!(found(rig, &sample), sample.len(), "ids that were loaded and are found");
        let name = format!("{percent}% density, just below 2^64");
        let bits =
            report.judge(&name, 8.0 * bytes / ids as f64, " bits", Target::AtMost(most_bits));
        report.row(&format!("{name} | {} | {bits} | {}", figure(bytes / 1e6), found(rig, &gaps)));
    }

    let ids: u64 = scaled(20_000_000, 2_000_000);
    report.table(&format!(
        "One shard of {} ids in a row | Exact, bits an id | Bloom, bits an id | Layers of the exact set",
        count(ids)
    ));
    for shards in [1, 4, 8, 16, 64] {
        let is_ours = |&id: &u64| Shard::of(itoa::Buffer::new().format(id).as_bytes(), shards) == 0;
        let ids: Vec<u64> = (0..ids).filter(is_ours).collect();
        let mut bits =
            |kind| 8.0 * weigh(rig, kind, ids.len() as u64, ids.iter().copied()) / ids.len() as f64;
        let (bloom, exact) = (figure(bits("")), figure(bits("EXACT")));
        let layers = rig.client.run("PBF.INFO set FILTERS");
        report.row(&format!("{shards} in all | {exact} | {bloom} | {layers}"));
    }
}

/// The bytes of a filter of these ids, which it leaves at the key `set`.
fn weigh(rig: &mut Rig, kind: &str, capacity: u64, mut ids: impl Iterator<Item = u64>) -> f64 {
    rig.client.run("DEL set");
    settle();
    let fill = |rig: &mut Rig| {
        rig.client.ok(&format!("PBF.RESERVE set {RATE} {capacity} {kind}"));
        while let some @ [_, ..] = &Vec::from_iter(ids.by_ref().take(200_000))[..] {
            rig.pipe.send(&blobs("PBF.LOAD", "set", some));
        }
    };
    footprint(rig, "set", fill).0[1]
}

fn found(rig: &mut Rig, ids: &[u64]) -> usize {
    let replies = rig.pipe.send(&blobs("PBF.TEST", "set", ids));
    memchr::memchr_iter(b'1', &replies.strings().concat()).count()
}

fn blobs(command: &str, key: &str, ids: &[u64]) -> Input {
    Input::each(ids.chunks(1000), |input, ids| {
        let blob = lines(ids.iter().copied());
        input.command::<&[u8]>(&[command.as_bytes(), key.as_bytes(), b"LINES", &blob]);
    })
}

pub fn scattered(_: &mut Rig, report: &mut Report) {
    let rig = &mut Rig::start("");
    let size: u64 = scaled(5_000_000, 500_000);
    let snowflake = |n: u64| (300_000_000_000 + n / 4) << 22 | (n % 4) << 12;
    let sparse: Vec<u64> = (0..size).map(|n| n * 20).collect();
    let mut shuffled = sparse.clone();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    report.table(&format!(
        "{} ids: EXACT over Bloom | Memory | LOAD | TEST | MEXISTS | EXISTS | Worst | Target",
        count(size)
    ));
    for (name, ids) in [
        ("Snowflake", (0..size).map(snowflake).collect()),
        ("Random 64-bit", draw(0..u64::MAX, size as usize, 1)),
        ("One a page", (0..size).map(|n| n << 15).collect()),
        ("5% density, in no order", shuffled),
        ("5% density, ascending", sparse),
    ] {
        let loads = alternate(0..4, &KINDS, |_, kind| {
            let input = blobs("PBF.LOAD", &format!("set{kind}"), &ids);
            rig.client.run(&format!("DEL set{kind}"));
            rig.client.ok(&format!("PBF.RESERVE set{kind} {RATE} {size} {kind}"));
            let before = rig.cpu_ns();
            rig.pipe.send(&input);
            [rig.client.get(&format!("MEMORY USAGE set{kind}")), rig.cpu_ns() - before]
        });
        settle();
        let mut ratios = [0, 1].map(|figure| loads[0][figure].over(&loads[1][figure])).to_vec();
        for (command, batch, probes) in
            [("PBF.TEST", 1000, 100_000), ("PBF.MEXISTS", 100, 50_000), ("PBF.EXISTS", 1, 10_000)]
        {
            let costs = race(rig, probes, &KINDS, |run: &mut Run, kind| {
                let (key, places) = (format!("set{kind}"), draw(0..size, probes, run.round));
                let ids: Vec<u64> = places.into_iter().map(|place| ids[place as usize]).collect();
                match batch {
                    1000 => run.time(command, &blobs(command, &key, &ids)),
                    _ => run.time(command, &Input::batches(command, &key, &ids, batch)),
                };
            });
            ratios.push(costs[0].cpu.over(&costs[1].cpu));
        }
        let worst = ratios.iter().copied().fold(0.0, f64::max);
        let verdict = report.judge(&format!("EXACT, {name}"), worst, "x", Target::AtMost(1.25));
        let cells: Vec<_> = ratios.iter().map(|&ratio| format!("{}x", figure(ratio))).collect();
        report.row(&format!("{name} | {} | {verdict}", cells.join(" | ")));
    }
}
