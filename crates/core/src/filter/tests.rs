//! The filter against a plain set.

use super::stored::{Chunk, Dump, Progress, Restore};
use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::HashSet;

#[derive(Clone, Debug)]
enum Step {
    Add(Vec<u16>),
    Delete(Vec<u16>),
    SaveAndLoad,
    Begin,
    Commit,
}

fn step() -> impl Strategy<Value = Step> {
    let ids = || prop::collection::vec(0..600_u16, 1..80);
    prop_oneof![
        4 => ids().prop_map(Step::Add),
        2 => ids().prop_map(Step::Delete),
        2 => Just(Step::SaveAndLoad),
        1 => Just(Step::Begin),
        1 => Just(Step::Commit),
    ]
}

fn generation(params: Params, seed: u64) -> Generation {
    Generation::new(Plan::new(params, seed).unwrap(), &Unlimited).unwrap()
}

fn chunks(filter: &Filter) -> Vec<Vec<u8>> {
    Dump::new(filter, Default::default())
        .without_local_state()
        .chunks()
        .map(|(_, chunk)| chunk)
        .collect()
}

fn restore(chunks: &[Vec<u8>]) -> (Restore, Progress) {
    let mut restore = Restore::start(Chunk::parse(&chunks[0]).unwrap(), &Unlimited).unwrap();
    let progress =
        chunks[1..].iter().map(|chunk| restore.push(Chunk::parse(chunk).unwrap()).unwrap());
    let progress = progress.fold(Progress::More, |_, progress| progress);
    (restore, progress)
}

fn answers(filter: &Filter, items: &[[u8; 2]]) -> Vec<bool> {
    let mut answers = vec![];
    filter.live.may_contain_each(items.iter().map(|item| &item[..]), |yes| answers.push(yes));
    answers
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn it_agrees_with_a_plain_set(
        capacity in 5..200_u64,
        expansion in 1..4_u16,
        rate in prop::sample::select(vec![0.25, 0.01, 1e-12]),
        seed: u64,
        steps in prop::collection::vec(step(), 1..30),
    ) {
        let params = Params { rate, capacity, expansion };
        let mut filter = Filter::new(generation(params, seed), None, Creation::Reserved);
        let mut set = HashSet::new();
        let encode = |ids: &[u16]| ids.iter().map(|id| id.to_le_bytes()).collect::<Vec<_>>();
        let all = encode(&(0..600).collect::<Vec<_>>());
        for (number, step) in (1..).zip(steps) {
            let before = answers(&filter, &all);
            match step {
                Step::Add(ids) => {
                    let items = encode(&ids);
                    let report = filter.add(items.iter().map(|item| &item[..]), WhenFull::Refuse, &Unlimited, |_| {});
                    prop_assert_eq!(report.refusal(), None);
                    set.extend(items);
                }
                Step::Delete(ids) => {
                    let items = encode(&ids);
                    filter.live.delete(items.iter().map(|item| &item[..]), u64::MAX);
                    set.retain(|item| !items.contains(item));
                    let expected = all.iter().zip(before).map(|(item, was)| was && !items.contains(item));
                    prop_assert_eq!(answers(&filter, &all), expected.collect::<Vec<_>>());
                }
                Step::SaveAndLoad => {
                    let saved = chunks(&filter);
                    filter = restore(&saved).0.finish();
                    prop_assert_eq!(answers(&filter, &all), before);
                    prop_assert_eq!(chunks(&filter), saved);
                }
                Step::Begin => {
                    filter.begin(generation(params, seed.wrapping_add(number)), Origin::Client);
                    let id = filter.build_id().unwrap();
                    filter.load_build(id, None, set.iter().map(|item| &item[..]), &Unlimited).unwrap();
                }
                Step::Commit => {
                    if let Some(id) = filter.build_id() {
                        prop_assert!(filter.commit(id, 0, true, Origin::Replay).is_ok());
                    }
                }
            }
            for (item, yes) in all.iter().zip(answers(&filter, &all)) {
                prop_assert_eq!(yes, filter.live.may_contain(item));
                prop_assert!(yes || !set.contains(item), "lost {item:?}");
            }
        }
    }
}

#[test]
fn a_half_restored_filter_saves_as_the_chunks_so_far() {
    let params = Params { rate: 0.001, capacity: 1_200_000, expansion: 2 };
    let mut filter = Filter::new(generation(params, 1), None, Creation::Reserved);
    let items: Vec<_> = (0..150_000_u32).map(u32::to_le_bytes).collect();
    filter.add(items.iter().map(|item| &item[..]), WhenFull::Refuse, &Unlimited, |_| {});
    filter.live.delete(items.iter().map(|item| &item[..]), 140_000);
    let saved = chunks(&filter);
    assert_eq!(saved.len(), 1 + 3 + 3, "a header, lines and deletions");
    for count in 1..=saved.len() {
        let (restore, progress) = restore(&saved[..count]);
        assert_eq!(progress == Progress::Complete, count == saved.len());
        assert!(restore.dump().chunks().map(|(_, chunk)| chunk).eq(saved[..count].iter().cloned()));
    }
    assert_eq!(restore(&saved).0.finish().live.items(), 10_000);
}

/// The rates give from one probe to more than a stream takes, and the sizes cross every kind of
/// edge: of a group, of a layer, of the room to grow, and of the lookups' cached size.
#[test]
fn a_batch_does_what_single_commands_do() {
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes = [(1, 1), (3, 2), (40, 0), (100, 2), (700, 2), (1_000_000, 2)];
    for (rate, (capacity, expansion), when_full) in [0.25, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-9]
        .into_iter()
        .flat_map(|rate| sizes.map(|size| (rate, size)))
        .flat_map(|(rate, size)| [WhenFull::Overfill, WhenFull::Refuse].map(|w| (rate, size, w)))
    {
        let params = Params { rate, capacity, expansion };
        let mut singly = Filter::new(generation(params, 1), None, Creation::Reserved);
        let mut batched = singly.clone();
        for len in [0, 2, 5, 8, 16, 17, 33, 64, 100, 500] {
            let mut draw = || (0..len).map(|_| rng.u16(..1000).to_le_bytes()).collect::<Vec<_>>();
            let (adds, deletions, lookups) = (draw(), draw(), draw());

            let (mut expected, mut got) = (vec![], vec![]);
            let refusal = adds.iter().find_map(|item| {
                let item = [&item[..]].into_iter();
                singly.add(item, when_full, &Unlimited, |added| expected.push(added)).refusal()
            });
            let items = adds.iter().map(|item| &item[..]);
            let report = batched.add(items, when_full, &Unlimited, |added| got.push(added));
            assert_eq!((&got, report.refusal()), (&expected, refusal), "{params:?}");
            assert_eq!(report.live.changed, got.iter().any(|&added| added != Added::Known));

            let delete = |item: &[u8; 2]| singly.live.delete([&item[..]].into_iter(), 90).recorded;
            let expected: usize = deletions.iter().map(delete).sum();
            let items = deletions.iter().map(|item| &item[..]);
            assert_eq!(batched.live.delete(items, 90).recorded, expected);

            let mut got = vec![];
            batched
                .live
                .may_contain_each(lookups.iter().map(|item| &item[..]), |yes| got.push(yes));
            assert!(lookups.iter().map(|item| singly.live.may_contain(item)).eq(got), "{params:?}");
        }
        assert!(chunks(&batched) == chunks(&singly), "{params:?}");
    }
}
