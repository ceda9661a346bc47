//! What a placeholder and a filter cost.

use std::ops::Range;
use testkit::guard::*;
use testkit::{Server, wait_until};

/// Far enough past a doubling of the server's tables that the old ones have been freed.
const KEYS: u32 = 110_000;

/// The rise in `used_memory` for each key. Unlike `MEMORY USAGE`, it counts the key's share of the
/// server's tables.
fn bytes_each(write: impl Fn(&mut Guard, Range<u32>)) -> f64 {
    let server = Server::with("--cacheguard.load-rate 0 --cacheguard.null-ttl 600");
    let mut meter = Guard::on(&server);
    let mut used_after = |ids: Range<u32>| {
        let mut writer = Guard::on(&server);
        ids.step_by(500).for_each(|first| write(&mut writer, first..first + 500));
        drop(writer);
        wait_until("the writer has left", || {
            meter.info::<u32>("clients", "connected_clients") == 1
        });
        meter.info::<f64>("memory", "used_memory")
    };
    // The first batch pays for what does not grow with the keys.
    let before = used_after(0..500);
    (used_after(ABSENT..ABSENT + KEYS) - before) / f64::from(KEYS)
}

#[test]
fn a_confirmed_placeholder_costs_at_most_a_quarter_more_than_the_string_none() {
    let placeholder = bytes_each(Guard::cache_nulls);
    let string = bytes_each(|guard, ids| {
        guard.pipeline(ids.map(|id| format!("SET k:{id} NONE EX 600")));
    });
    println!("bytes for a key of 9: placeholder {placeholder:.1}, NONE {string:.1}");
    assert!(placeholder <= 1.25 * string);
}

#[test]
fn the_manual_s_table_of_memory_by_rate_is_what_the_module_takes() {
    let manual = include_str!("../../../docs/operating.md");
    let rows: Vec<&str> = manual.lines().filter(|line| line.starts_with("| 0.0")).collect();
    assert!(!rows.is_empty());
    let server = Server::start();
    let mut client = server.client();
    for row in rows {
        let rate = row.split(' ').nth(1).unwrap();
        let cells =
            [(1_000_000, 1), (10_000_000, 0), (100_000_000, 0)].map(|(capacity, digits)| {
                client.run("DEL f");
                client.ok(&format!("PBF.RESERVE f {rate} {capacity}"));
                format!("{:.digits$}", client.get::<f64>("MEMORY USAGE f") / 1e6)
            });
        assert_eq!(row, format!("| {rate} | {} |", cells.join(" | ")));
    }
}
