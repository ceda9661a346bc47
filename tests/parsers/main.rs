//! Seeded property tests of the module's parsers: valid inputs, damaged in a few places.

use cacheguard_core::filter::stored::{Chunk, Damage};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use std::cell::Cell;
use testkit::parsers::{arguments, chunks, lines, stored};

const CASES: u32 = 20_000;

/// Numbers and words at the edges of what the parsers take.
const EDGES: &[&[u8]] = &[
    b" ",
    b"\r\n",
    b"\n",
    b"\r",
    b"0",
    b"-",
    b"+",
    b"nan",
    b"inf",
    b"e-400",
    b"65536",
    b"9223372036854775808",
    b"18446744073709551616",
    "\u{100}".as_bytes(),
    &[0],
    &[0; 8],
    &[0xff; 4],
    &[0xff; 8],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f],
];

/// At a place, so many bytes give way to others.
type Edit = (Index, usize, Vec<u8>);

fn edit() -> impl Strategy<Value = Edit> {
    let bytes =
        prop_oneof![select(EDGES).prop_map(Vec::from), any::<[u8; 1]>().prop_map(Vec::from)];
    prop_oneof![
        3 => (any::<Index>(), bytes.clone()).prop_map(|(at, bytes)| (at, bytes.len(), bytes)),
        1 => (any::<Index>(), 0..4_usize, bytes),
        1 => (any::<Index>(), 1..200_usize, Just(Vec::new())),
    ]
}

fn holds_for_damaged(seeds: Vec<Vec<u8>>, check: fn(&[u8]) -> bool) {
    let inputs =
        (select(seeds), prop::collection::vec(edit(), 1..4)).prop_map(|(mut input, edits)| {
            for (at, len, bytes) in edits {
                let at = at.index(input.len() + 1);
                input.splice(at..input.len().min(at + len), bytes);
            }
            input
        });
    let config = Config { cases: CASES, failure_persistence: None, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    let accepted = Cell::new(0);
    let outcome = TestRunner::new_with_rng(config, rng).run(&inputs, |input| {
        accepted.set(accepted.get() + u32::from(check(&input)));
        Ok(())
    });
    outcome.unwrap();
    let accepted = accepted.get();
    assert!((CASES / 50..CASES).contains(&accepted), "{accepted} passed: one side went untested");
}

#[test]
fn damaged_arguments() {
    holds_for_damaged(arguments::seeds(), arguments::check);
}

#[test]
fn damaged_lines() {
    holds_for_damaged(lines::seeds(), lines::check);
}

#[test]
fn lines_of_every_length() {
    for seed in lines::seeds() {
        (0..=seed.len()).for_each(|len| _ = lines::check(&seed[..len]));
    }
}

#[test]
fn damaged_headers() {
    holds_for_damaged(stored::seeds(), stored::check);
}

#[test]
fn damaged_chunks() {
    holds_for_damaged(chunks::seeds(), chunks::check);
}

#[test]
fn whole_dumps_are_accepted() {
    assert!(stored::seeds().iter().all(|seed| stored::check(seed)));
    assert!(chunks::seeds().iter().all(|seed| chunks::check(seed)));
}

#[test]
fn every_command_has_a_seed_that_is_accepted() {
    let accepted: Vec<_> = arguments::seeds().into_iter().filter(|s| arguments::check(s)).collect();
    for (index, spec) in cacheguard_core::protocol::commands::TABLE.iter().enumerate() {
        assert!(accepted.iter().any(|seed| usize::from(seed[0]) == index), "{:?}", spec.name);
    }
}

#[test]
fn every_cut_and_every_flipped_bit_fails_the_checksum() {
    for sample in chunks::samples() {
        for (_, chunk) in sample.dump().chunks() {
            for bit in 0..chunk.len() * 8 {
                let mut flipped = chunk.clone();
                flipped[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(Chunk::parse(&flipped).err(), Some(Damage::Checksum));
                assert_eq!(Chunk::parse(&chunk[..bit / 8]).err(), Some(Damage::Checksum));
            }
        }
    }
}
