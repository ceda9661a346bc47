//! What an exact set costs, whatever its ids.

use super::helpers::*;
use crate::filter::*;

const COUNT: u64 = 400_000;

fn loaded(items: &[String], rate: f64, exact: bool) -> Filter {
    let mut filter = reserve(Params { rate, capacity: items.len() as u64, expansion: 2 }, exact);
    for batch in items.chunks(10_000) {
        assert_eq!(add(&mut filter, batch, &Unlimited).refusal(), None);
    }
    assert_eq!(found(&filter, items), items.len());
    filter
}

/// The ids that are drawn from `first` on, and those that are passed over.
fn drawn(first: u64, percent: u64) -> (Vec<String>, Vec<String>) {
    let mut rng = fastrand::Rng::with_seed(percent);
    spell(first..=first + COUNT * 100 / percent).into_iter().partition(|_| rng.u64(..100) < percent)
}

#[test]
fn dense_ids_take_little_more_than_their_bitmap_and_give_no_false_positive() {
    for (percent, most_bits, first) in
        [(90, 1.25, u64::MAX - 444_444), (50, 2.2, 0), (10, 11.0, 1 << 53)]
    {
        let (ids, gaps) = drawn(first, percent);
        let filter = loaded(&ids, 0.01, true);
        assert_eq!((found(&filter, &gaps), filter.live.items()), (0, ids.len() as u64));
        let bits = filter.bytes() as f64 * 8.0 / ids.len() as f64;
        assert!(bits <= most_bits, "{bits} bits an id at {percent}%");
    }
}

#[test]
fn dense_ids_may_come_in_any_order_and_far_past_the_capacity() {
    let (mut ids, gaps) = drawn(7_000_000_000, 50);
    let mut small = reserve(Params::DEFAULT, true);
    add(&mut small, &ids, &Unlimited);
    fastrand::Rng::with_seed(1).shuffle(&mut ids);
    for filter in [small, loaded(&ids, 0.01, true)] {
        assert_eq!((filter.live.layers(), found(&filter, &gaps)), (0, 0));
        assert_eq!(found(&filter, &ids), ids.len());
    }
}

#[test]
fn odd_items_and_outliers_cost_a_dense_set_little() {
    let (ids, gaps) = drawn(1, 90);
    let odd = spell(["guest", "007", "-1", "18446744073709551616", "9000000000000000000"]);
    let filter = loaded(&[&odd[..], &ids].concat(), 0.01, true);
    assert_eq!(found(&filter, &gaps), 0);
    assert!(filter.bytes() < loaded(&ids, 0.01, true).bytes() + 8192);
}

#[test]
fn no_items_cost_much_more_than_in_a_bloom_filter_or_break_its_rate() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |count| spell(std::iter::repeat_with(|| rng.u64(..)).take(count as usize));
    let every = |step: u64, count| spell((0..count).map(|id| id * step));
    let text = |count| spell((0..count).map(|id| format!("u{id}")));
    let strangers = random(200_000);
    for (name, items) in [
        ("random", random(COUNT)),
        ("snowflake", spell((0..COUNT).map(|id| ((1_700_000_000_000 + id / 3) << 22) + id % 3))),
        ("one a page", every(1 << 15, COUNT)),
        ("a shard's", every(64, COUNT)),
        ("just too sparse", every(13, COUNT)),
        ("text", text(COUNT)),
        ("sparse, then random", [every(12, COUNT / 2), random(COUNT / 2)].concat()),
        ("random, then sparse", [random(COUNT / 2), every(9, COUNT / 2)].concat()),
        ("text, then sparse", [text(200), every(12, COUNT)].concat()),
    ] {
        for rate in [0.01, 0.001] {
            let (exact, bloom) = (loaded(&items, rate, true), loaded(&items, rate, false));
            let ratio = exact.bytes() as f64 / bloom.bytes() as f64;
            assert!(ratio <= 1.25, "{name} at {rate}: {ratio} times the memory");
            assert!(exact.live.estimated_rate() <= rate, "{name} at {rate}");
            assert!(found(&exact, &strangers) as f64 <= 1.2 * rate * 200_000.0, "{name} at {rate}");
        }
    }
}

#[test]
fn a_dump_loses_no_member_to_pages_that_come_meanwhile() {
    let mut filter = reserve(Params { capacity: 1 << 30, ..Params::DEFAULT }, true);
    let members = spell((1000..1700_u64).map(|page| page << 15));
    add(&mut filter, &members, &Unlimited);
    let (mut saved, mut cursor, mut earlier) = (vec![], 0, (0..).map(|page: u64| page << 15));
    while let Some((next, chunk)) = dump(&filter).scan(cursor).unwrap() {
        saved.push(chunk);
        cursor = next;
        add(&mut filter, &spell(earlier.by_ref().take(100)), &Unlimited);
    }
    assert_eq!(found(&restore(&saved).0.finish(), &members), members.len());
}

#[test]
fn a_set_of_scattered_ids_becomes_a_bloom_filter_and_a_dump_notices() {
    let mut filter = reserve(Params { capacity: 100_000_000, ..Params::DEFAULT }, true);
    let ids = spell((1..=20_000_u64).map(|id| id << 40));
    add(&mut filter, &ids[..15_000], &Unlimited);
    let (cursor, _) = dump(&filter).scan(0).unwrap().unwrap();
    let bitmap_bytes = filter.live.granted_bytes() - filter.live.line_bytes();
    assert!((1..5 << 20).contains(&bitmap_bytes), "{bitmap_bytes}");

    assert_eq!(add(&mut filter, &ids[15_000..], &Unlimited).live.steps, [Step::DropBitmap]);
    assert_eq!((found(&filter, &ids), filter.live.items()), (20_000, 20_000));
    assert!(!filter.live.is_exact() && dump(&filter).scan(cursor).is_err());
}

#[test]
fn a_dense_part_stays_exact_beside_many_scattered_ids() {
    let ids = spell((0..3000_u64).map(|id| id * 2).chain((1..100_000).map(|id| id << 40)));
    let filter = loaded(&ids, 0.25, true);
    assert_eq!(found(&filter, &spell((0..3000).map(|id| id * 2 + 1))), 0);
}

#[test]
fn the_choice_of_a_kind_agrees_with_their_sizes() {
    for (step, shards) in [(1, 1), (9, 1), (20, 1), (1, 8), (1, 64), (1000, 1)] {
        let all = spell((0..COUNT).map(|id| id * step));
        let ids: Vec<_> =
            all.into_iter().filter(|id| Shard::of(id.as_bytes(), shards) == 0).collect();
        let is_smaller = loaded(&ids, 0.001, true).bytes() < loaded(&ids, 0.001, false).bytes();
        assert_eq!(
            exact_is_smaller(COUNT, 0..=COUNT * step, shards, 0.001),
            is_smaller,
            "{step} {shards}"
        );
    }
}
