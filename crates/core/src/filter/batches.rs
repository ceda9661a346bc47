//! The numbers of the batches that a build has counted, so that a load is safe to repeat.

use std::ops::Range;

/// A loader that numbers its batches in turn makes one run.
const MAX_RUNS: usize = 1024;

/// Runs of numbers, ascending and apart.
#[derive(Clone, Default)]
pub struct Batches(Vec<Range<u64>>);

impl Batches {
    /// Says whether the number, which is below `u64::MAX`, is new.
    ///
    /// With too many runs, the lowest gap is taken as seen. A batch that arrives there later goes
    /// uncounted, which can make a commit refuse, but never makes one pass.
    pub fn insert(&mut self, number: u64) -> bool {
        let runs = &mut self.0;
        let place = runs.partition_point(|run| run.end <= number);
        if runs.get(place).is_some_and(|run| run.contains(&number)) {
            return false;
        }
        runs.insert(place, number..number + 1);
        if runs.len() > MAX_RUNS {
            runs[0].end = runs[1].start;
        }
        runs.dedup_by(|next, run| {
            let touches = run.end == next.start;
            run.end = if touches { next.end } else { run.end };
            touches
        });
        true
    }

    pub fn bytes(&self) -> u64 {
        (self.0.capacity() * size_of::<Range<u64>>()) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn a_number_is_new_once_in_any_order() {
        let (mut rng, mut batches, mut seen) =
            (fastrand::Rng::with_seed(1), Batches::default(), HashSet::new());
        for number in std::iter::repeat_with(|| rng.u64(..1000)).take(20_000) {
            assert_eq!(batches.insert(number), seen.insert(number));
        }
        assert_eq!(batches.0.len(), 1);
    }

    #[test]
    fn scattered_numbers_take_bounded_memory_and_none_is_forgotten() {
        let mut batches = Batches::default();
        assert!((0..5000).all(|number| batches.insert(number * 7)));
        assert_eq!(batches.0.len(), MAX_RUNS);
        assert!((0..5000).all(|number| !batches.insert(number * 7)));
    }
}
