//! Growth where memory is short, and the first writes to a large layer.

use super::helpers::*;
use crate::filter::*;

const PARAMS: Params = Params { rate: 0.001, capacity: 50_000, expansion: 2 };

/// With a few vacancies, since items that were false positives took none.
fn nearly_full(params: Params) -> Filter {
    let mut filter = reserve(params, false);
    add(&mut filter, &spell(0..params.capacity), &Unlimited);
    filter
}

#[test]
fn a_smaller_layer_comes_where_the_planned_one_does_not_fit_and_keeps_the_rate() {
    for expansion in [1, 2, 32768] {
        let mut filter = nearly_full(Params { expansion, ..PARAMS });
        let room = UpTo(filter.live.granted_bytes() * 2);
        assert_eq!(add(&mut filter, &spell(50_000..70_000), &room).refusal(), None);
        assert!(!filter.live.is_overfull() && filter.live.estimated_rate() < PARAMS.rate);
        assert!((2..8).contains(&filter.live.layers()), "{}", filter.live.layers());
    }
}

#[test]
fn with_no_room_only_an_enforced_filter_that_scales_overfills() {
    let more = spell(50_000..51_000);
    for (expansion, enforced, refusal) in
        [(2, true, None), (2, false, Some(Refusal::NoMemory)), (0, true, Some(Refusal::Full))]
    {
        let mut filter = nearly_full(Params { expansion, ..PARAMS });
        if enforced {
            filter.enforce_by_force(Origin::Client);
        }
        assert_eq!(add(&mut filter, &more, &UpTo(0)).refusal(), refusal);
        assert_eq!(filter.live.is_overfull(), refusal.is_none());
        assert_eq!(found(&filter, &more) == more.len(), refusal.is_none());
        assert_eq!(filter.trust().doubt(false).is_none(), refusal.is_none());
    }
}

/// A restored layer does not defer, so it shows what the bits should be.
#[test]
fn a_layer_that_defers_its_writes_has_the_same_bits_and_answers() {
    for rate in [0.01, 1e-4] {
        let mut deferring = reserve(Params { rate, capacity: 200, expansion: 20_000 }, false);
        add(&mut deferring, &spell(0..300), &Unlimited);
        let mut direct = restore(&chunks(&deferring)).0.finish();
        let mut phases = vec![];
        for first in (0..56_000).step_by(8000) {
            phases.push(deferring.live.layers[1].defers());
            let (items, lookups) = (spell(first..first + 9000), spell(0..70_000));
            let [one, other] = [&mut deferring, &mut direct].map(|filter| {
                let mut added = vec![];
                filter.add(bytes(&items), WhenFull::Refuse, &Unlimited, |it| added.push(it));
                let singly = bytes(&lookups).step_by(7).map(|item| filter.live.may_contain(item));
                (added, singly.collect::<Vec<_>>(), answers(filter, &lookups), chunks(filter))
            });
            assert!(one == other, "at {rate}, from {first}");
        }
        assert_eq!((phases[1], phases[6]), (true, false));
    }
}
