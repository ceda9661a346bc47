//! A shop in front of a database that is slow, down or written to without a pause.

use crate::shop::{Done, End, Shop};
use crate::world::{Answer, Fill, World};

const SEEDS: std::ops::Range<u64> = 0..5;
const NO_QUEUE: usize = usize::MAX;

fn shed_share(reads: &[Done]) -> f64 {
    reads.iter().filter(|done| done.end == End::Shed).count() as f64 / reads.len() as f64
}

fn page(world: &mut World, ids: std::ops::Range<u32>) -> Vec<Answer> {
    let pairs = Vec::from_iter(ids.map(|id| format!("{id} k{id}"))).join(" ");
    world.run(&format!("GUARD.MGET f {pairs}")).chunks(2).map(Answer::of).collect()
}

#[test]
fn a_cold_page_is_one_query_that_keeps_its_place_until_the_last_fill() {
    let mut world = World::new("max-loads 20");
    let pages: Vec<_> = (0..8).map(|n| page(&mut world, n * 50..n * 50 + 50)).collect();
    assert_eq!(world.stats().loads_in_flight, 8);
    for (id, answer) in (0..50).zip(&pages[0]) {
        assert_eq!(world.stats().loads_in_flight, 8);
        let Answer::Miss(token) = *answer else { panic!("{answer:?}") };
        assert!(matches!(world.set(id, token), Fill::Store { .. }));
    }
    assert!(pages.concat().iter().all(|answer| matches!(answer, Answer::Miss(_))));
    assert_eq!(world.stats().loads_in_flight, 7);
    assert_eq!(world.at(3000).stats().loads_in_flight, 0);
    assert_eq!(page(&mut world, 0..50), [Answer::Hit; 50]);
}

#[test]
fn each_miss_of_a_page_counts_toward_the_rate_but_the_pace_does_not_cut_it_short() {
    let mut world = World::new("load-rate 300");
    let misses =
        |answers: Vec<Answer>| answers.iter().filter(|it| matches!(it, Answer::Miss(_))).count();
    assert_eq!(misses(page(&mut world, 0..200)), 200);
    assert_eq!(misses(page(world.at(100), 200..400)), 0, "it has overdrawn the pace");
    assert_eq!(misses(page(world.at(2000), 200..600)), 300);
}

/// From 20 ms to 200, with a pool of 20, so that the database can do half of 200 misses a second.
fn slows_down(filters: u32) {
    for seed in SEEDS {
        let mut shop = Shop::new(filters, "", 20, 20, seed);
        shop.cold_reads(200, filters, 10_000);
        assert_eq!(shed_share(&shop.done), 0.0);
        shop.queries_take(200);
        shop.cold_reads(200, filters, 75_000);

        let settled = shop.done.iter().filter(|done| done.ended_ms > 15_000);
        let (served, others): (Vec<&Done>, Vec<&Done>) = settled.partition(|done| done.is_served());
        assert!(others.iter().all(|done| done.end == End::Shed && done.took_ms() == 0));
        for window in served.chunk_by(|a, b| (a.ended_ms - 1) / 5000 == (b.ended_ms - 1) / 5000) {
            let mut times: Vec<u64> = window.iter().map(|done| done.took_ms()).collect();
            times.sort();
            let (p99_ms, at_ms) = (times[times.len() * 99 / 100], window[0].ended_ms);
            assert!(
                p99_ms < 1000 && times.len() >= 400,
                "seed {seed} at {at_ms}: {p99_ms} ms, {}",
                times.len()
            );
        }
        assert!(shop.stat("advice").contains("The database is slow"));

        shop.queries_take(20);
        shop.cold_reads(200, filters, 90_000);
        assert_eq!(shed_share(&shop.since(80_000)), 0.0, "seed {seed}");
        assert_eq!(shop.stat("load_limit"), "1000");
        assert!(!shop.stat("advice").contains("database"));
    }
}

#[test]
fn a_database_that_slows_down_stays_busy_and_prompt_and_the_rest_is_shed() {
    slows_down(1);
}

#[test]
fn twenty_filters_on_one_slow_database_meet_the_same_bound() {
    slows_down(20);
}

#[test]
fn without_the_adaptive_limit_the_same_database_drowns() {
    let mut shop = Shop::new(1, "adaptive-loads 0", 20, 200, 0);
    shop.cold_reads(200, 1, 10_000);
    assert!(shop.done.last().unwrap().took_ms() > 4000);
}

#[test]
fn a_queue_that_creeps_up_does_not_become_the_usual_time() {
    let mut shop = Shop::new(1, "", 20, 200, 0);
    shop.cold_reads(105, 1, 300_000);
    assert!(shop.done.iter().all(|done| done.took_ms() < 1000));
    assert!(shed_share(&shop.done) < 0.15);
}

#[test]
fn queries_that_are_slow_but_do_not_queue_are_served() {
    type Speed = fn(&mut fastrand::Rng) -> (u64, bool);
    let speeds: [Speed; 6] = [
        |_| (2000, true),
        |_| (500, true),
        |rng| (rng.u64(1000..2500), true),
        |rng| if rng.u32(..10) == 0 { (1500, true) } else { (1, false) },
        |rng| if rng.u32(..50) == 0 { (1, false) } else { (1500, true) },
        |rng| (if rng.bool() { 10 } else { 2000 }, true),
    ];
    for (kind, speed) in speeds.into_iter().enumerate() {
        for (seed, per_second, warm_ms) in [(0, 200, 0), (1, 200, 5000), (2, 10, 5000), (3, 10, 0)]
        {
            let mut shop = Shop::new(1, "", NO_QUEUE, 20, seed);
            shop.cold_reads(per_second, 1, warm_ms);
            shop.speed = Box::new(speed);
            shop.cold_reads(per_second, 1, 40_000);
            let share = shed_share(&shop.since(warm_ms + 10_000));
            assert!(share < 0.01, "speed {kind}, seed {seed}: {share}");
        }
    }
}

