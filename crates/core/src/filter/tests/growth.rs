//! Growth where memory is short.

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
