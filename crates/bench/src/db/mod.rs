//! The whole system: an application, Redis and PostgreSQL, sharing one machine.

mod app;
mod pool;
mod shop;
pub mod stress;
mod table;
mod traffic;

use crate::guard::Reader;
use crate::meter::{Samples, alternate};
use crate::report::{Report, Target, count, figure};
use crate::rig::{RATE, Rig, has_peer, steps};
use crate::scaled;
use crate::wire::Input;
use app::{FILTER, NULL_TTL_SECONDS, Way};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use table::Table;
use testkit::Postgres;
use traffic::{HOT_ROWS, Tally, Workload};

/// One way's results on one workload.
struct Outcome {
    per_second: Samples,
    p99_ms: Samples,
    p999_ms: Samples,
    queries_per_second: Samples,
    megabytes: Samples,
    /// Summed over the runs.
    stale: f64,
    invented: f64,
    invented_queries: f64,
    seconds: f64,
}

struct System {
    postgres: Postgres,
    rows: u64,
}

pub fn whole_system(_: &mut Rig, report: &mut Report) {
    let system = System::start(report);
    let [flood, hits, cold, stampede, race] = [
        ("Flood", Workload::Flood),
        ("Mostly hits", Workload::MostlyHits),
        ("Cold cache", Workload::Cold),
        ("Stampede", Workload::Stampede),
        ("Reads racing updates", Workload::Race),
    ]
    .map(|(name, workload)| {
        let mut outcomes = system.compare(workload, &Way::ALL);
        tabulate(report, name, &Way::ALL, &outcomes);
        let ours = outcomes.pop().expect("cacheguard is the last way");
        (ours, outcomes.pop().expect("the recipe comes before it"))
    });
    let pace = flood.0.per_second.median() / 4.0;
    let paced = system.compare(Workload::PacedFlood(pace), &[Way::Cacheguard]).remove(0);
    let added = system.placeholder_percent(flood.0.invented / flood.0.seconds);

    report.table("cacheguard | Measured | Target");
    let mut judge = |name: &str, measured: f64, unit: &str, target: Target| {
        let verdict = report.judge(name, measured, unit, target);
        report.row(&format!("{name} | {verdict}"));
    };
    let throughput = |(ours, recipe): &(Outcome, Outcome)| ours.per_second.over(&recipe.per_second);
    judge("Cold cache, requests a second", throughput(&cold), "x", Target::AtLeast(2.0));
    judge("Mostly hits, requests a second", throughput(&hits), "x", Target::AtLeast(1.7));
    let sooner = stampede.1.p99_ms.over(&stampede.0.p99_ms);
    judge("Stampede, 99th percentile", sooner, "x", Target::AtLeast(5.0));
    let leaked = 100.0 * flood.0.invented_queries / flood.0.invented;
    judge("Invented ids that reach the database", leaked, "%", Target::AtMost(0.1));
    let name = format!("99.9th percentile of the flood at {} requests a second", figure(pace));
    judge(&name, paced.p999_ms.median(), " ms", Target::AtMost(5.0));
    judge("Stale reads", race.0.stale, "", Target::AtMost(0.0));
    judge("Memory that a minute of the flood adds", added, "%", Target::Under(15.0));
}

pub fn flood_on_an_exact_set(_: &mut Rig, report: &mut Report) {
    let ways = [Way::Recipe, Way::Cacheguard, Way::Exact];
    let outcomes = System::start(report).compare(Workload::Flood, &ways);
    tabulate(report, "Flood", &ways, &outcomes);
    report.table("The exact set | Measured | Target");
    let name = "Queries a second, which only rechecks may cause";
    let verdict =
        report.judge(name, outcomes[2].queries_per_second.worst(), "", Target::AtMost(2.0));
    report.row(&format!("{name} | {verdict}"));
}

