//! Filters of hundreds of megabytes. `make test-large` runs these.

use super::helpers::{Steps, assert_in_step, restart, start, strangers};
use testkit::{Server, wait_until};

#[test]
#[ignore = "large"]
fn a_hundred_million_ids_at_one_in_a_thousand_take_at_most_190_mb() {
    const IDS: u64 = 100_000_000;
    let (_server, mut client) = start("");
    let before = client.used_memory();
    client.ok(&format!("PBF.RESERVE f 0.001 {IDS}"));
    client.load("f", 0..IDS);
    let (reported, used) = (client.usage("f"), client.used_memory() - before);
    assert!(reported.max(used) <= 190_000_000, "{reported} bytes reported, {used} used");

    client.holds("f", 0..IDS);
    let hits = client.found("f", strangers(10_000_000));
    assert!(hits <= 10_000, "{hits} false positives in ten million");
    println!("MEMORY USAGE {reported}, used_memory {used}, {hits} false positives in ten million");
}

#[test]
#[ignore = "large"]
fn a_filter_for_500_million_sets_bits_beyond_bit_2_to_the_32() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 0.01 500000000");
    assert_eq!(client.add("f", 0..10_000), 10_000);
    client.holds("f", 0..10_000);
    assert_eq!(client.found("f", strangers(1_000_000)), 0);

    // Bytes that are set in each chunk, clear of the few that frame it.
    let (mut cursor, mut offset, mut below, mut beyond) = (0, 0, 0, 0);
    while let (next @ 1.., data) = client.next_chunk("f", cursor).unwrap() {
        let set = data[32..data.len() - 4].iter().filter(|&&byte| byte != 0).count();
        *(if offset * 8 > 1 << 32 { &mut beyond } else { &mut below }) += set;
        (cursor, offset) = (next, offset + data.len());
    }
    let expected = 1.0 - (1u64 << 29) as f64 / offset as f64;
    let share = beyond as f64 / (below + beyond) as f64;
    assert!(expected > 0.1 && (share - expected).abs() < 0.03, "{share}, not {expected}");
}

/// One of the kernel's counts of the process's memory, or zero where it has none to read.
fn kernel_bytes(server: &Server, file: &str, field: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{}/{file}", server.pid()));
    let text = text.unwrap_or_default();
    let line = text.lines().find_map(|line| line.strip_prefix(field));
    1024 * line.map_or(0, |kb| kb.trim_end_matches("kB").trim().parse().unwrap())
}

/// The most memory that the process has had.
fn peak_bytes(server: &Server) -> u64 {
    let resident = kernel_bytes(server, "status", "VmHWM:");
    server.client().info::<u64>("memory", "used_memory_peak").max(resident)
}

/// Needs Linux 6.1, with transparent huge pages not set to `never`.
#[test]
#[ignore = "large"]
#[cfg(target_os = "linux")]
fn builds_and_restored_filters_get_huge_pages_even_where_a_freed_filter_was() {
    let (server, mut client) = start("--disable-thp no");
    let huge_mb = || kernel_bytes(&server, "smaps_rollup", "AnonHugePages:") / 1_000_000;
    for _ in 0..3 {
        client.run("PBF.BEGIN f CAPACITY 100000000 ERROR 0.001");
        wait_until("the build is on huge pages", || huge_mb() > 150);
        client.ok("SAVE");
        client.run("DEL f");
        wait_until("its pages are given back", || huge_mb() < 40);
        client.ok("DEBUG RELOAD NOSAVE");
        wait_until("the restored build is on huge pages", || huge_mb() > 150);
        client.run("DEL f");
        wait_until("its pages are given back", || huge_mb() < 40);
    }
}

#[test]
#[ignore = "large"]
fn saving_loading_and_syncing_256_mb_makes_no_second_copy() {
    let (mut server, mut client) = start("--rdbcompression no");
    client.ok("PBF.RESERVE f 0.001 142000000");
    // Enough ids to touch every page.
    client.load("f", 0..1_000_000);
    let size = client.usage("f");
    assert!(size >= 256_000_000);
    let assert_one_copy = |server: &Server, after: &str| {
        let peak = peak_bytes(server);
        assert!(peak < size + size / 5, "{peak} bytes at the peak after {after}, for {size}");
    };

    client.ok("SAVE");
    assert_one_copy(&server, "saving");
    restart(&mut server).holds("f", 0..1_000_000);
    assert_one_copy(&server, "loading");
    for load in ["disabled", "swapdb"] {
        let replica = server.replica(&format!("--repl-diskless-load {load}"));
        assert_in_step(&server, &replica);
        assert_one_copy(&replica, "a full sync");
    }
    assert_one_copy(&server, "serving full syncs");
}
