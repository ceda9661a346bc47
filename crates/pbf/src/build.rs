//! A new generation for each of a target's filters, from `PBF.BEGIN` to `PBF.COMMIT`.

use crate::error::{Error, Result};
use crate::interrupt;
use crate::loader::Loader;
use crate::target::{Filter, State, Target};
use crate::terminal::{self, count};
use cacheguard::link::{self, Link, Request};
use cacheguard_core::protocol::Error as ModuleError;
use std::time::Duration;

/// Dropping a build only frees its memory early, which is not worth a long wait.
const ABORT_PATIENCE: Duration = Duration::from_secs(1);

/// What is not given stays as the filter has it.
#[derive(Clone, Copy, Default)]
pub struct Size {
    /// Over all shards.
    pub capacity: Option<u64>,
    pub error: Option<f64>,
    pub exact: Option<bool>,
}

pub struct Builds<'a> {
    target: &'a Target,
    /// One for each filter.
    ids: Vec<u64>,
}

impl<'a> Builds<'a> {
    /// From here on the server copies live adds into the builds. After an error none is left.
    pub fn begin(link: &mut Link, target: &'a Target, size: &Size) -> Result<Self> {
        let mut builds = Self { target, ids: Vec::new() };
        let usual_rate = target.error_rate();
        let was_exact = target.is_exact();
        // One at a time, since each takes all its memory at once.
        for filter in &target.filters {
            let capacity = size.capacity.map(|total| target.share(total));
            // A shard that was evicted has forgotten its rate, but the others have not.
            let rate = size.error.or(usual_rate.filter(|_| !filter.was_complete()));
            let exact = size.exact.unwrap_or(was_exact);
            match interrupt::check().and_then(|()| begin(link, filter, capacity, rate, exact)) {
                Ok(id) => builds.ids.push(id),
                Err(error) => {
                    builds.abort(link);
                    return Err(error);
                }
            }
        }
        Ok(builds)
    }

    /// `expected` is a guess at the number of ids, for the progress bar, or 0.
    pub fn loader<'b>(&'b self, link: &'b mut Link, expected: u64) -> Result<Loader<'b>> {
        Loader::new(link, self.target, &self.ids, expected)
    }

    /// Swaps in each build that has got what [`Loader::sent`] says, and drops those that refuse.
    /// Neither an interruption nor a failed shard is a reason to leave the others old.
    pub fn commit(self, link: &mut Link, sent: &[u64], enforce: bool) -> Vec<link::Result<()>> {
        let results = self.target.call_each(link, |index, filter| {
            let mut commit = filter.command("PBF.COMMIT");
            commit.arg(self.ids[index]).arg(sent[index]).arg((!enforce).then_some("NOENFORCE"));
            commit
        });
        self.abort_where(link, |index| results[index].as_ref().is_err_and(|e| !e.is_uncertain()));
        results
    }

    pub fn abort(self, link: &mut Link) {
        self.abort_where(link, |_| true);
    }

    fn abort_where(&self, link: &mut Link, chosen: impl Fn(usize) -> bool) {
        let requests: Vec<Request> = (self.target.filters.iter().zip(&self.ids).enumerate())
            .filter(|(index, _)| chosen(*index))
            .map(|(_, (filter, id))| Request::new(&filter.key, filter.command("PBF.ABORT").arg(id)))
            .collect();
        let patience = link.patience;
        link.patience = patience.min(ABORT_PATIENCE);
        let errors = link.call_all(&requests).into_iter().filter_map(Result::err);
        link.patience = patience;
        let left = errors.filter(|error| !error.is(&ModuleError::NoSuchBuild)).count();
        if left > 0 {
            terminal::warn(format!(
                "could not drop {}; the server does so at the next rebuild, or within \
                 cacheguard.build-idle-seconds",
                count(left as u64, "unfinished build")
            ));
        }
    }
}

fn begin(
    link: &mut Link,
    filter: &Filter,
    capacity: Option<u64>,
    rate: Option<f64>,
    exact: bool,
) -> Result<u64> {
    let mut begin = |capacity: Option<u64>| {
        let mut begin = filter.command("PBF.BEGIN");
        begin.arg(rate.map(|rate| ("ERROR", rate))).arg(capacity.map(|n| ("CAPACITY", n)));
        begin.arg(exact.then_some("EXACT"));
        link.call(&filter.key, begin.arg(filter.shard_args())).map_err(|error| {
            let needs_size = error.is(&ModuleError::NeedsCapacity);
            let error = Error::about(&filter.key, error);
            if needs_size {
                Error::new(format!("{error}; give --capacity and --error"))
            } else {
                error
            }
        })
    };
    // The server says first whether the filter's size means anything. If it does, a warming filter
    // may still hold only a part of its ids, and keeps its capacity.
    let build = begin(capacity)?;
    let stats = &filter.stats;
    let is_partial = stats.state() == State::Warming && stats.capacity() > 2 * stats.items();
    if capacity.is_none() && is_partial { begin(Some(stats.capacity())) } else { Ok(build) }
}
