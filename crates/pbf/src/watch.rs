//! `pbf rebuild --watch`: rebuilds whenever a filter calls for it.
//!
//! A filter that is lost takes its size, error rate, shards and settings with it, so these are
//! remembered while it is well.

use crate::args::{self, Rebuild};
use crate::build::Size;
use crate::error::Result;
use crate::input::Ending;
use crate::link::Link;
use crate::loader::Loader;
use crate::outcome::Status;
use crate::rebuild::{self, Source};
use crate::stats::Totals;
use crate::target::{self, Filter, Settings, State, Target};
use crate::{interrupt, terminal};
use cacheguard_core::filter::Params;
use cacheguard_core::protocol::fields;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(250);

/// Runs until it is interrupted. Each filter goes with the source of its ids.
pub fn run(
    link: &mut Link,
    args: &Rebuild,
    filters: impl IntoIterator<Item = (args::Filter, impl Source)>,
) -> Result<Status> {
    let mut all: Vec<_> =
        filters.into_iter().map(|(name, source)| Watched::new(name, source)).collect();
    loop {
        for watched in &mut all {
            if interrupt::check().is_ok() {
                let trouble = watched.step(link, args).err().map(|error| error.to_string());
                // An outage gets one line, however long it lasts.
                if trouble != watched.trouble {
                    trouble.iter().for_each(terminal::warn);
                    watched.trouble = trouble;
                }
            }
        }
        if interrupt::sleep(PERIOD).is_err() {
            return Ok(Status::Done);
        }
    }
}

struct Watched<S> {
    name: args::Filter,
    source: Remembering<S>,
    /// As they were when no shard was lost.
    settings: Settings,
    was_lost: bool,
    /// A rebuild is due or has failed. Without this, warming means that someone turned it off.
    is_owed: bool,
    trouble: Option<String>,
    /// For a filter that blocks nothing.
    urgent: Backoff,
    /// For one that still enforces. Visitors can bring some of these causes about.
    routine: Backoff,
}

impl<S: Source> Watched<S> {
    fn new(name: args::Filter, source: S) -> Self {
        Self {
            name,
            source: Remembering { source, size: Size::default() },
            settings: Settings::new(),
            was_lost: false,
            is_owed: true,
            trouble: None,
            urgent: Backoff::new(Duration::from_secs(1), Duration::from_secs(60)),
            routine: Backoff::new(Duration::from_secs(60), Duration::from_secs(3600)),
        }
    }

    fn step(&mut self, link: &mut Link, args: &Rebuild) -> Result<()> {
        let mut target = Target::find(link, &self.name)?;
        self.name.shards = target.filters[0].shard.map(|(_, shards)| shards);
        // A follower rebuilds by itself.
        if target.filters.iter().any(is_followed) {
            return Ok(());
        }
        self.was_lost |=
            target.filters.iter().any(|filter| needs_rebuild(filter) && !filter.was_complete());
        if target.filters.iter().all(Filter::was_complete) {
            self.remember(link, &target)?;
        }
        let is_enforcing =
            target.filters.iter().all(|filter| filter.stats.state() == State::Enforcing);
        self.is_owed = (self.is_owed && !is_enforcing) || target.filters.iter().any(needs_rebuild);
        let backoff = if is_enforcing { &mut self.routine } else { &mut self.urgent };
        if !self.is_owed || !backoff.is_over(Instant::now()) {
            return Ok(());
        }

        let totals = Totals::of(&target);
        terminal::warn(format!(
            "rebuilding {target}, which is {}. {}",
            totals.state(),
            totals.advice
        ));
        let began = Instant::now();
        let rebuilt = rebuild::replace(link, args, &mut target, &mut self.source);
        let wait = backoff.start(Instant::now(), began.elapsed());
        self.is_owed = !matches!(rebuilt, Ok(Status::Done));
        if self.is_owed && interrupt::check().is_ok() {
            rebuilt.err().iter().for_each(terminal::warn);
            terminal::warn(format!("trying {target} again in {} s", wait.as_secs()));
        }
        Ok(())
    }

