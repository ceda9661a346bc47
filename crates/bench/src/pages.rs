//! GUARD.MGET against the same reads as pipelined GUARD.GET.

use crate::guard::{INVENTED, Reader, VALUE_BYTES, prepare};
use crate::meter::race;
use crate::report::{Report, Target, figure};
use crate::rig::{RATE, Rig, draw};
use crate::wire::Input;

const PAGE: usize = 50;
const READS: usize = 10_000;

pub fn against_single_reads(_: &mut Rig, report: &mut Report) {
    report.table("Server CPU, ns a read | In pages of 50 | Single | Cost | Target | Floor's cost");
    for keys in [1000, 100_000] {
        with_cached_keys(keys, report);
    }
}

fn with_cached_keys(keys: u64, report: &mut Report) {
    let rig = &mut Rig::start("");
    let filter = prepare(rig);
    Reader::Guard.store(rig, 0..keys, &"v".repeat(VALUE_BYTES));
    for (word, range, most) in [("HIT", 0..keys, 0.6), ("BLOCKED", INVENTED, 0.35)] {
        let costs =
            race(rig, READS, &["GUARD.MGET", "GUARD.GET", "FLOOR.PAGE"], |run, &command| {
                let ids = draw(range.clone(), READS, run.round);
                let pages = Input::each(ids.chunks(PAGE), |input, ids| {
                    let pairs = ids.iter().flat_map(|&id| [id.to_string(), Reader::Guard.key(id)]);
                    input.command(&Vec::from_iter(
                        [command.into(), filter.clone()].into_iter().chain(pairs),
                    ));
                });
                let replies = match command {
                    "GUARD.GET" => Reader::Guard.read(run, &ids),
                    _ => run.time(command, &pages),
                };
                replies.expect(&format!("+{word}"), READS, 5.0 * RATE);
            });
        let [page, single, floor] = [0, 1, 2].map(|index| &costs[index].cpu);
        let name =
            format!("GUARD.MGET, {}, {} keys cached", word.to_lowercase(), figure(keys as f64));
        let verdict = report.judge(&name, page.over(single), "x", Target::AtMost(most));
        report.row(&format!(
            "{name} | {page} | {single} | {verdict} | {}x",
            figure(floor.over(single))
        ));
    }
}
