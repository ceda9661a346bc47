//! Which items are ids.

const ZEROS: u64 = 0x3030_3030_3030_3030;

/// The number that an item spells in canonical decimal: no sign, no leading zero, below 2^64.
///
/// It takes eight digits at a time, since a loop over them would be most of a lookup.
#[inline(always)]
pub fn id(item: &[u8]) -> Option<u64> {
    let word = |at: usize| item[at..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes));
    let half = |at: usize| item[at..].first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes));
    let len = item.len();
    match *item {
        [b'0'] => return Some(0),
        [b'1'..=b'9', ..] => {}
        _ => return None,
    }
    match len {
        8..=16 => Some(digits(word(0), len - 8)? * 100_000_000 + digits(word(len - 8), 8)?),
        4..=7 => digits(u64::from(half(0)) | u64::from(half(len - 4)) << (8 * (len - 4)), len),
        17..=20 => {
            let low = digits(word(len - 16), 8)? * 100_000_000 + digits(word(len - 8), 8)?;
            digits(word(0), len - 16)?.checked_mul(10_000_000_000_000_000)?.checked_add(low)
        }
        1..=3 => digits(item.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), len),
        _ => None,
    }
}

/// The value of the low `count` bytes of a word, if they are digits.
#[inline(always)]
fn digits(word: u64, count: usize) -> Option<u64> {
    let ones = (word ^ ZEROS).unbounded_shl(8 * (8 - count as u32));
    let above_nine = (ones | ones.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080;
    let pairs = ones.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (above_nine == 0).then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_agrees_with_std(item: &[u8]) {
        let number = str::from_utf8(item).ok().and_then(|text| text.parse::<u64>().ok());
        let canonical = number.filter(|number| number.to_string().as_bytes() == item);
        assert_eq!(id(item), canonical, "{}", item.escape_ascii());
    }

    #[test]
    fn only_the_canonical_spelling_is_an_id() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [u64::MAX.into(), u128::from(u64::MAX) + 1, 10_u128.pow(20) - 1];
        let powers = (0..22).flat_map(|power| [10_u128.pow(power) - 1, 10_u128.pow(power)]);
        let drawn = (0..200).map(|shift| u128::from(rng.u64(..) >> (shift % 64)));
        assert_agrees_with_std(b"");
        for item in powers.chain(edges).chain(drawn).map(|number| number.to_string().into_bytes()) {
            for (place, byte) in (0..item.len()).flat_map(|at| (0..=255).map(move |to| (at, to))) {
                let mut changed = item.clone();
                changed[place] = byte;
                assert_agrees_with_std(&changed);
            }
        }
    }
}
