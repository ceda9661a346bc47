//! Whole pages, and a database that is slow or down: cacheguard beside the hand-written recipe.

use super::app::Way;
use super::shop::{End, ROWS, Request, Shop};
use super::table::Table;
use crate::report::{Report, Target, figure};
use crate::rig::Rig;
use crate::scaled;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use testkit::Postgres;

const HOUR: u64 = 3600;
const POOL: usize = 20;

/// Runs a workload both ways at once, since it mostly sleeps. The recipe's figures come first.
fn both<T: Send>(work: impl Fn(Way) -> T + Sync) -> [T; 2] {
    std::thread::scope(|scope| {
        let work = &work;
        let threads = [Way::Recipe, Way::Cacheguard].map(|way| scope.spawn(move || work(way)));
        threads.map(|thread| thread.join().expect("the workload ran"))
    })
}

fn row(report: &mut Report, name: &str, [recipe, ours]: [f64; 2], unit: &str, target: Target) {
    let verdict = report.judge(name, ours, unit, target);
    report.row(&format!("{name} | {}{unit} | {verdict}", figure(recipe)));
}

/// Those that began in a range of seconds.
fn begun(requests: &[Request], seconds: std::ops::Range<u32>) -> impl Iterator<Item = &Request> {
    requests.iter().filter(move |it| seconds.contains(&(it.began.as_secs() as u32)))
}

fn percent<'a>(requests: impl Iterator<Item = &'a Request>, is_it: fn(&Request) -> bool) -> f64 {
    let (all, some) =
        requests.fold((0, 0), |(all, some), it| (all + 1, some + u32::from(is_it(it))));
    100.0 * f64::from(some) / f64::from(all)
}

pub fn against_the_recipe(_: &mut Rig, report: &mut Report) {
    let postgres = &Postgres::with("-c max_connections=300");
    Table::create(postgres, ROWS);
    report.table("Workload | Recipe | cacheguard | Target");
    cold_pages(postgres, report);
    slow_database(postgres, report, 1, "Queries slow from 20 to 200 ms");
    slow_database(postgres, report, 20, "The same under 20 filters");
    no_queue(postgres, report);
    hot_key(postgres, report);
    outage(postgres, report);
}

fn cold_pages(postgres: &Postgres, report: &mut Report) {
    const PAGES: u32 = 8;
    let results = both(|way| {
        let shop = Shop::open(postgres, way, 1, POOL, HOUR, "max-loads 20");
        let page = |number: u64| shop.read_page(&Vec::from_iter(number * 50..number * 50 + 50));
        let ends = std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..PAGES).map(|n| scope.spawn(move || page(n.into()))));
            Vec::from_iter(threads.into_iter().map(|thread| thread.join().expect("it ended")))
        });
        let each = |count: u64| count as f64 / f64::from(PAGES);
        let unserved = ends.iter().filter(|&&end| end != End::Served).count() as f64;
        [each(shop.round_trips.load(Relaxed)), each(shop.queries.load(Relaxed)), unserved]
    });
    let rows = [("round trips", 2.0), ("queries", 1.0), ("pages of 8 that were shed", 0.0)];
    for (index, (what, most)) in rows.into_iter().enumerate() {
        let name = format!("A cold page of 50 with `max-loads 20`: {what}");
        row(report, &name, results.map(|figures| figures[index]), "", Target::AtMost(most));
    }
}

/// 200 misses a second on a pool that then manages 100. The figures are of the reads that end from
/// five seconds after the change.
fn slow_database(postgres: &Postgres, report: &mut Report, filters: u64, name: &str) {
    let (slows_at, seconds) = (2, scaled(17, 10));
    let window = Duration::from_secs(slows_at + 5)..Duration::from_secs(seconds.into());
    let results = both(|way| {
        let shop = Shop::open(postgres, way, filters, POOL, HOUR, "");
        let requests = shop.serve(200, seconds, |id, began| {
            shop.query_ms.store(if began.as_secs() < slows_at { 20 } else { 200 }, Relaxed);
            shop.read(fastrand::Rng::with_seed(id).u64(..filters), id)
        });
        let served = requests.iter().filter(|it| it.end == End::Served);
        let served = served.filter(|it| window.contains(&(it.began + it.took)));
        let mut times = Vec::from_iter(served.map(|it| it.took.as_secs_f64() * 1e3));
        times.sort_by(f64::total_cmp);
        let capacity = (window.end - window.start).as_secs_f64() * POOL as f64 / 0.2;
        [times[times.len() * 99 / 100], 100.0 * times.len() as f64 / capacity]
    });
    let [p99, used] = [0, 1].map(|index| results.map(|figures| figures[index]));
    row(
        report,
        &format!("{name}: 99th percentile of served reads"),
        p99,
        " ms",
        Target::Under(1000.0),
    );
    row(report, &format!("{name}: the database's capacity used"), used, "%", Target::AtLeast(80.0));
}

fn no_queue(postgres: &Postgres, report: &mut Report) {
    let seconds = scaled(12, 8);
    // The name, the seconds of quick queries before the slow ones, and how many reads in ten are nulls.
    for (name, quick_seconds, nulls) in [
        ("Queries slow from 20 ms to 2 s, and do not queue", 1, 0),
        ("Quick nulls among rows of 2 s", 1, 5),
        ("A cold start on queries of 2 s", 0, 0),
    ] {
        let shed = both(|way| {
            let shop = Shop::open(postgres, way, 1, 120, HOUR, "");
            let requests = shop.serve(50, seconds, |id, began| {
                shop.query_ms
                    .store(if began.as_secs() < quick_seconds { 20 } else { 2000 }, Relaxed);
                shop.read(0, if id % 10 < nulls { ROWS + id } else { id })
            });
            percent(begun(&requests, 5..seconds), |it| it.end == End::Shed)
        });
        row(report, &format!("{name}: shed after 5 s"), shed, "%", Target::Under(1.0));
    }
}

fn hot_key(postgres: &Postgres, report: &mut Report) {
    let seconds = scaled(16, 10);
    let waited = both(|way| {
        let shop = Shop::open(postgres, way, 1, POOL, 5, "");
        shop.query_ms.store(1500, Relaxed);
        let requests = shop.serve(100, seconds, |_, _| shop.read(0, 1));
        let slow = begun(&requests, 2..seconds).filter(|it| it.took > Duration::from_millis(250));
        // Those that ran a query, after the first, did not wait for another's.
        (slow.count() as u64).saturating_sub(shop.queries.load(Relaxed) - 1) as f64
    });
    let name = "A hot key expires, with a query of 1.5 s: reads that waited for another's load";
    row(report, name, waited, "", Target::AtMost(0.0));
}

fn outage(postgres: &Postgres, report: &mut Report) {
    let (ttl_seconds, seconds) = scaled((30, 62), (3, 8));
    let served = both(|way| {
        let shop = Shop::open(postgres, way, 1, POOL, ttl_seconds, "stale-ttl 300");
        let requests = shop.serve(100, seconds, |number, began| {
            shop.is_down.store(began.as_secs() >= 2, Relaxed);
            shop.read(0, number % 50)
        });
        percent(begun(&requests, 2..seconds), |it| it.end == End::Served)
    });
    let name = format!(
        "The database is down for {} s, with `value-ttl {ttl_seconds}` and `stale-ttl`: hot rows served",
        seconds - 2
    );
    row(report, &name, served, "%", Target::AtLeast(100.0));
}
