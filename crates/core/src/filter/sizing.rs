//! The maths: how many lines, probes and bits keep an error rate.

use super::hash::{LINE_BITS, MAX_BITS_PER_LINE, MAX_PROBES};
use super::lines::{LINE_BYTES, round_up};
use super::room::Refusal;
use std::f64::consts::LN_2;

/// The most that the format lets one generation take.
pub const MAX_BYTES: u64 = 1 << 36;
pub const MAX_CAPACITY: u64 = i64::MAX as u64;
pub const MAX_EXPANSION: u16 = 32768;
pub const MAX_LAYERS: usize = 256;
/// Below this, no test could tell whether the rate holds.
pub const MIN_RATE: f64 = 1e-15;
const MAX_RATE: f64 = 0.25;

/// What a user asks of a filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Params {
    pub rate: f64,
    pub capacity: u64,
    /// Each layer holds this many times the one before. Zero is a filter that does not scale.
    pub expansion: u16,
}

impl Params {
    pub const DEFAULT: Self = Self { rate: 0.01, capacity: 100, expansion: 2 };

    pub(super) fn effective_rate(&self) -> f64 {
        self.rate.min(MAX_RATE)
    }
}

pub(super) fn is_effective_rate(rate: f64) -> bool {
    (MIN_RATE..=MAX_RATE).contains(&rate)
}

/// The geometry of one layer. It is stored and replicated, so a change to the sizing, or another
/// machine's floating point, never moves a bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub capacity: u64,
    pub lines: u32,
    /// Lines visited per item.
    pub probes: u8,
    /// Bits set per visit.
    pub bits: u8,
}

impl Shape {
    /// The most that each field can be. The least is 1.
    pub const LARGEST: Self = Self {
        capacity: MAX_CAPACITY,
        lines: (MAX_BYTES / LINE_BYTES) as u32,
        probes: MAX_PROBES,
        bits: MAX_BITS_PER_LINE,
    };

    /// The layer that holds `capacity` items at `rate` with the fewest probes, among those that
    /// are nearly as small as a classic Bloom filter.
    pub(super) fn plan(capacity: u64, rate: f64) -> Result<Self, Refusal> {
        let classic_hashes = -rate.log2();
        let classic_bits = classic_hashes / LN_2;
        let acceptable_bits = classic_bits + (classic_bits * 0.025).max(0.5);
        let fewest = (classic_hashes / f64::from(MAX_BITS_PER_LINE + 1)).ceil() as u8;
        let candidates = (fewest.max(1)..=MAX_PROBES).flat_map(|probes| {
            let ideal = classic_hashes / f64::from(probes);
            [ideal.round(), ideal.floor()]
                .map(|bits| (probes, (bits as u8).clamp(1, MAX_BITS_PER_LINE)))
        });
        let (probes, bits, bits_per_item) = candidates
            .map(|(probes, bits)| (probes, bits, bits_per_item(rate, probes, bits, classic_bits)))
            .find(|&(probes, _, cost)| cost <= acceptable_bits || probes == MAX_PROBES)
            .expect("the last candidate is always taken");

        // One filter's rate scatters around the formula's, the more so the smaller it is. Room
        // for this many more items covers over four standard deviations.
        let items = capacity as f64 + 3.0 * (capacity as f64).sqrt();
        let lines = (items * bits_per_item / LINE_BITS as f64).ceil();
        if lines > Self::LARGEST.lines.into() {
            return Err(Refusal::TooLarge);
        }
        Ok(Self { capacity, lines: round_up(lines as u32), probes, bits })
    }

    pub fn is_valid(&self) -> bool {
        (1..=Self::LARGEST.capacity).contains(&self.capacity)
            && (1..=Self::LARGEST.lines).contains(&self.lines)
            && (1..=Self::LARGEST.probes).contains(&self.probes)
            && (1..=Self::LARGEST.bits).contains(&self.bits)
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.lines) * LINE_BYTES
    }

    /// The expected false-positive rate with `items` in the layer.
    pub(super) fn rate_with(&self, items: u64) -> f64 {
        let visits = items as f64 * f64::from(self.probes) / f64::from(self.lines);
        pass_rate(visits, self.bits).powi(self.probes.into())
    }
}

