//! The thread that rebuilds, one table at a time, while the stream goes on.

use super::journal::Topic;
use super::shared::{Builds, Term};
use crate::error::{Error, Result};
use crate::input::Sink;
use crate::link::Link;
use crate::loader::Loader;
use crate::target::share;
use crate::terminal::{self, count};
use cacheguard::Stats;
use cacheguard::link::Request;
use cacheguard_core::filter::Wear;
use cacheguard_core::follow::{Job, Part};
use std::time::{Duration, Instant};

pub fn run(term: &Term, mut link: Link) -> Result<()> {
    let process = &term.process;
    let mut builds = process.builds.lock().expect("no thread has panicked");
    link.patience = Duration::ZERO;
    let mut last = 0;
    loop {
        // In turns, so that a table that keeps needing one starves no other.
        let job = term.poll(|follower, now_ms| {
            let tables = (1..=builds.len()).map(|offset| (last + offset) % builds.len());
            let allowed = tables.filter(|&table| builds[table].backoff.allows(now_ms));
            // Each is asked, so that all wait for the same mark.
            allowed.filter_map(|table| follower.build_due(table, now_ms)).reduce(|first, _| first)
        })?;
        last = job.table;
        let (started_at_ms, what) = (term.now_ms(), describe(term, &job));
        let say = |line| process.journal.say(Topic::Build(job.table), line);
        say(format!("building {what}, because {}", job.cause));
        let built = build(term, &mut link, &job, &mut builds[job.table]);
        if built.is_err() {
            abort(term, &mut link);
        }
        term.state()?.builds.clear();
        match built {
            Ok(pace) => say(format!("built {what}: {pace}")),
            Err(error) => say(format!("could not build {what}, and will try again: {error}")),
        }
        builds[job.table].backoff.ran(started_at_ms, term.now_ms());
    }
}

/// `users`, or `3 shards of users`.
pub fn describe(term: &Term, job: &Job) -> String {
    let table = &term.filters.tables[job.table];
    match job.parts.len() {
        parts if parts >= table.shards.into() => table.name.clone(),
        parts => format!("{} of {}", count(parts as u64, "shard"), table.name),
    }
}

/// Frees the memory of the running rebuild.
pub fn abort(term: &Term, link: &mut Link) {
    let abort = |(part, id): &(Part, u64)| {
        let key = &term.filters.lanes[part.lane].key;
        Request::new(key, redis::cmd("PBF.ABORT").arg(key).arg(id))
    };
    let requests: Vec<_> = term.last_state().builds.iter().map(abort).collect();
    link.call_all(&requests);
}

fn build(term: &Term, link: &mut Link, job: &Job, known: &mut Builds) -> Result<String> {
    let (source, spec) = (&term.process.source, &term.process.specs[job.table]);
    let shards = term.filters.tables[job.table].shards.max(1);
    let (start, mut size) = (Instant::now(), source.size(job.table)?);
    // The estimate may be far too low, and the ids too scattered for a bitmap after all.
    if job.cause == Wear::Growth.cause() {
        size.items = size.items.max(known.items);
        known.is_scattered |= known.is_exact;
    }
    size.ids.take_if(|_| known.is_scattered);
    let first = &term.filters.lanes[job.parts[0].lane].key;
    let stats: Stats = link.call(first, redis::cmd("GUARD.STATS").arg(first))?;
    let plan =
        size.plan(shards, spec.error.or(Some(stats.error_rate()).filter(|rate| *rate > 0.0)));
    let capacity = share(plan.capacity, shards.into());
    known.is_exact = plan.exact;
    let mut lanes = vec![None; shards.into()];
    for &part in &job.parts {
        let filter = &term.filters.lanes[part.lane];
        let mut begin = redis::cmd("PBF.BEGIN");
        begin
            .arg(&filter.key)
            .arg(spec.error.map(|rate| ("ERROR", rate)))
            .arg(("CAPACITY", capacity));
        begin.arg(filter.shard).arg(plan.exact.then_some("EXACT")).arg(("CLAIM", part.claim));
        let id =
            link.call(&filter.key, &begin).map_err(|error| Error::about(&filter.key, error))?;
        term.last_state().builds.push((part, id));
        lanes[usize::from(part.shard)] = Some((&filter.key[..], id));
    }

    let expected = size.items * job.parts.len() as u64 / u64::from(shards);
    let mut loader = Loader::for_some(link, &lanes, expected);
    source.scan(job.table, &mut loader)?;
    loader.flush()?;
    let (sent, ids) = (loader.sent(), loader.ids());
    drop(loader);
    known.items = ids * u64::from(shards) / job.parts.len() as u64;
    let pace = terminal::pace(ids, start.elapsed());

    let mark = term.state()?.follower.next_mark();
    let mut outcome = Ok(pace);
    let begun = term.state()?.builds.clone();
    for (part, id) in begun {
        let key = &term.filters.lanes[part.lane].key;
        let has_passed =
            term.poll(|follower, now_ms| match follower.has_passed(part, mark, now_ms) {
                Some(false) => None,
                known => Some(known.is_some()),
            })?;
        let mut commit = redis::cmd("PBF.COMMIT");
        commit.arg(key).arg(id).arg(sent[usize::from(part.shard)]);
        match has_passed.then(|| link.call::<()>(key, &commit)) {
            Some(Ok(())) => term.state()?.follower.built(part),
            Some(Err(error)) => outcome = Err(Error::about(key, error)),
            None => outcome = Err(Error::new("a filter missed changes meanwhile")),
        }
    }
    term.notify();
    outcome
}
