//! Streams items through one layer, fetching all of an item's lines well before they are needed.
//!
//! Prefetches go out in short bursts. One that misses the TLB holds up the instructions behind it,
//! so misses overlap only within a burst; but a processor drops the prefetches of a burst that
//! outnumbers its miss buffers.

use crate::filter::hash::{Hash, hash_next};
use crate::filter::layer::Layer;
use crate::filter::lines::Line;
use std::ops::ControlFlow;

pub const GROUP: usize = 8;
/// How many groups are on their way at once.
const DEPTH: usize = 4;

#[derive(Clone, Copy)]
struct Group<'a, const PROBES: usize> {
    hashes: [Hash; GROUP],
    lines: [[&'a Line; PROBES]; GROUP],
    len: usize,
}

/// Gives `work` the items in order, a group at a time, each with its line for every probe.
///
/// `work` may stop at a place in its group. The result is then the items from that one on that
/// have been read.
#[inline(always)]
pub fn run<'a, 'b, const PROBES: usize>(
    layer: &'a Layer,
    items: &mut impl Iterator<Item = &'b [u8]>,
    seed: u64,
    mut work: impl FnMut(&[Hash], &[[&'a Line; PROBES]]) -> ControlFlow<usize>,
) -> ControlFlow<Vec<Hash>> {
    let probes = layer.first_probes::<PROBES>();
    let lines = [[&layer.run(0)[0]; PROBES]; GROUP];
    let mut ring = [Group { hashes: [Hash::default(); GROUP], lines, len: 0 }; DEPTH];
    let (mut turn, mut waiting, mut more) = (0, 0, true);
    while more || waiting > 0 {
        let Group { hashes, lines, len } = &mut ring[turn % DEPTH];
        let flow = match *len {
            0 => ControlFlow::Continue(()),
            // With the length known, the loops unroll.
            GROUP => work(hashes, lines),
            len => work(&hashes[..len], &lines[..len]),
        };
        if let ControlFlow::Break(place) = flow {
            let groups = ring.iter().cycle().skip(turn % DEPTH).take(DEPTH);
            let hashes = groups.flat_map(|group| &group.hashes[..group.len]);
            return ControlFlow::Break(hashes.skip(place).copied().collect());
        }
        waiting -= *len;
        *len = if more { hash_next(items, seed, hashes) } else { 0 };
        (waiting, more) = (waiting + *len, *len == GROUP);
        for place in 0..*len {
            for (line, probe) in lines[place].iter_mut().zip(probes) {
                *line = probe.fetch(hashes[place]);
            }
        }
        turn += 1;
    }
    ControlFlow::Continue(())
}