fn tabulate(report: &mut Report, workload: &str, ways: &[Way], outcomes: &[Outcome]) {
    report.table(&format!(
        "{workload} | Requests a second | 99th, ms | 99.9th, ms | Queries a second | Stale reads | Redis, MB"
    ));
    for (way, outcome) in ways.iter().zip(outcomes) {
        let Outcome { per_second, p99_ms, p999_ms, queries_per_second, stale, megabytes, .. } =
            outcome;
        report.row(&format!(
            "{} | {per_second} | {p99_ms} | {p999_ms} | {queries_per_second} | {} | {}",
            way.name(),
            count(*stale as u64),
            figure(megabytes.median())
        ));
    }
}

impl System {
    fn start(report: &mut Report) -> Self {
        let postgres = Postgres::with("-c shared_buffers=512MB -c autovacuum=off");
        let rows = scaled(1_000_000, 200_000);
        Table::create(&postgres, rows);
        if !has_peer() {
            report
                .note("PEER_MODULE is not set, so the other ways use PBF.EXISTS for their filter.");
        }
        Self { postgres, rows }
    }

    fn compare(&self, workload: Workload, ways: &[Way]) -> Vec<Outcome> {
        let table = Table::open(&self.postgres, self.rows, workload == Workload::Stampede);
        let duration = Duration::from_millis(scaled(1500, 500));
        let results = alternate(1..scaled(6, 2), ways, |round, &way| {
            let mut rig = self.redis(way, workload.starts_warm());
            let Tally { seconds, waits, invented, stale } =
                traffic::drive(way, workload, rig.server.port, &table, duration, round);
            [
                waits.count() / seconds,
                waits.percentile_ms(99.0),
                waits.percentile_ms(99.9),
                table.queries.swap(0, Relaxed) as f64 / seconds,
                rig.used_memory() / 1e6,
                stale as f64,
                invented as f64,
                table.empty_queries.swap(0, Relaxed) as f64,
                seconds,
            ]
        });
        let outcomes = results.into_iter().map(|figures| {
            let [per_second, p99_ms, p999_ms, queries_per_second, megabytes, sums @ ..] = figures;
            let [stale, invented, invented_queries, seconds] = sums.map(|samples| samples.sum());
            Outcome {
                per_second,
                p99_ms,
                p999_ms,
                queries_per_second,
                megabytes,
                stale,
                invented,
                invented_queries,
                seconds,
            }
        });
        outcomes.collect()
    }

    /// A new server with only the way's filter, full, and if `warm` the hot rows.
    fn redis(&self, way: Way, warm: bool) -> Rig {
        let mut rig = Rig::for_memory();
        rig.client.ok("FLUSHALL");
        if let Some(family) = way.family() {
            let kind = if way == Way::Exact { "EXACT" } else { "" };
            rig.client.ok(&format!("{family}.RESERVE {FILTER} {RATE} {} {kind}", self.rows));
            rig.add(family, FILTER, 0..self.rows);
        }
        if matches!(way, Way::Cacheguard | Way::Exact) {
            rig.client.ok(&format!("PBF.ENFORCE {FILTER}"));
            // No other way has a limit, and a shed request would not be a served one.
            rig.client.ok(&format!("GUARD.CONFIG {FILTER} load-rate 1000000 max-loads 1000000"));
        }
        if warm {
            Reader::Get.store(&mut rig, 0..HOT_ROWS, &table::value(0));
        }
        rig
    }

    /// A run is shorter than a placeholder's life. This sends, pipelined, as many invented ids as
    /// would arrive in that time, and gives the growth of the server's memory.
    fn placeholder_percent(&self, invented_per_second: f64) -> f64 {
        let mut rig = self.redis(Way::Cacheguard, true);
        let before = rig.used_memory();
        let ids = invented_per_second as u64 * scaled(NULL_TTL_SECONDS, 5);
        for ids in steps(self.rows..self.rows + ids, 100_000) {
            rig.pipe.send(&Input::each(ids, |input, id| {
                input.command(&["GUARD.GET", FILTER, &id.to_string(), &app::key(id)]);
            }));
        }
        100.0 * (rig.used_memory() / before - 1.0)
    }
}
