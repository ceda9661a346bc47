//! A hit through each client library, against a plain GET of the same key by its Redis client.

use crate::meter::{alternate, rounds};
use crate::report::{Report, Target};
use crate::rig::Rig;
use crate::scaled;
use std::time::Instant;
use testkit::driver::{Driver, Setup, clients};

const CALLS: u32 = 1000;

pub fn hits(rig: &mut Rig, report: &mut Report) {
    rig.client.ok("PBF.RESERVE users 0.001 1000");
    rig.client.ok(&format!("SET users:42 {}", "x".repeat(100)));
    report.table("Time a call, µs | Library's hit | Bare GET | Ratio | Target");
    for client in clients() {
        let setup = Setup { protocol: 3, ..Setup::node(rig.server.port) };
        let mut driver = Driver::start(client, "users", setup);
        let results = alternate(0..rounds(), &[("hits", "42"), ("gets", "users:42")], {
            |round, (verb, name)| {
                // The warm-up is long enough for a JIT compiler.
                let calls = if round == 0 { scaled(20 * CALLS, CALLS) } else { CALLS };
                let start = Instant::now();
                assert_eq!(driver.run(&format!("{verb} {calls} {name}")), "done");
                [start.elapsed().as_secs_f64() * 1e6 / f64::from(calls)]
            }
        });
        let ([hit], [get]) = (&results[0], &results[1]);
        let what = format!("a hit on {client}");
        let verdict = report.judge(&what, hit.over(get), "x", Target::AtMost(1.25));
        report.row(&format!("{client} | {hit} | {get} | {verdict}"));
    }
    rig.client.run("DEL users users:42");
}
