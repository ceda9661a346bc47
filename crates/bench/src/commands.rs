//! The filter's commands against RedisBloom's, in batches and one at a time.

use crate::meter::{Run, race, rounds};
use crate::report::{Report, count, figure};
use crate::rig::{OURS, PEER, RATE, Rig, draw, filter_key, has_peer};
use crate::scaled;
use crate::wire::Input;

const BATCH: usize = 100;
const SMALLEST: u64 = 100_000;
/// The ids that the larger filters lack at first, for the runs that add new ones.
const ROOM: u64 = 3_000_000;

fn sizes() -> &'static [u64] {
    scaled(&[SMALLEST, 5_000_000, 100_000_000], &[SMALLEST, 5_000_000])
}

#[derive(Clone, Copy, PartialEq)]
enum Ids {
    Present,
    Absent,
    New,
}

/// One row of a table.
#[derive(Clone, Copy)]
struct Work {
    verb: &'static str,
    batch: usize,
    size: u64,
    ids: Ids,
}

#[derive(Clone, Copy)]
enum Contender {
    Family(&'static str),
    /// Stands in for a missing peer: one `GET` an id.
    Get,
    Floor(&'static str),
}

pub fn madd(rig: &mut Rig, report: &mut Report) {
    batches(rig, report, "MADD", Ids::New, 3.0);
}

pub fn mexists(rig: &mut Rig, report: &mut Report) {
    batches(rig, report, "MEXISTS", Ids::Absent, 4.0);
}

fn batches(rig: &mut Rig, report: &mut Report, verb: &'static str, other: Ids, target: f64) {
    start_table(rig, report, verb.ends_with("ADD"));
    for &size in sizes() {
        for ids in [other, Ids::Present] {
            let target = if size == SMALLEST { 1.5 } else { target };
            Work { verb, batch: BATCH, size, ids }.compare(rig, report, target);
        }
    }
}

pub fn single(rig: &mut Rig, report: &mut Report) {
    start_table(rig, report, true);
    for (verb, ids) in [("ADD", Ids::New), ("EXISTS", Ids::Present), ("EXISTS", Ids::Absent)] {
        for &size in sizes() {
            Work { verb, batch: 1, size, ids }.compare(rig, report, 1.2);
        }
    }
}

fn start_table(rig: &mut Rig, report: &mut Report, adds: bool) {
    for &size in sizes() {
        rig.fill(size, size - if adds && size > ROOM { ROOM } else { 0 });
    }
    if !has_peer() {
        report.note("PEER_MODULE is not set, so this compares with one plain GET an id.");
    }
    let rival = if has_peer() { "RedisBloom" } else { "GET" };
    report.table(&format!(
        "Server CPU, ns an id | cacheguard | {rival} | Speed-up | Target | No-op | Floor \
         | Floor's speed-up | Inside the command, ours / theirs"
    ));
}

impl Work {
    fn compare(self, rig: &mut Rig, report: &mut Report, target: f64) {
        // A run that adds to the smallest size fills a whole filter from empty.
        let whole = self.ids == Ids::New && self.size == SMALLEST;
        let per_run: usize = match (self.batch, self.ids) {
            (_, Ids::New) if whole => SMALLEST as usize,
            (1, _) => 20_000,
            (_, Ids::New) => 70_000,
            _ => 200_000,
        };
        let leave_room = self.size > ROOM && self.verb.ends_with("ADD");
        let held = rig.fill(self.size, self.size - if leave_room { ROOM } else { 0 });
        let adding = if self.ids == Ids::New && !whole { per_run as u64 } else { 0 };
        let first_new = rig.take_room(self.size, adding * rounds()).start;

        let contenders = [
            Contender::Family(OURS),
            if has_peer() { Contender::Family(PEER) } else { Contender::Get },
            Contender::Floor("FLOOR.NOTHING"),
            Contender::Floor(if self.ids == Ids::New { "FLOOR.WRITE" } else { "FLOOR.READ" }),
        ];
        let costs = race(rig, per_run, &contenders, |run, &contender| {
            let ids = match self.ids {
                Ids::Present => draw(0..held, per_run, run.round),
                Ids::Absent => draw(self.size..2 * self.size, per_run, run.round),
                Ids::New if whole => (0..per_run as u64).collect(),
                Ids::New => (first_new + adding * run.round..).take(per_run).collect(),
            };
            match contender {
                Contender::Family(family) if whole => {
                    let key = filter_key(family, 0);
                    run.rig.reserve(family, &key, RATE, SMALLEST);
                    self.time(run, family, &key, &ids);
                }
                Contender::Family(family) => {
                    // The last contender pushed this filter out of the CPU's caches.
                    let key = filter_key(family, self.size);
                    let lead_in = draw(0..held, held.min(3_000_000) as usize / 20, !run.round);
                    let command = format!("{family}.MEXISTS");
                    run.rig.pipe.send(&Input::batches(&command, &key, &lead_in, BATCH));
                    self.time(run, family, &key, &ids);
                }
                Contender::Get => {
                    let get =
                        |input: &mut Input, id: &u64| input.command(&["GET", &id.to_string()]);
                    run.time("GET", &Input::each(&ids, get));
                }
                Contender::Floor(command) => {
                    let key = filter_key(OURS, self.size);
                    run.time(command, &Input::batches(command, &key, &ids, self.batch));
                }
            }
        });

        let (ours, theirs) = (&costs[0], &costs[1]);
        let name = self.name();
        let ratio = theirs.cpu.over(&ours.cpu);
        let floor = theirs.cpu.over(&costs[3].cpu);
        let speed_up =
            report.speed_up_with_floor(&name, ratio, floor, has_peer().then_some(target));
        report.row(&format!(
            "{name} | {} | {} | {speed_up} | {} | {} | {}x | {} / {}",
            ours.cpu,
            theirs.cpu,
            costs[2].cpu,
            costs[3].cpu,
            figure(floor),
            figure(ours.inside.median()),
            figure(theirs.inside.median()),
        ));
    }

    fn time(self, run: &mut Run, family: &str, key: &str, ids: &[u64]) {
        let command = format!("{family}.{}", self.verb);
        let replies = run.time(&command, &Input::batches(&command, key, ids, self.batch));
        match self.ids {
            Ids::Present if self.verb.ends_with("ADD") => replies.expect(":0", ids.len(), 0.0),
            Ids::Present => replies.expect(":1", ids.len(), 0.0),
            Ids::Absent => replies.expect(":0", ids.len(), 5.0 * RATE),
            Ids::New => replies.expect(":1", ids.len(), 5.0 * RATE),
        }
    }

    fn name(self) -> String {
        let ids = match self.ids {
            Ids::Present => "present",
            Ids::Absent => "absent",
            Ids::New => "new",
        };
        format!("{}, {} ids, {ids}", self.verb, count(self.size))
    }
}