/// The share of the error rate that layer number `index` may spend; the shares add up to one.
///
/// Most filters never grow, so the first layer gets most. The next three are even, because a
/// filter that has grown tenfold has most of its items there. The rest falls off slowly enough
/// that the last layer is still affordable.
pub(super) fn share_of_rate(index: usize, scales: bool) -> f64 {
    match index {
        0 if !scales => 0.95,
        0 => 0.8,
        1..=3 => 0.05,
        _ => 0.2 / (index * (index + 1)) as f64,
    }
}

/// What a classic Bloom filter takes, which is quick to tell and a little less than a layer does.
pub(super) fn classic_bytes(capacity: u64, rate: f64) -> u64 {
    (capacity as f64 * -rate.log2() / LN_2 / 8.0).min(MAX_BYTES as f64) as u64
}

/// The fewest bits per item that keep `rate`, by bisection upward from the classic figure.
fn bits_per_item(rate: f64, probes: u8, bits: u8, classic_bits: f64) -> f64 {
    let allowed = rate.powf(1.0 / f64::from(probes));
    let (mut low, mut high) = (classic_bits, classic_bits * 2.0);
    for _ in 0..14 {
        let middle = (low + high) / 2.0;
        let visits = f64::from(probes) * LINE_BITS as f64 / middle;
        *(if pass_rate(visits, bits) <= allowed { &mut high } else { &mut low }) = middle;
    }
    high
}

/// The chance that a probe of `bits` positions finds them all set, in a line that has had a
/// Poisson number of visits with mean `visits`.
///
/// By inclusion and exclusion this is the sum over `j` of (-1)^j, times the expected number of
/// ways to choose `j` of the probe's distinct positions, times the chance that `j` given bits are
/// all clear. It is exact, where the usual `fill^bits` forgets that lines fill unevenly.
fn pass_rate(visits: f64, bits: u8) -> f64 {
    let line = LINE_BITS as f64;
    let mut choices = [0.0; MAX_BITS_PER_LINE as usize + 1];
    choices[0] = 1.0;
    for _ in 0..bits {
        for j in (1..choices.len()).rev() {
            let others = (j - 1) as f64;
            choices[j] += choices[j - 1] * (1.0 - others / line) - choices[j] * j as f64 / line;
        }
    }
    let terms = choices.iter().take(usize::from(bits) + 1).zip(0..).map(|(ways, j)| {
        let touched = 1.0 - (1.0 - f64::from(j) / line).powi(bits.into());
        (-1.0_f64).powi(j) * ways * (-visits * touched).exp()
    });
    terms.sum::<f64>().clamp(0.0, 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_formula_agrees_with_drawn_lines() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (lines, visits, bits) = (20_000, 68, 5);
        let mut drawn = vec![[false; LINE_BITS]; lines];
        for _ in 0..lines * visits {
            let line = &mut drawn[rng.usize(..lines)];
            (0..bits).for_each(|_| line[rng.usize(..LINE_BITS)] = true);
        }
        let fill =
            |line: &[bool; LINE_BITS]| line.iter().filter(|&&bit| bit).count() as f64 / 512.0;
        let measured = drawn.iter().map(|line| fill(line).powi(5)).sum::<f64>() / lines as f64;
        let ratio = measured / pass_rate(visits as f64, bits);
        assert!((0.997..1.003).contains(&ratio), "{ratio}");
    }

    #[test]
    fn the_shares_of_all_layers_stay_within_the_rate() {
        assert!((0..MAX_LAYERS).map(|index| share_of_rate(index, true)).sum::<f64>() <= 1.0);
    }

    #[test]
    fn every_rate_gets_a_shape_that_keeps_it() {
        let mut rate = MAX_RATE;
        while rate > MIN_RATE * share_of_rate(MAX_LAYERS - 1, true) {
            for capacity in [1, 1000, 10_000_000] {
                let shape = Shape::plan(capacity, rate).unwrap();
                assert!(shape.is_valid() && shape.rate_with(capacity) <= rate, "{rate} {shape:?}");
                assert!(shape.probes <= 24, "{rate} {shape:?}");
            }
            rate *= 0.9;
        }
    }

    #[test]
    fn common_rates_touch_few_lines() {
        let geometry = |rate: f64| {
            let shape = Shape::plan(100_000_000, rate * share_of_rate(0, true)).unwrap();
            (shape.probes, shape.bits)
        };
        assert_eq!([0.01, 0.001, 0.0001].map(geometry), [(1, 7), (2, 5), (3, 5)]);
    }
}
