//! The threads that talk to the database: one reads its log, and one makes marks.

use super::filters::Filters;
use super::journal::Topic;
use super::shared::Term;
use super::source::{Marker, Session, Stream};
use crate::error::Result;
use crate::interrupt;
use std::sync::Arc;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(100);
const CONFIRM_EVERY: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(1);
const WAIT_FOR_ROOM: Duration = Duration::from_millis(2);

pub fn run(term: &Arc<Term>) -> Result<()> {
    let from = term.poll(|follower, now_ms| follower.resume_from(now_ms))?;
    let Session { identities, stream, marker } = term.process.source.open(&from)?;
    let sources = term.filters.sources(identities);
    term.state()?.follower.opened(sources);
    term.notify();
    term.process.note_stream();
    term.process.journal.say(Topic::Database, "reading the database's log".into());
    term.spawn(|term| mark(term, marker));
    if term.filters.tables.iter().any(|table| table.flaw.is_some()) {
        term.spawn(|term| wait_for_mending(term));
    }
    read(term, stream)
}

fn read(term: &Term, mut stream: Box<dyn Stream>) -> Result<()> {
    let (mut confirmed_at, mut is_visible) = (Instant::now(), true);
    loop {
        if confirmed_at.elapsed() >= CONFIRM_EVERY {
            let done = term.state()?.follower.done().cloned();
            stream.confirm(done.as_ref())?;
            confirmed_at = Instant::now();
        }
        if !term.state()?.follower.has_room(term.now_ms()) {
            std::thread::sleep(WAIT_FOR_ROOM);
        } else if is_visible {
            let Some(event) = stream.next(PATIENCE)? else { continue };
            term.state()?.follower.event(event, term.now_ms());
            is_visible = false;
        }
        if !is_visible && stream.is_visible(PATIENCE)? {
            is_visible = true;
            term.state()?.follower.visible();
            term.notify();
        }
    }
}

fn mark(term: &Term, mut marker: Box<dyn Marker>) -> Result<()> {
    loop {
        let nonce = term.poll(|follower, now_ms| follower.mark_due(now_ms))?;
        let sources = term.filters.sources(marker.mark(nonce)?);
        term.state()?.follower.marked(&sources);
        term.notify();
    }
}

/// Ends the term once a table that was refused can be followed.
fn wait_for_mending(term: &Term) -> Result<()> {
    loop {
        interrupt::sleep(CHECK_EVERY)?;
        drop(term.state()?);
        let now = Filters::new(&term.process.specs, term.process.source.check()?).tables;
        let mut tables = term.filters.tables.iter().zip(now);
        if tables.any(|(then, now)| then.flaw.is_some() && now.flaw.is_none()) {
            term.state()?.follower.catalog_changed();
        }
    }
}
