//! A place in the binlog, and where to start so as to resume from several.
//!
//! A set of GTIDs says which transactions came before. But a server that was restored from a copy
//! gives the same numbers to other transactions, so a place also describes its last one, and the
//! stream starts early enough to see that again.

use super::gtid::{Gtid, GtidSet};
use super::server::History;
use crate::follow::source::{Event, Position};

#[derive(Clone, Debug, Default)]
pub struct Place {
    pub passed: GtidSet,
    pub last: Option<Witness>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Witness {
    pub gtid: Gtid,
    /// The same on a replica, and another for another transaction.
    pub stamp: u64,
}

impl Place {
    pub fn to_position(&self) -> Position {
        let last = self.last.as_ref().map(|last| format!(" {} {:x}", last.gtid, last.stamp));
        Position(format!("{}{}", self.passed, last.unwrap_or_default()).into())
    }

    fn parse(position: &Position) -> Option<Self> {
        let mut words = std::str::from_utf8(&position.0).ok()?.split(' ');
        let passed = GtidSet::parse(words.next()?)?;
        let Some(last) = words.next() else { return Some(Self { passed, last: None }) };
        let gtid = GtidSet::parse(last)?.lasts().next().filter(|gtid| passed.contains(gtid))?;
        let stamp = u64::from_str_radix(words.next()?, 16).ok()?;
        Some(Self { passed, last: Some(Witness { gtid, stamp }) })
    }

    fn find(position: &Position, history: &History) -> Result<Self, &'static str> {
        match Self::parse(position).filter(|place| !place.passed.is_empty()) {
            None => Err("its position is not one in this binlog"),
            Some(place) if !history.all.covers(&place.passed.heads()) => {
                Err("the database lacks transactions that it had; it was restored, or is another")
            }
            Some(place) if !place.passed.covers(&history.purged) => {
                Err("the binlog that it needs was purged")
            }
            Some(Self { passed, last }) => {
                Ok(Self { passed, last: last.filter(|last| !history.purged.contains(&last.gtid)) })
            }
        }
    }
}

/// The positions that wait for their last transaction to appear again.
#[derive(Default)]
pub struct Resuming(Vec<(usize, Place)>);

impl Resuming {
    /// Also gives the transactions that a stream can skip, of those in `skipped`. The positions
    /// that need no waiting are answered at once.
    pub fn new(
        from: &[Position],
        history: &History,
        mut skipped: GtidSet,
        answers: &mut Vec<Event>,
    ) -> (Self, GtidSet) {
        let mut waiting = Vec::new();
        for (from, position) in from.iter().enumerate() {
            match Place::find(position, history) {
                Err(cause) => answers.push(Event::Refused { from, cause: cause.into() }),
                Ok(Place { passed, last: None }) => {
                    skipped = skipped.intersection(&passed);
                    answers.push(Event::Joined { from });
                }
                Ok(Place { passed, last: Some(last) }) => {
                    skipped = skipped.intersection(&passed.without(&last.gtid));
                    waiting.push((from, Place { passed, last: Some(last) }));
                }
            }
        }
        (Self(waiting), skipped)
    }

    /// Answers the positions that a transaction decides on, once the stream has passed it.
    pub fn passed(&mut self, now: &Witness) -> Vec<Event> {
        let is_decided = |(_, place): &mut (usize, Place)| {
            !place.passed.contains(&now.gtid)
                || place.last.as_ref().is_some_and(|last| last.gtid == now.gtid)
        };
        let answer = |(from, place): (usize, Place)| match place.last.as_ref() == Some(now) {
            true => Event::Joined { from },
            false => refusal(from),
        };
        self.0.extract_if(.., is_decided).map(answer).collect()
    }

    /// The stream has reached the present, so those that still wait do so in vain.
    pub fn give_up(&mut self) -> impl Iterator<Item = Event> {
        self.0.drain(..).map(|(from, _)| refusal(from))
    }
}

fn refusal(from: usize) -> Event {
    let cause = "the binlog has other transactions than it had; it was restored, or is another";
    Event::Refused { from, cause: cause.into() }
}
