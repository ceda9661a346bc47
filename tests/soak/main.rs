//! Real clients, PostgreSQL, and a primary with its replica, under one fault after another.
//!
//! `make soak` runs it for `SOAK_SECONDS`. `clients` judges every answer against `ledger`, and
//! after each fault of `faults` the two servers must have equal digests.

mod clients;
mod faults;
mod ledger;
mod pair;

use clients::App;
use ledger::Ledger;
use pair::Pair;
use std::thread;
use std::time::{Duration, Instant};
use testkit::Postgres;

const READERS: u64 = 6;
const WRITERS: u64 = 2;
/// About how long one round of all the faults takes.
const ROUND_SECONDS: u64 = 45;

/// Stops every thread when one ends, by a panic too.
struct StopAll<'a>(&'a Ledger);

impl Drop for StopAll<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

#[test]
fn the_promises_hold_on_real_servers() {
    let seconds: u64 = std::env::var("SOAK_SECONDS").map_or(90, |text| text.parse().unwrap());
    let postgres = Postgres::start();
    let ledger = &clients::create_table(&mut postgres.client());
    let mut pair = Pair::start(ledger);
    let faults = faults::all(&pair);
    let turns = (seconds / ROUND_SECONDS).max(1) as u32 * faults.len() as u32;

    thread::scope(|scope| {
        let _stop = StopAll(ledger);
        for number in 0..=WRITERS + READERS {
            let mut app = App::new(ledger, postgres.client(), number);
            scope.spawn(move || {
                let _stop = StopAll(ledger);
                while !ledger.is_stopped() {
                    match number {
                        0..WRITERS => app.write(),
                        WRITERS => app.rebuild(),
                        _ => app.read(),
                    };
                }
            });
        }
        let start = Instant::now();
        for (turn, &fault) in (1..=turns).zip(faults.iter().cycle()) {
            // A filter that refuses nothing could not hide a row.
            pair.wait_until_enforcing();
            let refused = ledger.tally().get("fill refused").copied().unwrap_or(0);
            println!(
                "{:5.1} s  {refused:5} fills refused  {fault:?}",
                start.elapsed().as_secs_f64()
            );
            fault.strike(&mut pair);
            let end = start + Duration::from_secs(seconds) * turn / turns;
            thread::sleep(end.saturating_duration_since(Instant::now()));
            pair.compare_digests(|_| {});
        }
    });

    let tally = ledger.tally();
    println!("{turns} faults: {tally:#?}");
    for what in ["HIT", "NULL", "BLOCKED", "MISS", "SHED", "fill refused", "insert", "rebuild"] {
        assert!(tally.contains_key(what), "it never happened: {what}");
    }
    pair.flush_and_expect_baseline();
}
