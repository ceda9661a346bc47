//! Memory: Redis accounts for it, limits are checked before it is taken, and it comes back.

use super::helpers::{Steps, assert_in_step, start};
use testkit::{Client, wait_until};

const MB: u64 = 1 << 20;

fn peak(client: &mut Client) -> u64 {
    client.info("memory", "used_memory_peak")
}

#[test]
fn memory_usage_and_size_agree_with_the_rise_in_used_memory() {
    let (_server, mut client) = start("");
    // A command's first use allocates its latency histogram.
    client.ok("CONFIG SET latency-tracking no");
    for capacity in [3_000_000, 5_000_000, 40_000_000] {
        let key = format!("f{capacity}");
        let before = client.used_memory();
        client.ok(&format!("PBF.RESERVE {key} 0.001 {capacity}"));
        let used = client.used_memory() - before;
        for reported in [client.usage(&key), client.figure(&key, "SIZE")] {
            assert!(reported.abs_diff(used) < used / 50, "{reported} bytes, but {used} used");
        }
    }
}

/// Each fault holds the server for a microsecond or two, so this bounds a stall with no clock.
#[test]
#[cfg(target_os = "linux")]
fn the_first_batch_in_a_large_layer_faults_few_pages() {
    let (server, mut client) = start("");
    let faults = || {
        let stat = std::fs::read_to_string(format!("/proc/{0}/task/{0}/stat", server.pid()));
        let after_name = stat.unwrap().rsplit_once(')').unwrap().1.to_owned();
        after_name.split_whitespace().nth(7).unwrap().parse::<u64>().unwrap()
    };
    client.ok("PBF.RESERVE reserved 0.001 50000000");
    client.ok("PBF.RESERVE growing 0.001 10000 EXPANSION 4000");
    client.load("growing", 0..10_000);
    for key in ["reserved", "growing"] {
        let before = faults();
        client.load(key, 10_000..20_000);
        client.holds(key, 10_000..20_000);
        // Valgrind fills a new block itself.
        let is_wrapped = std::env::var_os("REDIS_WRAPPER").is_some();
        assert!(is_wrapped || faults() - before < 6000, "{} faults in {key}", faults() - before);
    }
}

#[test]
fn a_placeholder_reports_its_few_bytes() {
    let (_server, mut client) = start("");
    client.play("GUARD.GET f 1 k => MISS ...");
    assert!((16..200).contains(&client.usage("k")));
}

#[test]
fn every_way_to_drop_a_generation_gives_its_memory_back() {
    let (_server, mut client) = start("");
    let baseline = client.used_memory();
    for drop in [
        "DEL f",
        "UNLINK f",
        "SET f text",
        "PEXPIRE f 1",
        "FLUSHALL",
        "FLUSHALL ASYNC",
        "PBF.ABORT f ID",
        "PBF.BEGIN f CAPACITY 10",
    ] {
        client.ok("FLUSHALL");
        let build = client.run("PBF.BEGIN f CAPACITY 20000000");
        assert!(client.used_memory() > baseline + 20 * MB);
        client.get::<redis::Value>(&drop.replace("ID", &build));
        wait_until(drop, || client.used_memory() < baseline + 2 * MB);
    }

    client.ok("PBF.RESERVE g 0.01 20000000");
    let build = client.run("PBF.BEGIN g CAPACITY 10");
    client.ok(&format!("PBF.COMMIT g {build} 0"));
    wait_until("the old generation is freed", || client.used_memory() < baseline + 2 * MB);
}

#[test]
fn a_filter_too_large_for_maxmemory_or_the_limit_is_refused_before_it_is_allocated() {
    let (_server, mut client) = start("--maxmemory 20mb");
    client.enforcing("f", 0..1000);
    let before = client.digest();

    for policy in ["noeviction", "allkeys-lru"] {
        client.ok(&format!("CONFIG SET maxmemory-policy {policy}"));
        client.play(
            "PBF.RESERVE big 0.01 55000000 => OOM ...
             PBF.INSERT big CAPACITY 55000000 ITEMS 1 => OOM ...
             PBF.BEGIN big CAPACITY 55000000 => OOM ...
             PBF.BEGIN f CAPACITY 55000000 => OOM ...",
        );
        client.refused("PBF.RESERVE big 0.01 9223372036854775807", "max-filter-bytes");
        client.refused("PBF.BEGIN f CAPACITY 9223372036854775807", "max-filter-bytes");
    }
    assert_eq!(client.digest(), before);
    assert!(peak(&mut client) < 10 * MB);
    assert_eq!(client.stat("f", "state"), "enforcing");
}

#[test]
fn a_filter_whose_next_layer_does_not_fit_grows_by_a_smaller_one() {
    for limit in ["--maxmemory 20mb", "--cacheguard.max-filter-bytes 1mb"] {
        let (server, mut client) = start(limit);
        let replica = server.replica("");
        client.ok("PBF.RESERVE steep 0.01 1000 EXPANSION 32768");
        client.add("steep", 0..1100);
        client.holds("steep", 0..1100);
        client.play("PBF.INFO steep FILTERS => 2");
        assert!(peak(&mut client) < 10 * MB);
        assert_in_step(&server, &replica);
    }
}

