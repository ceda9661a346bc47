//! The filter's core with no server around it, against the fastbloom crate.

use crate::allocator::CACHE_LINE_BYTES;
use crate::meter::{alternate, rounds};
use crate::report::{Report, Target, count};
use crate::rig::{RATE, Rig, draw, steps};
use crate::scaled;
use cacheguard_core::filter::{Creation, Filter, Generation, Params, Plan, Unlimited, WhenFull};
use fastbloom::BloomFilter;
use std::hint::black_box;
use std::ops::Range;
use std::time::Instant;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    Integer,
    Uuid,
    LongPrefix,
}

/// Ids spelled out, end to end.
pub struct Items {
    bytes: Vec<u8>,
    bounds: Vec<usize>,
}

impl Spelling {
    pub const ALL: [Self; 3] = [Self::Integer, Self::Uuid, Self::LongPrefix];

    pub fn spell(self, ids: impl IntoIterator<Item = u64>) -> Items {
        const PREFIX: &[u8] =
            b"tenants/0042/regions/eu-west/warehouses/main/catalogue/products/by-sku/";
        let (mut bytes, mut bounds) = (vec![], vec![0]);
        for id in ids {
            if self == Self::LongPrefix {
                bytes.extend_from_slice(PREFIX);
            }
            match self {
                Self::Uuid => bytes.extend_from_slice(&uuid(id)),
                _ => bytes.extend_from_slice(itoa::Buffer::new().format(id).as_bytes()),
            }
            bounds.push(bytes.len());
        }
        Items { bytes, bounds }
    }

    /// `ids` in pieces that stay in the CPU's cache.
    pub fn pieces(self, ids: Range<u64>) -> impl Iterator<Item = Items> {
        steps(ids, 1024).map(move |ids| self.spell(ids))
    }
}

fn uuid(id: u64) -> [u8; 36] {
    let mut bits = xxh3_128(&id.to_le_bytes());
    b"xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx".map(|fixed| {
        if fixed != b'x' {
            return fixed;
        }
        bits >>= 4;
        b"0123456789abcdef"[bits as usize % 16]
    })
}

impl Items {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.bounds.windows(2).map(|pair| &self.bytes[pair[0]..pair[1]])
    }

    /// For how many of these the filter answers yes.
    pub fn found_in(&self, filter: &Filter) -> usize {
        let mut found = 0;
        filter.live.may_contain_each(self.iter(), |yes| found += usize::from(yes));
        found
    }
}

pub fn new_filter(params: Params, seed: u64) -> Filter {
    let live = Plan::new(params, seed).and_then(|plan| Generation::new(plan, &Unlimited));
    Filter::new(live.expect("the filter can be made"), None, Creation::Reserved)
}

pub fn add(filter: &mut Filter, spelling: Spelling, ids: Range<u64>) {
    for items in spelling.pieces(ids) {
        let report = filter.add(items.iter(), WhenFull::Refuse, &Unlimited, |_| {});
        assert_eq!(report.refusal(), None);
    }
}

pub fn against_fastbloom(_: &mut Rig, report: &mut Report) {
    const CHECKS: usize = 500_000;
    let ids = scaled(100_000_000, 5_000_000);
    let mut ours = new_filter(Params { rate: RATE, capacity: ids, ..Params::DEFAULT }, 1);
    add(&mut ours, Spelling::Integer, 0..ids);
    assert!(ours.live.blocks().all(|lines| lines.as_ptr().addr().is_multiple_of(CACHE_LINE_BYTES)));
    // fastbloom at its best: XXH3 in place of its default SipHash, and hashing ahead of probing.
    let mut theirs = BloomFilter::with_false_pos(RATE).expected_items(ids as usize);
    for items in Spelling::Integer.pieces(0..ids) {
        items.iter().for_each(|item| _ = theirs.insert_hash(xxh3_64(item)));
    }
    let found_in_theirs = |items: &Items| {
        let hashes: Vec<u64> = items.iter().map(xxh3_64).collect();
        hashes.into_iter().filter(|&hash| theirs.contains_hash(hash)).count()
    };
    let checkers: [&dyn Fn(&Items) -> usize; 2] =
        [&|items| items.found_in(&ours), &found_in_theirs];

    report.table("ns a check, batches of 100 | cacheguard | fastbloom | Speed-up | Target");
    let mut slowest: f64 = 0.0;
    for (kind, range, expected) in
        [("present", 0..ids, CHECKS..=CHECKS), ("absent", ids..2 * ids, 1..=CHECKS / 500)]
    {
        let results = alternate(0..rounds(), &checkers, |round, check| {
            let ids = draw(range.clone(), CHECKS, round);
            let batches: Vec<Items> =
                ids.chunks(100).map(|ids| Spelling::Integer.spell(ids.to_vec())).collect();
            let start = Instant::now();
            let found: usize = batches.iter().map(check).sum();
            let elapsed = start.elapsed();
            assert!(expected.contains(&found), "{found} {kind} ids were found");
            [elapsed.as_nanos() as f64 / CHECKS as f64]
        });
        let ([ours], [theirs]) = (&results[0], &results[1]);
        let name = format!("One check, {} ids, {kind}", count(ids));
        let speed_up = report.speed_up(&name, theirs.over(ours), Some(2.0));
        report.row(&format!("{name} | {ours} | {theirs} | {speed_up}"));
        slowest = slowest.max(ours.median());
    }
    let hashing = alternate(0..rounds(), &[()], |round, ()| {
        let items = Spelling::Integer.spell(draw(0..ids, 1000, round));
        let start = Instant::now();
        for seed in 0..CHECKS as u64 / 1000 {
            items.iter().for_each(|item| _ = black_box(xxh3_128_with_seed(item, seed)));
        }
        [start.elapsed().as_nanos() as f64 / CHECKS as f64]
    });
    let verdict = report.judge("One check in process", slowest, " ns", Target::Under(100.0));
    report.row(&format!("The slower of the two | | | {verdict}"));
    report.row(&format!("The hash alone | {} | | |", hashing[0][0]));
}
