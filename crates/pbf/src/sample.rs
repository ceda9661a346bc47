//! A fair sample of a rebuild's ids, to hold against the live filter. If the new ids are spelled
//! another way than the application's, the new filter would block every row.

use crate::error::{Error, Result};
use crate::target::{State, Target};
use crate::terminal;
use cacheguard::Keys;
use cacheguard::link::{Link, Request, parse};
use cacheguard_core::protocol::fields;

const SIZE: usize = 1000;

/// Longer ids are left out, which bounds the memory.
const MAX_BYTES: usize = 4096;

/// A filter that is not enforcing may lack nearly all ids. It is a witness only if it should
/// know this many of the sample.
const FEWEST_EXPECTED: f64 = 50.0;

/// A reservoir that draws how many ids to skip (Li's algorithm L), so that most cost nothing.
pub struct Sample {
    ids: Vec<Vec<u8>>,
    skip: u64,
    weight: f64,
    random: fastrand::Rng,
}

impl Sample {
    pub fn new() -> Self {
        Self { ids: Vec::new(), skip: 0, weight: 1.0, random: fastrand::Rng::with_seed(1) }
    }

    #[inline]
    pub fn offer(&mut self, id: &[u8]) {
        match self.skip.checked_sub(1) {
            Some(skip) => self.skip = skip,
            None => self.take(id),
        }
    }

    /// Offers `count` ids, each followed by a line feed.
    pub fn offer_lines(&mut self, lines: &[u8], count: u64) {
        match self.skip.checked_sub(count) {
            Some(skip) => self.skip = skip,
            None => cacheguard_core::protocol::lines(lines).for_each(|id| self.offer(id)),
        }
    }

    #[cold]
    fn take(&mut self, id: &[u8]) {
        if id.len() > MAX_BYTES {
            return;
        }
        if self.ids.len() < SIZE {
            self.ids.push(id.into());
        } else {
            id.clone_into(&mut self.ids[self.random.usize(..SIZE)]);
        }
        if self.ids.len() == SIZE {
            self.weight *= self.random.f64().powf(1.0 / SIZE as f64);
            self.skip = (self.random.f64().ln() / (-self.weight).ln_1p()) as u64;
        }
    }

    /// Why the `total` ids that were offered may not be those that the application asks for.
    pub fn doubt(&self, link: &mut Link, target: &Target, total: u64) -> Result<Option<String>> {
        let size = self.ids.len() as f64;
        // Of the sample, if the new ids include all that the filter holds.
        let expected = size * (target.items() as f64 / total as f64).min(1.0);
        let all = || target.filters.iter().map(|filter| &filter.stats);
        let is_complete = all().all(|stats| stats.state() == State::Enforcing);
        if expected == 0.0 || (!is_complete && expected < FEWEST_EXPECTED) {
            return Ok(None);
        }
        let unknown = self.unknown(link, target)?;
        let known = size - unknown.len() as f64;
        let rates = all().filter_map(|stats| stats.double(fields::ESTIMATED_FPR));
        let by_chance = size * rates.fold(0.0, f64::max);
        // A table that has outgrown its filter still has most of the filter's ids.
        let has_the_old = known - by_chance - 3.0 * by_chance.sqrt() > 0.49 * expected;
        if 2.0 * known >= size || has_the_old {
            return Ok(None);
        }
        Ok(Some(format!(
            "{:.0}% of the new ids, such as {}, are unknown to the live filter. They may be from \
             another table, or not spelled as the application spells them",
            100.0 * unknown.len() as f64 / size,
            terminal::excerpt(unknown[0]),
        )))
    }

    fn unknown(&self, link: &mut Link, target: &Target) -> Result<Vec<&[u8]>> {
        let keys = Keys::new("", target.filters.len() as u16);
        let filter = |id: &[u8]| &target.filters[keys.shard_of(id)];
        let request =
            |id: &Vec<u8>| Request::new(&filter(id).key, filter(id).command("PBF.EXISTS").arg(id));
        let replies = link.call_all(&self.ids.iter().map(request).collect::<Vec<_>>());
        let mut unknown = Vec::new();
        for (id, reply) in self.ids.iter().zip(replies) {
            if !reply
                .and_then(parse::<bool>)
                .map_err(|error| Error::about(&filter(id).key, error))?
            {
                unknown.push(&id[..]);
            }
        }
        Ok(unknown)
    }
}