#[test]
fn the_shards_of_a_table_share_one_limit_and_other_tables_do_not() {
    let mut world = World::new("");
    let names = ["{t:0}", "{t:1}", "other"];
    world.run("PBF.RESERVE {t:0} 0.01 100 SHARD 0 2");
    world.run("PBF.RESERVE {t:1} 0.01 100 SHARD 1 2");
    world.run("PBF.RESERVE other 0.01 100");
    // The CRC-32 of `4` is even, and that of `1` odd. Nobody reports these loads.
    for tick in 0..400 {
        world.at(tick * 10).run(&format!("GUARD.GET {{t:0}} 4 lost{tick}"));
    }
    let words = names.map(|name| {
        let item = if name == "{t:0}" { 4 } else { 1 };
        world.run(&format!("GUARD.GET {name} {item} {name}key")).remove(0)
    });
    assert_eq!(words, ["SHED", "SHED", "MISS"]);
}

#[test]
fn nobody_waits_when_a_hot_key_reaches_its_time() {
    for settings in ["value-ttl 30", "value-ttl 5"] {
        let mut shop = Shop::new(1, settings, 20, 1500, 0);
        shop.read(0, 1);
        shop.run(1600, |_| {});
        shop.run(100_000, |shop| {
            if shop.world.now_ms() % 10 == 0 {
                shop.read(0, 1)
            }
        });
        assert!(shop.done.iter().all(|done| done.is_served() && !done.was_busy));
        assert!((4..=36).contains(&shop.queried_ms.len()), "{}", shop.queried_ms.len());
        assert_eq!(shop.most_queries, 1);
    }
}

#[test]
fn stale_ttl_serves_hot_rows_through_an_outage_of_a_minute() {
    for (settings, is_served) in [("value-ttl 30", false), ("value-ttl 30 stale-ttl 120", true)] {
        let mut shop = Shop::new(1, settings, 20, 5, 0);
        let hot_rows = |shop: &mut Shop| shop.read(0, shop.world.now_ms() as u32 % 50);
        shop.run(20_000, hot_rows);
        (shop.is_down, shop.version) = (true, 1);
        shop.run(80_000, hot_rows);
        assert_eq!(shop.since(1000).iter().all(Done::is_served), is_served);
        assert_eq!(shop.stat("stale") != "0", is_served);
        assert!(shop.stat("advice").contains("The database is failing"));
        shop.is_down = false;
        shop.run(90_000, hot_rows);
        assert!(shop.since(85_000).iter().all(|done| done.end == End::Row(1)));
    }
}

#[test]
fn every_reader_of_a_churning_row_gets_a_fresh_one_from_a_few_loads() {
    for (settings, every_ms, most_loads) in [("", 50, 4), ("max-loads 4", 50, 1), ("", 3, 4)] {
        let mut shop = Shop::new(1, settings, 20, 100, 0);
        let churn = |shop: &mut Shop| {
            let now_ms = shop.world.now_ms();
            if now_ms.is_multiple_of(every_ms) {
                shop.version = now_ms;
                shop.world.del(1);
            }
            if now_ms % 10 == 3 {
                shop.read(0, 1);
            }
        };
        shop.run(500, churn);
        shop.most_queries = 0;
        shop.run(3500, churn);
        assert!(shop.done.len() > 300 && shop.most_queries <= most_loads, "{}", shop.most_queries);
        for done in &shop.done {
            let invalidated_ms = done.read.began_ms / every_ms * every_ms;
            assert!(
                matches!(done.end, End::Row(version) if version >= invalidated_ms),
                "{:?}",
                done.end
            );
        }
        assert!(shop.stat("advice").contains("The key 'k1' is churning"));
    }
}

#[test]
fn a_flood_of_cold_reads_passes_in_an_even_flow() {
    let mut shop = Shop::new(1, "", NO_QUEUE, 1, 0);
    shop.cold_reads(48_000, 1, 3000);
    let times = &shop.queried_ms;
    let within = |from_ms, ms| {
        times.partition_point(|&at| at < from_ms + ms) - times.partition_point(|&at| at < from_ms)
    };
    assert!((0..2000).all(|from_ms| within(from_ms, 1000) <= 10_000));
    assert!((1..1000).all(|from_ms| within(from_ms, 20) >= 80), "no gap follows the first burst");
    assert!((1020..2980).all(|from_ms| (180..=220).contains(&within(from_ms, 20))));
}

#[test]
fn junk_ids_whose_loads_fail_at_once_shed_no_real_row() {
    let mut shop = Shop::new(1, "", NO_QUEUE, 100, 0);
    let mut junk = 1_000_000;
    for until_ms in (5..20_000).step_by(5) {
        shop.cold_reads(100, 1, until_ms);
        junk += 1;
        let read = format!("f0 {junk} k{junk}");
        let answer = Answer::of(&shop.world.run(&format!("GUARD.GET {read}")));
        let Answer::Miss(token) = answer else { panic!("{answer:?} at {until_ms}") };
        shop.world.run(&format!("GUARD.FAIL {read} {token}"));
    }
    assert_eq!(shed_share(&shop.done), 0.0);
}
