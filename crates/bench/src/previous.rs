//! This build beside another, `PREVIOUS_MODULE`, each on a server of its own.

use crate::guard::{CACHED, FILTER_IDS, INVENTED, NULLS, Reader, prepare_cache};
use crate::meter::{Run, alternate};
use crate::option;
use crate::report::{Report, Target};
use crate::rig::{OURS, RATE, Rig, draw, filter_key};
use crate::wire::{Input, lines};
use std::ops::Range;

const SMALL: u64 = 100_000;
const OPERATIONS: usize = 10_000;
const ROUNDS: u64 = 61;

type Work = Box<dyn Fn(&mut Run)>;

fn lookups(command: &'static str, capacity: u64, batch: usize) -> Work {
    Box::new(move |run| {
        let ids = draw(0..2 * capacity, OPERATIONS, run.round);
        run.time(command, &Input::batches(command, &filter_key(OURS, capacity), &ids, batch));
    })
}

/// Of new ids, to a filter that stays in the processor's cache.
fn adds(command: &'static str, batch: usize) -> Work {
    Box::new(move |run| {
        run.rig.reserve(OURS, "new", RATE, SMALL);
        let ids = Vec::from_iter(0..OPERATIONS as u64);
        let input = match command {
            "PBF.LOAD" => Input::each([lines(ids)], |input, blob| {
                input.command::<&[u8]>(&[b"PBF.LOAD", b"new", b"LINES", &blob])
            }),
            _ => Input::batches(command, "new", &ids, batch),
        };
        run.time(command, &input);
    })
}

fn reads(range: Range<u64>) -> Work {
    Box::new(move |run| _ = Reader::Guard.read(run, &draw(range.clone(), OPERATIONS, run.round)))
}

pub fn side_by_side(_: &mut Rig, report: &mut Report) {
    let previous = option("PREVIOUS_MODULE").expect("PREVIOUS_MODULE names the other build");
    let mut rigs = [Rig::start(""), Rig::with_module(previous.as_ref(), "")];
    for rig in &mut rigs {
        prepare_cache(rig);
        rig.fill(SMALL, SMALL);
    }
    let misses: Work = Box::new(|run| {
        let ids = Vec::from_iter((NULLS.end + run.round..FILTER_IDS).step_by(100).take(OPERATIONS));
        Reader::Guard.miss_and_fill(run, &ids);
        Reader::Guard.forget(run.rig, &ids);
    });
    let works = [
        ("EXISTS, 100,000 ids", lookups("PBF.EXISTS", SMALL, 1)),
        ("EXISTS, 5 million", lookups("PBF.EXISTS", FILTER_IDS, 1)),
        ("MEXISTS of 100, 100,000 ids", lookups("PBF.MEXISTS", SMALL, 100)),
        ("MEXISTS of 100, 5 million", lookups("PBF.MEXISTS", FILTER_IDS, 100)),
        ("ADD", adds("PBF.ADD", 1)),
        ("MADD of 100", adds("PBF.MADD", 100)),
        ("LOAD", adds("PBF.LOAD", OPERATIONS)),
        ("GUARD.GET, hit", reads(CACHED)),
        ("GUARD.GET, blocked", reads(INVENTED)),
        ("GUARD.GET, null", reads(NULLS)),
        ("GUARD.GET, miss with its fill", misses),
    ];
    report.table("Server CPU, ns an id | This build | The other | Cost | Target");
    for (name, work) in works {
        let results = alternate(0..ROUNDS, &[0, 1], |round, &side| {
            let mut run = Run::new(&mut rigs[side], round);
            work(&mut run);
            [run.cpu_ns / OPERATIONS as f64]
        });
        let [this, other] = [&results[0][0], &results[1][0]];
        let verdict = report.judge(name, this.over(other), "x", Target::AtMost(1.03));
        report.row(&format!("{name} | {this} | {other} | {verdict}"));
    }
}
