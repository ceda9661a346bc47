//! From an item to its lines and bits.
//!
//! All of this is part of the stored format: a change makes stored filters lose their items. The
//! test vectors below pin it.

use super::lines::Line;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// A line has 2^9 bits, and one word has room for seven such positions.
const POSITION_BITS: u32 = 9;
pub const LINE_BITS: usize = 1 << POSITION_BITS;
pub const MAX_BITS_PER_LINE: u8 = (u64::BITS / POSITION_BITS) as u8;
pub const MAX_PROBES: u8 = 64;

/// An item's seeded XXH3-128.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hash(pub u128);

impl Hash {
    #[inline]
    pub fn of(item: &[u8], seed: u64) -> Self {
        Self(xxh3_128_with_seed(item, seed))
    }

    /// Which of `lines` the item's probe number `probe` visits in layer number `layer`.
    #[inline]
    pub fn line(self, layer: u8, probe: u8, lines: u32) -> u32 {
        let word = draw(self.0 as u64, layer, probe);
        ((u128::from(word) * u128::from(lines)) >> 64) as u32
    }

    /// The `count` bits that the probe has in its line.
    #[inline]
    pub fn bits(self, layer: u8, probe: u8, count: u8) -> Bits {
        Bits { word: draw((self.0 >> 64) as u64, layer, probe), count }
    }
}

/// Fills `hashes` from the next items, and says how many there were.
#[inline(always)]
pub fn hash_next<'a, const N: usize>(
    items: &mut impl Iterator<Item = &'a [u8]>,
    seed: u64,
    hashes: &mut [Hash; N],
) -> usize {
    let mut count = 0;
    while count < N
        && let Some(item) = items.next()
    {
        hashes[count] = Hash::of(item, seed);
        count += 1;
    }
    count
}

/// Some bits of a line, whose positions are packed into a word from its low end.
#[derive(Clone, Copy)]
pub struct Bits {
    pub word: u64,
    pub count: u8,
}

impl Bits {
    #[inline(always)]
    pub fn set(self, line: &Line) {
        self.positions().for_each(|at| line[at / 64].update(|word| word | 1 << (at % 64)));
    }

    #[inline]
    pub fn positions(self) -> impl Iterator<Item = usize> {
        (0..MAX_BITS_PER_LINE.into())
            .take_while(move |&n| n < self.count.into())
            .map(move |n: u32| (self.word >> (n * POSITION_BITS)) as usize % LINE_BITS)
    }
}

/// One output of the wyrand generator that starts at `state`. Double hashing would be cheaper, but
/// its probes are not independent, which puts a floor under the error rate of small filters.
#[inline]
fn draw(state: u64, layer: u8, probe: u8) -> u64 {
    let step = u64::from(layer) << 8 | u64::from(probe);
    let state = state.wrapping_add(step.wrapping_mul(0x2d35_8dcc_aa6c_78a5));
    let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
    (product >> 64) as u64 ^ product as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_match_the_vectors_of_format_1() {
        let probe = |item: &[u8], seed, layer, probe| {
            let hash = Hash::of(item, seed);
            (
                hash.line(layer, probe, 1_000_003),
                hash.bits(layer, probe, 7).positions().collect::<Vec<_>>(),
            )
        };
        assert_eq!(probe(b"", 0, 0, 0), (900_070, vec![438, 478, 206, 144, 240, 142, 259]));
        assert_eq!(probe(b"42", 1, 0, 1), (733_790, vec![139, 483, 316, 167, 443, 201, 394]));
        assert_eq!(
            probe(b"user:12345678", u64::MAX, 3, 2),
            (970_867, vec![157, 291, 386, 303, 80, 509, 254])
        );
        assert_eq!(
            probe(&[b'x'; 300], 7, 255, 63),
            (660_122, vec![510, 110, 288, 237, 433, 55, 101])
        );
    }
}
