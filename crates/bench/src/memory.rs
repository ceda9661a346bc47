//! What filters, placeholders and deletions take, beside RedisBloom and plain strings.

use crate::guard::{Reader, confirm_nulls};
use crate::report::{Report, Target, count, figure, percent};
use crate::rig::{OURS, PEER, RATE, Rig, families, has_peer};
use crate::scaled;
use crate::wire::Input;
use testkit::wait_until;

/// Bytes, by each of [`Footprint::MEASURES`].
#[derive(Clone, Copy)]
pub struct Footprint(pub [f64; 2]);

impl Footprint {
    pub const MEASURES: [&str; 2] = ["`MEMORY USAGE`", "`used_memory`"];
}

/// What `key` takes once `make` has made it.
pub fn footprint(rig: &mut Rig, key: &str, make: impl FnOnce(&mut Rig)) -> Footprint {
    let rise = rise(rig, make);
    Footprint([rig.client.get(&format!("MEMORY USAGE {key}")), rise])
}

fn rise(rig: &mut Rig, make: impl FnOnce(&mut Rig)) -> f64 {
    let before = rig.used_memory();
    make(rig);
    rig.used_memory() - before
}

/// What a filter takes with `items` ids in it. It is gone again afterwards.
fn filter_footprint(
    rig: &mut Rig,
    family: &str,
    rate: f64,
    capacity: u64,
    items: u64,
) -> Footprint {
    let taken = footprint(rig, "filter", |rig| {
        rig.reserve(family, "filter", rate, capacity);
        rig.add(family, "filter", 0..items);
    });
    let freed = rig.used_memory() - taken.0[1] + 16_384.0;
    rig.client.run("DEL filter");
    wait_until("the filter is freed", || rig.used_memory() < freed);
    taken
}

/// The measured rate and the bits an item of full filters.
pub fn accuracy(_: &mut Rig, report: &mut Report) {
    let rig = &mut Rig::for_memory();
    let items = scaled(1_000_000, 100_000);
    report.table(
        "Rate asked for | Ids probed | Measured, cacheguard | Bits an item | Measured, RedisBloom \
         | Bits an item",
    );
    for rate in [0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6] {
        let probes = ((1000.0 / rate) as u64).next_multiple_of(items).min(50 * items);
        let mut cells = ["|".to_string(), "|".to_string()];
        for (cell, family) in cells.iter_mut().zip(families()) {
            rig.reserve(family, "filter", rate, items);
            rig.add(family, "filter", 0..items);
            let found = rig.count_present(family, "filter", items..items + probes);
            let bits = 8.0 * rig.client.get::<f64>("MEMORY USAGE filter") / items as f64;
            *cell = format!("{}% | {bits:.2}", figure(100.0 * found as f64 / probes as f64));
        }
        report.row(&format!("{} | {} | {}", percent(rate), count(probes), cells.join(" | ")));
    }
}

pub fn filters(_: &mut Rig, report: &mut Report) {
    let rig = &mut Rig::for_memory();
    report.table(
        "Capacity, rate, ids held | `MEMORY USAGE`, kB | RedisBloom's | `used_memory`, kB | RedisBloom's",
    );
    let (mut full, mut grown) = (Worst::default(), Worst::default());
    let at_capacity =
        scaled(&[100_000, 1_000_000, 10_000_000][..], &[100_000]).iter().map(|&n| (n, n));
    let tenfold = scaled(&[100_000, 1_000_000][..], &[100_000]).iter().map(|&n| (n, 10 * n));
    for (capacity, items) in at_capacity.chain(tenfold) {
        for rate in [0.01, 1e-3, 1e-4] {
            let worst = if items > capacity { &mut grown } else { &mut full };
            let taken = worst.weigh(rig, rate, capacity, items);
            let cell = |family: usize, measure: usize| {
                taken.get(family).map(|taken| figure(taken.0[measure] / 1e3)).unwrap_or_default()
            };
            let cells = [cell(0, 0), cell(1, 0), cell(0, 1), cell(1, 1)].join(" | ");
            let held = if items > capacity { "grown tenfold" } else { "full" };
            report.row(&format!("{}, {}, {held} | {cells}", count(capacity), percent(rate)));
        }
    }
    if !has_peer() {
        return;
    }

    // The allocator rounds each size differently. Both modules allocate a whole layer at once, so
    // a sweep of sizes need not fill them.
    let mut swept = Worst::default();
    for step in 0..=scaled(80, 20) {
        for rate in [0.01, 5e-3, 1e-3, 5e-4, 1e-4] {
            swept.weigh(rig, rate, (1e5 * 10f64.powf(f64::from(step) / 20.0)) as u64, 1);
        }
    }
    report.table("Ours over RedisBloom's | Worst case | Ratio | Target");
    let smaller = [Target::Under(1.0), Target::AtMost(1.0)];
    full.report(report, "Full", smaller);
    swept.report(report, &format!("{} capacities and rates", swept.cases), smaller);
    grown.report(report, "Grown tenfold", [Target::AtMost(1.15); 2]);
}

