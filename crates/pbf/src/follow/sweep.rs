//! The thread that drops a table's cached keys when their invalidations may have been missed.

use super::build::describe;
use super::filters::Filter;
use super::journal::Topic;
use super::shared::Term;
use crate::db::keys::Keys;
use crate::error::{Error, Result};
use crate::link::Link;
use cacheguard_core::follow::{Job, Part};
use redis::Cmd;
use std::collections::BTreeMap;
use std::time::Duration;

/// The keys that one `SCAN` looks at: under a millisecond of the server's time.
const SCAN_COUNT: u64 = 1000;

pub fn run(term: &Term, mut link: Link) -> Result<()> {
    let mut backoffs = term.process.sweeps.lock().expect("no thread has panicked");
    link.patience = Duration::ZERO;
    loop {
        let jobs = term.poll(|follower, now_ms| {
            let allowed = (0..backoffs.len()).filter(|&table| backoffs[table].allows(now_ms));
            let jobs: Vec<_> =
                allowed.filter_map(|table| follower.sweep_due(table, now_ms)).collect();
            (!jobs.is_empty()).then_some(jobs)
        })?;
        for job in jobs {
            let started_at_ms = term.now_ms();
            if let Err(error) = sweep(term, &mut link, &job) {
                drop(term.state()?);
                let line = format!(
                    "could not sweep {}, and will try again: {error}",
                    describe(term, &job)
                );
                term.process.journal.say(Topic::Sweep(job.table), line);
                backoffs[job.table].ran(started_at_ms, term.now_ms());
            }
        }
    }
}

/// One pass over each node that holds a part. A probe before and after it shows that none of the
/// part's keys were on another node.
fn sweep(term: &Term, link: &mut Link, job: &Job) -> Result<()> {
    let mut nodes: BTreeMap<String, Vec<(Part, &Filter)>> = BTreeMap::new();
    for &part in &job.parts {
        let filter = &term.filters.lanes[part.lane];
        send(link, filter, &filter.probe(part.claim))?;
        nodes.entry(link.node_of(&filter.key)).or_default().push((part, filter));
    }
    for (node, parts) in nodes {
        let (first, pattern) = (&parts[0].1.key, pattern(&parts));
        let mut cursor = 0;
        loop {
            drop(term.state()?);
            let mut scan = redis::cmd("SCAN");
            scan.arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(SCAN_COUNT);
            let mut found: Vec<Vec<u8>>;
            (cursor, found) = link.call::<(u64, _)>(first, &scan)?;
            if link.node_of(first) != node {
                return Err(Error::new("the filter has changed its node"));
            }
            for &(part, filter) in &parts {
                let fits = |key: &mut Vec<u8>| {
                    filter.cache_keys.as_ref().is_some_and(|keys| keys.fits(key))
                };
                let keys: Vec<_> = found.extract_if(.., fits).collect();
                if !keys.is_empty() {
                    send(link, filter, &filter.drop_swept(part.claim, &keys))?;
                }
            }
            if cursor == 0 {
                break;
            }
        }
        for (part, filter) in parts {
            send(link, filter, &filter.probe(part.claim))?;
            term.state()?.follower.swept(part);
        }
        term.notify();
    }
    Ok(())
}

fn send(link: &mut Link, filter: &Filter, cmd: &Cmd) -> Result<()> {
    link.call(&filter.key, cmd).map_err(|error| Error::about(&filter.key, error))
}

/// For the start that all the parts' cache keys share.
fn pattern(parts: &[(Part, &Filter)]) -> Vec<u8> {
    let keys = parts.iter().flat_map(|(_, filter)| &filter.cache_keys).flat_map(Keys::affixes);
    let shared = keys.map(|(before, _)| &before[..]).reduce(|shared, next| {
        &shared[..shared.iter().zip(next).take_while(|(a, b)| a == b).count()]
    });
    let escaped = shared.unwrap_or_default().iter().flat_map(|&byte| [b'\\', byte]);
    escaped.chain(*b"*").collect()
}