#[test]
fn only_max_filter_bytes_limits_the_capacity() {
    let (_server, mut client) = start("");
    client.play(
        "PBF.RESERVE f 0.25 2000000000 => OK
         PBF.INFO f CAPACITY => 2000000000
         PBF.MADD f 1 2 => 1 1
         CONFIG SET cacheguard.max-filter-bytes 1mb => OK
         PBF.ADD f 3 => 1
         PBF.RESERVE small 0.01 700000 => OK",
    );
    client.refused("PBF.RESERVE large 0.01 900000", "max-filter-bytes");
}

#[test]
fn a_restore_that_does_not_fit_is_refused() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 0.01 10000000");
    let first = client.next_chunk("f", 0).unwrap();
    let payload: Vec<u8> = client.get("DUMP f");
    for limit in ["maxmemory 20mb", "maxmemory 0 cacheguard.max-filter-bytes 1mb"] {
        client.ok(&format!("CONFIG SET {limit}"));
        assert!(client.load_chunk("g", &first).contains("max"), "under {limit}");
        assert!(client.send(&testkit::cmd!("RESTORE", "g", 0, payload)).text().starts_with("ERR"));
        client.play("EXISTS g => 0");
    }
}

#[test]
fn a_full_server_takes_adds_that_need_no_memory() {
    let (_server, mut client) = start("");
    client.enforcing("f", 0..10);
    client.play(
        "CONFIG SET maxmemory 1 => OK
         PBF.ADD f 11 => 1
         PBF.LOAD f ITEMS 12 => 1
         PBF.MEXISTS f 11 12 => 1 1
         PBF.ADD new 1 => OOM ...
         PBF.DEL f 1 => OOM ...",
    );
    assert_eq!(client.stat("f", "state"), "enforcing");
}

#[test]
fn on_a_full_lru_cache_filters_are_made_and_grow_up_to_half_of_maxmemory() {
    let (_server, mut client) = start("--maxmemory 20mb --maxmemory-policy volatile-lru");
    let mut values = 0..;
    let mut fill = |client: &mut Client| {
        let evicted: u64 = client.info("stats", "evicted_keys");
        while client.info::<u64>("stats", "evicted_keys") == evicted {
            let key = format!("value:{}", values.next().unwrap());
            client.send(&testkit::cmd!("SETEX", key, 1000, vec![0u8; 30_000]));
        }
    };
    fill(&mut client);
    client.ok("PBF.RESERVE growing 0.01 1000 EXPANSION 4");
    for step in 0..10 {
        fill(&mut client);
        client.ok(&format!("PBF.RESERVE f{step} 0.01 600000"));
        client.add("growing", step * 10_000..(step + 1) * 10_000);
    }
    client.holds("growing", 0..100_000);
    client.play("PBF.RESERVE beyond 0.01 3000000 => OOM ...");
}

#[test]
fn a_full_filter_that_takes_a_fifth_of_a_cache_takes_adds_and_a_default_rebuild() {
    let (_server, mut client) = start("--maxmemory 10mb --maxmemory-policy volatile-lru");
    client.ok("PBF.RESERVE f 0.001 1000000");
    client.load("f", 0..1_000_000);
    client.ok("PBF.ENFORCE f");
    client.add("f", 1_000_000..1_010_000);
    assert_eq!(
        ["state", "layers", "advice"].map(|it| client.stat("f", it)),
        ["enforcing", "2", ""]
    );

    let build: u64 = client.get("PBF.BEGIN f");
    client.ok(&format!("PBF.COMMIT f {build} 0"));
    assert!((1_200_000..2_000_000).contains(&client.figure("f", "CAPACITY")));
}

#[test]
fn a_change_of_maxmemory_counts_at_once() {
    let (_server, mut client) = start("--maxmemory 20mb --maxmemory-policy volatile-lru");
    client.play(
        "PBF.RESERVE f 0.01 10000000 => OOM ...
         CONFIG SET maxmemory 30mb => OK
         PBF.RESERVE f 0.01 10000000 => OK",
    );
}

/// In one transaction the server has no chance to evict, as it has none for a while under traffic.
#[test]
fn a_build_on_a_healthy_full_cache_sheds_no_miss() {
    let (_server, mut client) = start("--maxmemory 20mb --maxmemory-policy volatile-lru");
    client.enforcing("f", 0..10);
    for key in 0..700 {
        client.send(&testkit::cmd!("SETEX", key, 1000, vec![0u8; 30_000]));
    }
    assert!(client.info::<u64>("stats", "evicted_keys") > 0);
    client.play("MULTI => OK \n PBF.BEGIN f ERROR 0.01 CAPACITY 7000000 => QUEUED \n GUARD.GET f 1 k => QUEUED");
    let replies = client.run("EXEC");
    assert!(replies.contains(" MISS "), "{replies}");
}
