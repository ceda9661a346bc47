//! Where the binlog's reader, the marks and the follower meet.

use super::gtid::{Gtid, GtidSet};
use super::place::{Place, Resuming, Witness};
use crate::error::{Error, Result};
use crate::follow::source::Event;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

/// A run of rows takes about 100 KB.
const MAX_EVENTS: usize = 32;

pub struct Queue {
    state: Mutex<State>,
    has_events: Condvar,
    has_room: Condvar,
}

/// Commits that are in the binlog, and that other sessions may not see yet.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Commits {
    pub gtids: GtidSet,
    /// The XA transactions among them, as `XA COMMIT` names them.
    pub xids: Vec<Vec<u8>>,
}

struct State {
    events: VecDeque<Event>,
    /// After the last whole transaction.
    place: Place,
    resuming: Resuming,
    /// Each nonce waits for these transactions.
    marks: VecDeque<(u64, GtidSet)>,
    /// Those behind the events so far.
    commits: Commits,
    /// Why no more will come.
    end: Option<Error>,
}

impl Queue {
    pub fn new(passed: GtidSet, resuming: Resuming, answers: Vec<Event>) -> Self {
        let state = State {
            events: answers.into(),
            commits: Commits { gtids: passed.clone(), xids: Vec::new() },
            place: Place { passed, last: None },
            resuming,
            marks: VecDeque::new(),
            end: None,
        };
        Self { state: Mutex::new(state), has_events: Condvar::new(), has_room: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread has panicked")
    }

    /// Adds what the transaction `of` did, once there is room.
    pub fn push(&self, event: Event, of: Option<&Gtid>) {
        let is_full = |state: &mut State| state.events.len() >= MAX_EVENTS && state.end.is_none();
        let mut state =
            self.has_room.wait_while(self.state(), is_full).expect("no thread has panicked");
        if state.end.is_some() {
            return;
        }
        if let Some(gtid) = of {
            state.commits.gtids.insert(gtid);
        }
        match (state.events.back_mut(), event) {
            (Some(Event::Rows(last)), Event::Rows(rows)) if !last.is_full() => {
                rows.iter().for_each(|(table, change, item)| last.push(table, change, item));
            }
            (_, event) => state.events.push_back(event),
        }
        drop(state);
        self.has_events.notify_one();
    }

    /// What is pushed next is of this XA transaction.
    pub fn note_xa_commit(&self, xid: &[u8]) {
        self.state().commits.xids.push(xid.into());
    }

    /// All that a transaction did has been pushed.
    pub fn pass(&self, transaction: Witness) {
        let mut state = self.state();
        let before = state.events.len();
        let answers = state.resuming.passed(&transaction);
        state.events.extend(answers);
        state.place.passed.insert(&transaction.gtid);
        state.commits.gtids.insert(&transaction.gtid);
        state.place.last = Some(transaction);
        state.release_marks();
        if state.events.len() > before {
            self.has_events.notify_one();
        }
    }

    /// Yields the mark `nonce` once the reader has passed `present`.
    pub fn mark(&self, nonce: u64, present: GtidSet) {
        let mut state = self.state();
        state.marks.push_back((nonce, present));
        state.release_marks();
        self.has_events.notify_one();
    }

    pub fn has_passed(&self, transactions: &GtidSet) -> bool {
        self.state().place.passed.covers(transactions)
    }

    pub fn pop(&self, patience: Duration) -> Result<Option<Event>> {
        let is_idle = |state: &mut State| state.events.is_empty() && state.end.is_none();
        let waited = self.has_events.wait_timeout_while(self.state(), patience, is_idle);
        let mut state = waited.expect("no thread has panicked").0;
        if state.events.len() == MAX_EVENTS {
            self.has_room.notify_one();
        }
        match (state.events.pop_front(), &state.end) {
            (None, Some(error)) => Err(error.clone()),
            (event, _) => Ok(event),
        }
    }

    /// At least the commits behind all that was popped. Each XA transaction is given once.
    pub fn commits(&self) -> Commits {
        let commits = &mut self.state().commits;
        Commits { gtids: commits.gtids.clone(), xids: std::mem::take(&mut commits.xids) }
    }

    pub fn end(&self, why: Error) {
        self.state().end.get_or_insert(why);
        self.has_events.notify_one();
        self.has_room.notify_one();
    }

    pub fn has_ended(&self) -> bool {
        self.state().end.is_some()
    }
}

impl State {
    fn release_marks(&mut self) {
        while let Some(&(nonce, _)) =
            self.marks.front().filter(|(_, present)| self.place.passed.covers(present))
        {
            self.marks.pop_front();
            self.events.extend(self.resuming.give_up());
            self.events.push_back(Event::Mark { nonce, position: self.place.to_position() });
        }
    }
}
