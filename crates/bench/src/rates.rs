//! The measured false-positive rate against the one asked for, over the whole matrix of rates,
//! sizes, loads and spellings. A rate that is too high fails the run.

use crate::in_process::{Spelling, add, new_filter};
use crate::report::{Report, count, figure, percent};
use crate::rig::Rig;
use crate::scaled;
use cacheguard_core::filter::{MAX_LAYERS, Params};
use std::sync::Mutex;
use std::thread;

const RATES: [f64; 6] = [0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6];
/// How unlikely a count must be, were the rate just as asked, to fail the run.
const FALSE_ALARM: f64 = 1e-6;

/// How full a filter is when it is probed.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Load {
    name: &'static str,
    times_capacity: f64,
    expansion: u16,
    /// How many layers it then has, and so roughly what a lookup costs.
    layers: u64,
}

const LOADS: [Load; 4] = [
    Load { name: "Half full", times_capacity: 0.5, expansion: 2, layers: 1 },
    Load { name: "Full", times_capacity: 1.0, expansion: 2, layers: 1 },
    Load { name: "Grown a hundredfold", times_capacity: 100.0, expansion: 2, layers: 7 },
    Load {
        name: "`EXPANSION 1`, every layer",
        times_capacity: MAX_LAYERS as f64,
        expansion: 1,
        layers: MAX_LAYERS as u64,
    },
];

#[derive(Clone, Copy, Debug)]
struct Case {
    rate: f64,
    capacity: u64,
    load: Load,
    spelling: Spelling,
}

#[derive(Clone, Copy)]
struct Count {
    found: f64,
    probes: f64,
}

impl Count {
    /// Whether so many false positives are credible at `rate`, by the Chernoff bound on the tail
    /// of the binomial distribution.
    fn fits(self, rate: f64) -> bool {
        let seen = self.found / self.probes;
        let divergence =
            seen * (seen / rate).ln() + (1.0 - seen) * ((1.0 - seen) / (1.0 - rate)).ln();
        seen <= rate || (-self.probes * divergence).exp() >= FALSE_ALARM
    }
}

impl Case {
    fn items(self) -> u64 {
        (self.capacity as f64 * self.load.times_capacity).ceil() as u64
    }

    /// The layers visited while it is filled.
    fn cost(self) -> u64 {
        self.items() * self.load.layers
    }

    fn measure(self, seed: u64) -> Count {
        let Self { rate, capacity, load, spelling } = self;
        let mut filter = new_filter(Params { rate, capacity, expansion: load.expansion }, seed);
        let items = self.items();
        add(&mut filter, spelling, 0..items);
        let found =
            |ids| spelling.pieces(ids).map(|piece| piece.found_in(&filter) as u64).sum::<u64>();
        let sample = items.min(10_000);
        let kept = found(0..sample) + found(items - sample..items);
        assert_eq!(kept, 2 * sample, "added items are missing: {self:?}");

        let affordable = scaled(10_000_000, 300_000) / load.layers.isqrt();
        let probes = ((400.0 / rate) as u64).min(affordable);
        Count { found: found(items..items + probes) as f64, probes: probes as f64 }
    }
}

/// Every combination of up to 100 million items. The costliest take one spelling, which changes
/// with the rate.
fn cases() -> Vec<Case> {
    let one_spelling = scaled(50_000_000, 500_000);
    let most = scaled(700_000_000, 7_000_000);
    let mut cases = vec![];
    for (turn, rate) in RATES.into_iter().enumerate() {
        for (capacity, load) in
            (0..=scaled(8, 6)).flat_map(|power| LOADS.map(|load| (10u64.pow(power), load)))
        {
            let all = Spelling::ALL.map(|spelling| Case { rate, capacity, load, spelling });
            match all[0].cost() {
                cost if cost > most => {}
                cost if cost > one_spelling => cases.push(all[turn % all.len()]),
                _ => cases.extend(all),
            }
        }
    }
    cases.sort_by_key(|case| case.cost());
    cases
}

pub fn matrix(_: &mut Rig, report: &mut Report) {
    let waiting = Mutex::new(cases().into_iter().enumerate().rev());
    let next = || waiting.lock().expect("no thread panicked").next();
    let results: Vec<(Case, Count)> = thread::scope(|scope| {
        let work = || {
            std::iter::from_fn(next)
                .map(|(seed, case)| (case, case.measure(seed as u64)))
                .collect::<Vec<_>>()
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("no item is missing")).collect()
    });
    for (case, count) in &results {
        assert!(
            count.fits(case.rate),
            "{} false positives in {}: {case:?}",
            count.found,
            count.probes
        );
    }

    let titles = LOADS.map(|load| load.name).join(" | ");
    report.table(&format!(
        "Measured over asked for, all sizes pooled (false positives seen) | {titles}"
    ));
    let of_load = |load: Load| results.iter().filter(move |(case, _)| case.load == load);
    for rate in RATES {
        let cells = LOADS.map(|load| {
            let counts =
                of_load(load).filter(|(case, _)| case.rate == rate).map(|(_, count)| count);
            let (found, probes) =
                counts.fold((0.0, 0.0), |sum, count| (sum.0 + count.found, sum.1 + count.probes));
            assert!(
                Count { found, probes }.fits(rate),
                "{found} false positives in {probes}: {rate} {load:?}"
            );
            format!("{:.2} ({})", found / probes / rate, count(found as u64))
        });
        report.row(&format!("{} | {}", percent(rate), cells.join(" | ")));
    }
    let highest = LOADS.map(|load| {
        let ratios = of_load(load).map(|(case, count)| (count.found, count.probes * case.rate));
        let telling = ratios.filter(|&(_, expected)| expected >= 100.0);
        format!("{:.2}", telling.map(|(found, expected)| found / expected).fold(0.0, f64::max))
    });
    report.row(&format!(
        "Highest of one filter, where 100 or more were allowed | {}",
        highest.join(" | ")
    ));
    let largest =
        LOADS.map(|load| count(of_load(load).map(|(case, _)| case.items()).max().unwrap_or(0)));
    report.row(&format!("Items in the largest filter | {}", largest.join(" | ")));
    let probes: f64 = results.iter().map(|(_, count)| count.probes).sum();
    report.note(&format!(
        "All {} filters, probed with {} million other ids in all, are within the bound.",
        results.len(),
        figure(probes / 1e6)
    ));
}
