//! Both kinds of filter against a plain set, against single commands, and against a replica.

use super::helpers::*;
use crate::filter::stored::Progress;
use crate::filter::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::HashSet;

/// Ids that lie close, ids on a few pages, scattered ids and other items.
fn item(number: u16) -> String {
    let number = u64::from(number);
    match number % 5 {
        0 | 1 => number.to_string(),
        2 => (u64::MAX - number * 400).to_string(),
        3 => (number << 30).to_string(),
        _ => format!("0{number}"),
    }
}

#[derive(Clone, Debug)]
enum Action {
    Add(Vec<String>),
    Delete(Vec<String>),
    SaveAndLoad,
    Begin { exact: bool },
    Commit,
}

fn action() -> impl Strategy<Value = Action> {
    let items = || prop::collection::vec((0..600_u16).prop_map(item), 1..80);
    prop_oneof![
        4 => items().prop_map(Action::Add),
        2 => items().prop_map(Action::Delete),
        2 => Just(Action::SaveAndLoad),
        1 => any::<bool>().prop_map(|exact| Action::Begin { exact }),
        1 => Just(Action::Commit),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn it_agrees_with_a_plain_set(
        capacity in 5..200_u64,
        expansion in 1..4_u16,
        rate in prop::sample::select(vec![0.25, 0.01, 1e-12]),
        exact: bool,
        seed: u64,
        actions in prop::collection::vec(action(), 1..30),
    ) {
        let params = Params { rate, capacity, expansion };
        let mut filter = Filter::new(generation(params, exact, seed), None, Creation::Reserved);
        let mut set = HashSet::new();
        let all: Vec<_> = (0..600).map(item).collect();
        for (number, action) in (1..).zip(actions) {
            let before = answers(&filter, &all);
            match action {
                Action::Add(items) => {
                    prop_assert_eq!(add(&mut filter, &items, &Unlimited).refusal(), None);
                    set.extend(items);
                }
                Action::Delete(items) => {
                    filter.live.delete(bytes(&items), u64::MAX);
                    set.retain(|item| !items.contains(item));
                    let expected = all.iter().zip(before).map(|(item, was)| was && !items.contains(item));
                    prop_assert_eq!(answers(&filter, &all), expected.collect::<Vec<_>>());
                }
                Action::SaveAndLoad => {
                    let (saved, items) = (chunks(&filter), filter.live.items());
                    filter = restore(&saved).0.finish();
                    prop_assert_eq!(answers(&filter, &all), before);
                    prop_assert_eq!((chunks(&filter), filter.live.items()), (saved, items));
                }
                Action::Begin { exact } => {
                    filter.begin(generation(params, exact, seed.wrapping_add(number)), Origin::Client);
                    let (id, members) = (filter.build_id().unwrap(), all.iter().filter(|&item| set.contains(item)));
                    filter.load_build(id, None, members.map(String::as_bytes), &Unlimited).unwrap();
                }
                Action::Commit => {
                    if let Some(id) = filter.build_id() {
                        prop_assert!(filter.commit(id, 0, true, Origin::Replay).is_ok());
                    }
                }
            }
            for (item, yes) in all.iter().zip(answers(&filter, &all)) {
                prop_assert_eq!(yes, filter.live.may_contain(item.as_bytes()));
                prop_assert!(yes || !set.contains(item), "lost {item:?}");
            }
        }
    }

    /// The primary's room comes and goes, so it grows, overfills, spills and refuses.
    #[test]
    fn a_replica_that_is_told_of_growth_has_the_same_bytes(
        capacity in prop::sample::select(vec![5, 300, 100_000]),
        exact: bool,
        enforced: bool,
        batches in prop::collection::vec((prop::collection::vec((0..3000_u16).prop_map(item), 1..200), 0..18_u32), 1..12),
    ) {
        let mut primary = reserve(Params { rate: 0.1, capacity, expansion: 2 }, exact);
        if enforced {
            primary.enforce_by_force(Origin::Client);
        }
        let mut replica = primary.clone();
        for (items, room_log) in batches {
            let report = add(&mut primary, &items, &UpTo(1 << room_log));
            prop_assert!(!enforced || report.refusal().is_none() && found(&primary, &items) == items.len());
            if report.changed() {
                report.live.steps.iter().for_each(|&step| replica.live.take_step(step, &Unlimited).unwrap());
                let replayed = add(&mut replica, &items, &UpTo(0));
                prop_assert_eq!(replayed.refusal().is_some(), report.refusal().is_some());
            }
            prop_assert!(chunks(&replica) == chunks(&primary));
        }
    }
}

#[test]
fn a_half_restored_filter_saves_as_the_chunks_so_far() {
    let params = Params { rate: 0.001, capacity: 1_200_000, expansion: 2 };
    let mut filter = reserve(params, false);
    let items = spell(0..150_000);
    add(&mut filter, &items, &Unlimited);
    filter.live.delete(bytes(&items), 140_000);
    filter.begin(generation(Params { capacity: 1 << 30, ..params }, true, 2), Origin::Client);
    let one_a_page = spell((0..600_u64).map(|page| page << 15));
    filter.load_build(filter.build_id().unwrap(), None, bytes(&one_a_page), &Unlimited).unwrap();
    let saved = chunks(&filter);
    assert_eq!(saved.len(), 1 + 3 + 3 + 3, "a header, lines, deletions and pages");
    for count in 1..=saved.len() {
        let (restore, progress) = restore(&saved[..count]);
        assert_eq!(progress == Progress::Complete, count == saved.len());
        assert!(restore.dump().chunks().map(|(_, chunk)| chunk).eq(saved[..count].iter().cloned()));
    }
    let restored = restore(&saved).0.finish();
    assert!(restored.generations().map(Generation::items).eq([10_000, 600]));
}

/// The rates give from one probe to more than a stream takes, and the sizes cross every kind of
/// edge: of a group, of a round, of a layer, of the room to grow, and of the lookups' cached size.
#[test]
fn a_batch_does_what_single_commands_do() {
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes = [(1, 1), (3, 2), (40, 0), (100, 2), (700, 2), (1_000_000, 2)];
    let kinds = [(WhenFull::Overfill, false), (WhenFull::Refuse, false), (WhenFull::Refuse, true)];
    for (rate, (capacity, expansion), (when_full, exact)) in
        [0.25, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-9]
            .into_iter()
            .flat_map(|rate| sizes.map(|size| (rate, size)))
            .flat_map(|(rate, size)| kinds.map(|kind| (rate, size, kind)))
    {
        let params = Params { rate, capacity, expansion };
        let mut singly = reserve(params, exact);
        // The pages that a batch may have are decided less often than those of single commands.
        let _ = singly.live.take_step(Step::Pages(2000), &Unlimited);
        let mut batched = singly.clone();
        for len in [0, 2, 5, 8, 16, 17, 33, 64, 100, 256, 1100] {
            let mut draw = || (0..len).map(|_| item(rng.u16(..1000))).collect::<Vec<_>>();
            let (adds, deletions, lookups) = (draw(), draw(), draw());

            let (mut expected, mut got) = (vec![], vec![]);
            let refusal = bytes(&adds).find_map(|item| {
                let item = [item].into_iter();
                singly.add(item, when_full, &Unlimited, |added| expected.push(added)).refusal()
            });
            let report = batched.add(bytes(&adds), when_full, &Unlimited, |added| got.push(added));
            assert_eq!((&got, report.refusal()), (&expected, refusal), "{params:?}");
            assert_eq!(report.live.changed, got.iter().any(|&added| added != Added::Known));

            let one_by_one =
                bytes(&deletions).map(|item| singly.live.delete([item].into_iter(), 90));
            let expected =
                one_by_one.take_while(|one| one.examined == 1).map(|one| one.recorded).sum();
            assert_eq!(batched.live.delete(bytes(&deletions), 90).recorded, expected);

            let expected = bytes(&lookups).map(|item| singly.live.may_contain(item));
            assert!(expected.eq(answers(&batched, &lookups)), "{params:?}");
        }
        assert!(chunks(&batched) == chunks(&singly), "{params:?}");
    }
}