    /// After a loss, first puts back each setting that differs, so that the rest stay defaults.
    fn remember(&mut self, link: &mut Link, target: &Target) -> Result<()> {
        if self.was_lost {
            for (filter, now) in target.filters.iter().zip(target.settings(link)?) {
                let lost =
                    self.settings.iter().filter(|(name, value)| now.get(*name) != Some(value));
                let lost: Vec<_> = lost
                    .map(|(name, value)| (name, value.as_deref().unwrap_or("default")))
                    .collect();
                link.call::<()>(&filter.key, filter.command("GUARD.CONFIG").arg(lost))?;
            }
            self.was_lost = false;
        }
        // A filter that was lost just now would show the defaults.
        let first = &target.filters[0];
        let settings = link.call(&first.key, &first.command("GUARD.CONFIG"))?;
        if target::stats(link, &first.key)?.state() == first.stats.state() {
            self.settings = settings;
        }
        self.source.size = Size {
            capacity: Some((2 * target.items()).max(Params::DEFAULT.capacity)),
            error: target.error_rate(),
            exact: Some(target.is_exact()),
        };
        Ok(())
    }
}

fn needs_rebuild(filter: &Filter) -> bool {
    filter.stats.integer(fields::NEEDS_REBUILD) == Some(1)
}

fn is_followed(filter: &Filter) -> bool {
    filter.stats.text(fields::FOLLOWER).is_some_and(|follower| follower != "none")
}

/// A source that gives a lost filter the size that it had.
struct Remembering<S> {
    source: S,
    size: Size,
}

impl<S: Source> Source for Remembering<S> {
    fn size(&mut self, target: &Target, asked: Size) -> Result<Size> {
        let had = if target.filters.iter().all(Filter::was_complete) {
            Size::default()
        } else {
            self.size
        };
        // The table may have outgrown --capacity since the watch began.
        let capacity = asked.capacity.map(|capacity| capacity.max(2 * target.items()));
        let size = self.source.size(target, Size { capacity, ..asked })?;
        Ok(Size {
            capacity: size.capacity.max(had.capacity),
            error: size.error.or(had.error),
            exact: size.exact.or(had.exact),
        })
    }

    fn expected(&self, target: &Target) -> u64 {
        self.source.expected(target)
    }

    fn settings(&self) -> &[(String, String)] {
        self.source.settings()
    }

    fn wait(&mut self) -> Result<()> {
        self.source.wait()
    }

    fn read(&mut self, loader: &mut Loader) -> Result<Ending> {
        self.source.read(loader)
    }
}

/// The wait between rebuilds. It doubles while they recur, and starts over after a quiet time.
struct Backoff {
    shortest: Duration,
    longest: Duration,
    /// When the last rebuild ended, and the wait from then.
    last: Option<(Instant, Duration)>,
}

impl Backoff {
    fn new(shortest: Duration, longest: Duration) -> Self {
        Self { shortest, longest, last: None }
    }

    fn is_over(&self, now: Instant) -> bool {
        self.last.is_none_or(|(ended, wait)| now >= ended + wait)
    }

    fn start(&mut self, now: Instant, took: Duration) -> Duration {
        let recent = self.last.filter(|(ended, wait)| now < *ended + *wait + took + self.longest);
        let wait = recent.map_or(self.shortest, |(_, wait)| (2 * wait).min(self.longest));
        self.last = Some((now, wait));
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_its_limit_and_starts_over_after_a_quiet_time() {
        let (seconds, mut now) = (Duration::from_secs, Instant::now());
        let mut backoff = Backoff::new(seconds(1), seconds(10));
        let took = seconds(100);
        for wait in [1, 2, 4, 8, 10, 10].map(seconds) {
            now += took;
            assert_eq!(backoff.start(now, took), wait);
            assert!(!backoff.is_over(now + wait / 2));
            now += wait;
            assert!(backoff.is_over(now));
        }
        assert_eq!(backoff.start(now + seconds(10) + took, took), seconds(1));
    }
}
