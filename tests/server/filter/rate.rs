//! The false-positive rate holds at every size. Most of this runs on the pure core, where the seed
//! can be fixed; a server draws its own.

use super::helpers::{Steps, binomial_bound, start, strangers};
use cacheguard_core::filter::{
    Creation, Filter, Generation, MAX_LAYERS, Params, Plan, Unlimited, WhenFull,
};
use std::io::Write;

/// Writes the item with a given number.
type Spelling = fn(u64, &mut Vec<u8>) -> std::io::Result<()>;

const INTEGERS: Spelling = |n, out| write!(out, "{n}");
const LONG_KEYS: Spelling = |n, out| {
    out.extend(b"tenant:acme:region:europe-west:".repeat(9));
    write!(out, "{n}")
};
const UUIDS: Spelling = |n, out| {
    let bits = fastrand::Rng::with_seed(n).u128(..);
    let [a, b, c, d, e] = [(0, 32), (32, 16), (48, 12), (60, 14), (74, 48)]
        .map(|(first, width)| (bits >> first) as u64 % (1 << width));
    write!(out, "{a:08x}-{b:04x}-4{c:03x}-{:04x}-{e:012x}", d | 0x8000)
};

/// Fills a filter with `items`, requires it to hold them all, and counts its false positives.
fn measure(params: Params, seed: u64, items: u64, probes: u64, spelling: Spelling) -> u64 {
    let live = Generation::new(Plan::new(params, seed).unwrap(), &Unlimited).unwrap();
    let mut filter = Filter::new(live, None, Creation::Reserved);
    let mut item = Vec::new();
    let mut each = |ids: std::ops::Range<u64>, test: &mut dyn FnMut(&[u8]) -> bool| {
        let passes = |&id: &u64| {
            item.clear();
            spelling(id, &mut item).unwrap();
            test(&item)
        };
        ids.filter(passes).count() as u64
    };
    let refused = each(0..items, &mut |item| {
        let report = filter.add([item].into_iter(), WhenFull::Refuse, &Unlimited, |_| {});
        report.refusal().is_some()
    });
    assert_eq!(refused, 0);
    assert_eq!(each(0..items, &mut |item| filter.live.may_contain(item)), items);
    each(items..items + probes, &mut |item| filter.live.may_contain(item))
}

/// Probes until a filter exactly at its rate would give `mean` false positives.
#[track_caller]
fn assert_rate_holds(params: Params, items: u64, mean: f64, spelling: Spelling) {
    let probes = (mean / params.rate) as u64;
    let hits = measure(params, items ^ params.capacity << 32, items, probes, spelling);
    let bound = binomial_bound(probes, params.rate);
    assert!(hits <= bound, "{params:?} with {items} items: {hits} of {probes}, over {bound}");
}

#[test]
fn the_rate_holds_half_full_full_and_grown_a_hundredfold() {
    for (rate, mean) in [(0.1, 3000.0), (0.01, 1000.0), (1e-3, 150.0), (1e-4, 20.0)] {
        for capacity in [1u64, 10, 1000] {
            for items in [capacity.div_ceil(2), capacity, capacity * 100] {
                assert_rate_holds(Params { rate, capacity, expansion: 2 }, items, mean, INTEGERS);
            }
        }
    }
}

#[test]
fn the_rate_holds_in_a_full_large_filter_however_ids_are_spelled() {
    for spelling in [INTEGERS, UUIDS, LONG_KEYS] {
        for (rate, expansion) in [(0.01, 0), (1e-3, 2)] {
            let params = Params { rate, capacity: 50_000, expansion };
            assert_rate_holds(params, params.capacity, 300_000.0 * rate, spelling);
        }
    }
}

#[test]
fn the_rate_holds_with_expansion_1_up_to_the_last_layer() {
    for capacity in [1, 100] {
        let params = Params { rate: 0.01, capacity, expansion: 1 };
        assert_rate_holds(params, capacity * MAX_LAYERS as u64, 200.0, INTEGERS);
    }
}

#[test]
fn tiny_filters_at_one_in_a_million_give_about_one_hit_or_none_in_a_million() {
    for capacity in [1, 10, 100] {
        let params = Params { rate: 1e-6, capacity, expansion: 2 };
        let hits = measure(params, capacity, capacity, 1_000_000, INTEGERS);
        assert!(hits <= 2, "{hits} hits at capacity {capacity}");
    }
}

#[test]
fn a_filter_grown_from_capacity_1_on_a_server_keeps_its_rate() {
    let (_server, mut client) = start("");
    client.play("PBF.RESERVE doubling 0.01 1 => OK \n PBF.RESERVE even 0.01 1 EXPANSION 1 => OK");
    for (key, items) in [("doubling", 20_000), ("even", MAX_LAYERS as u64)] {
        client.add(key, 0..items);
        client.holds(key, 0..items);
        assert!(client.found(key, strangers(50_000)) <= binomial_bound(50_000, 0.01));
    }
    assert!(client.run("PBF.MADD even a b c d e f g h i j k l m n o p").contains("256 layers"));
    assert_eq!(client.figure("even", "FILTERS"), 256);
}

#[test]
fn a_rate_of_1e_12_holds_and_one_of_1e_300_is_refused() {
    let (_server, mut client) = start("");
    client.ok("PBF.RESERVE f 1e-12 1000");
    assert_eq!(client.add("f", 0..1000), 1000);
    assert_eq!(client.found("f", strangers(200_000)), 0);
    assert!(client.stat("f", "estimated_fpr").parse::<f64>().unwrap() <= 1e-12);
    client.refused("PBF.RESERVE g 1e-300 1000", "ERR error rate must be in the range");
}

#[test]
fn an_empty_filter_says_no_at_any_rate_and_swapped_arguments_are_an_error() {
    let (_server, mut client) = start("");
    for rate in [0.3, 0.6, 0.999] {
        for capacity in [1, 2, 50] {
            client.refused(&format!("PBF.RESERVE f {capacity} {rate}"), "must be in the range");
            client.ok(&format!("PBF.RESERVE f {rate} {capacity}"));
            assert_eq!(client.found("f", 0..1000), 0);
            client.play("PBF.ADD f 1 => 1 \n PBF.EXISTS f 1 => 1 \n DEL f => 1");
        }
    }
}