/// By each measure, our highest ratio to the peer so far, and where.
#[derive(Default)]
struct Worst {
    ratios: [(f64, String); 2],
    cases: usize,
}

impl Worst {
    fn weigh(&mut self, rig: &mut Rig, rate: f64, capacity: u64, items: u64) -> Vec<Footprint> {
        let weigh = |family: &&str| filter_footprint(rig, family, rate, capacity, items);
        let taken: Vec<Footprint> = families().iter().map(weigh).collect();
        if let [ours, theirs] = taken[..] {
            self.cases += 1;
            for (measure, worst) in self.ratios.iter_mut().enumerate() {
                let ratio = ours.0[measure] / theirs.0[measure];
                if ratio > worst.0 {
                    *worst = (ratio, format!("{} at {}", count(capacity), percent(rate)));
                }
            }
        }
        taken
    }

    fn report(&self, report: &mut Report, what: &str, targets: [Target; 2]) {
        for (measure, (ratio, case)) in self.ratios.iter().enumerate() {
            let name = format!("{what}, by {}", Footprint::MEASURES[measure]);
            let verdict = report.judge(&name, *ratio, "x", targets[measure]);
            report.row(&format!("{name} | {case} | {verdict}"));
        }
    }
}

/// Things that come by the hundred thousand, each weighed on a fresh server.
pub fn small_keys(_: &mut Rig, report: &mut Report) {
    const MANY: u64 = 100_000;
    let each = |make: &dyn Fn(&mut Rig)| {
        let rig = &mut Rig::for_memory();
        rig.reserve(OURS, "ids", RATE, 10 * MANY);
        rig.load("ids", 0..10 * MANY);
        rig.client.ok("GUARD.CONFIG ids load-rate 0");
        rise(rig, make) / MANY as f64
    };
    let tiny_filters = |family: &str| {
        let add = |input: &mut Input, id| {
            input.command::<&str>(&[&format!("{family}.ADD"), &format!("f:{id}"), "1"])
        };
        each(&|rig| rig.pipe.send(&Input::each(0..MANY, add)).expect(":1", MANY as usize, 0.0))
    };

    report.table(
        "Bytes of `used_memory` each, among 100,000 | cacheguard | Alternative | Ratio | Target",
    );
    let mut compare = |name: &str, ours: f64, other: Option<f64>, most: f64| {
        let rest = other.map_or("| |".into(), |other| {
            format!(
                "{} | {}",
                figure(other),
                report.judge(name, ours / other, "x", Target::AtMost(most))
            )
        });
        report.row(&format!("{name} | {} | {rest}", figure(ours)));
    };
    let theirs = has_peer().then(|| tiny_filters(PEER));
    compare("A default filter of one id, against RedisBloom's", tiny_filters(OURS), theirs, 1.5);
    let placeholder = each(&|rig| confirm_nulls(rig, "ids", 0..MANY));
    let none = each(&|rig| Reader::Get.store(rig, 0..MANY, "NONE"));
    compare("A confirmed placeholder, against the string `NONE`", placeholder, Some(none), 1.25);

    let ids: Vec<u64> = (0..MANY).collect();
    let deleted = each(&|rig| drop(rig.pipe.send(&Input::batches("PBF.DEL", "ids", &ids, 100))));
    let verdict = report.judge("A deleted id", deleted, " bytes", Target::AtMost(40.0));
    let (bytes, target) = verdict.split_once(" | ").expect("two cells");
    report.row(&format!("A deleted id | {bytes} | | | {target}"));
}
