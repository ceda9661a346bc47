//! One term: starts its threads, logs how each filter is doing, and says why it ended.

use super::filters::{self, Filters};
use super::journal::Topic;
use super::shared::{Process, State, TICK, Term};
use super::{build, sender, stream, sweep};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::link::Link;
use cacheguard::link::Request;
use cacheguard_core::follow::{End, Health};
use std::sync::Arc;
use std::time::Duration;

/// A node that is silent for this long is asked again, or its successor is.
const BATCH_TIMEOUT: Duration = Duration::from_secs(1);

pub fn run(process: &Arc<Process>, filters: Filters, link: &Link) -> Result<End> {
    let term = Term::new(process.clone(), filters);
    let (for_batches, for_builds, for_sweeps) =
        (link.fork(Some(BATCH_TIMEOUT)), link.fork(None), link.fork(None));
    term.spawn(move |term| sender::run(term, 0, for_batches));
    term.spawn(stream::run);
    term.spawn(move |term| build::run(term, for_builds));
    term.spawn(move |term| sweep::run(term, for_sweeps));
    while let Ok(lines) = term.state().map(|state| health(&term, &state)) {
        lines.into_iter().for_each(|(topic, line)| process.journal.say(topic, line));
        std::thread::sleep(5 * TICK);
    }
    let (end, failure) = {
        let state = term.last_state();
        (state.follower.end(), state.failure.clone())
    };
    if interrupt::check().is_err() || !process.has_streamed() {
        let link = &mut link.fork(Some(BATCH_TIMEOUT));
        release(&term, link);
        build::abort(&term, link);
    }
    end.ok_or_else(|| failure.unwrap_or(Error::Interrupted))
}

fn health(term: &Term, state: &State) -> Vec<(Topic, String)> {
    let line = |(table, name): (usize, &String)| {
        let words = match state.follower.health(table, term.now_ms()) {
            (Health::Current, _) => "is current".into(),
            (Health::Sweeping, _) => "has every row, but some cached keys may be stale".into(),
            (Health::Behind, _) if state.follower.is_open() => "is behind".into(),
            (Health::Behind, _) => return None,
            (Health::Incomplete, cause) => format!("blocks nothing for now: {}", cause?),
            (Health::Unreachable, _) => format!("takes no changes: {}", state.errors[table]),
        };
        Some((Topic::Health(table), format!("{name} {words}")))
    };
    term.filters.tables.iter().map(|table| &table.name).enumerate().filter_map(line).collect()
}

/// So that the next follower need not wait to see that this one has gone.
fn release(term: &Term, link: &mut Link) {
    let state = term.last_state();
    let release = |(lane, filter): (usize, &filters::Filter)| {
        let claim = state.follower.claim(lane)?;
        Some(Request::new(&filter.key, filters::follow(&filter.key, "RELEASE").arg(claim)))
    };
    let requests: Vec<_> = term.filters.lanes.iter().enumerate().filter_map(release).collect();
    drop(state);
    link.patience = Duration::ZERO;
    link.call_all(&requests);
}
