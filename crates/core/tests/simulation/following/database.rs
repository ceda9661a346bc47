//! A database with a log. A commit is in the log before other sessions can see it.

use cacheguard_core::follow::{Change, Event, Position, Rows};
use std::collections::VecDeque;

pub type Id = usize;
pub const ROWS: Id = 24;

/// 0 for a row that does not exist. No version is used twice.
pub type Version = u64;

#[derive(Clone, Copy, PartialEq)]
enum Record {
    Commit(Id, Version),
    Truncate,
    /// A change of which the log tells no rows.
    Gap,
    Mark(u64),
}

/// What a copy of its disk holds.
#[derive(Clone)]
pub struct Files {
    pub rows: [Version; ROWS],
    log: Vec<Record>,
    /// The log before this is gone.
    kept_from: usize,
    /// The commits that nobody can see yet, by their place in the log.
    hidden: Vec<usize>,
    pub identity: u64,
}

pub struct Database {
    pub files: Files,
    /// Each row's versions, and when each could first be seen.
    pub history: Vec<Vec<(Version, u64)>>,
    versions: Version,
    /// Only the newest stream is served.
    pub streams: u64,
}

pub struct Stream {
    pub number: u64,
    next: usize,
    refusals: VecDeque<Event>,
    /// The positions that it has yet to reach: each one's index and place.
    joins: Vec<(usize, usize)>,
}

fn position(place: usize, nonce: u64) -> Position {
    Position([place as u64, nonce].map(u64::to_le_bytes).concat())
}

impl Files {
    /// Whether its log lacks the mark at a position.
    pub fn ends_before(&self, position: &[u8]) -> bool {
        position
            .first_chunk()
            .is_some_and(|place| u64::from_le_bytes(*place) >= self.log.len() as u64)
    }
}

impl Database {
    pub fn new() -> Self {
        let files = Files {
            rows: [0; ROWS],
            log: Vec::new(),
            kept_from: 0,
            hidden: Vec::new(),
            identity: 1,
        };
        Self { files, history: vec![vec![(0, 0)]; ROWS], versions: 0, streams: 0 }
    }

    fn show(&mut self, id: Id, version: Version, now_ms: u64) {
        if std::mem::replace(&mut self.files.rows[id], version) != version {
            self.history[id].push((version, now_ms));
        }
    }

    fn version(&mut self, exists: bool) -> Version {
        self.versions += 1;
        if exists { self.versions } else { 0 }
    }

    /// A row stays locked until its last commit can be seen.
    pub fn commit(&mut self, id: Id, exists: bool) {
        let Files { log, hidden, .. } = &self.files;
        if !hidden
            .iter()
            .any(|&place| matches!(log[place], Record::Commit(locked, _) if locked == id))
        {
            let record = Record::Commit(id, self.version(exists));
            self.files.hidden.push(self.files.log.len());
            self.files.log.push(record);
        }
    }

    /// Makes one commit visible, not always the oldest.
    pub fn reveal(&mut self, rng: &mut fastrand::Rng, now_ms: u64) {
        if !self.files.hidden.is_empty() {
            let place = self.files.hidden.remove(rng.usize(..self.files.hidden.len()));
            let Record::Commit(id, version) = self.files.log[place] else { unreachable!() };
            self.show(id, version, now_ms);
        }
    }

    pub fn reveal_all(&mut self, now_ms: u64) {
        while !self.files.hidden.is_empty() {
            self.reveal(&mut fastrand::Rng::with_seed(0), now_ms);
        }
    }

    pub fn truncate(&mut self, now_ms: u64) {
        self.reveal_all(now_ms);
        (0..ROWS).for_each(|id| self.show(id, 0, now_ms));
        self.files.log.push(Record::Truncate);
    }

    /// A row is written, and the log only says that something was. Or it says nothing, and only
    /// the catalog shows that the table is another.
    pub fn write_unlogged(&mut self, id: Id, is_in_catalog: bool, now_ms: u64) {
        self.reveal_all(now_ms);
        let version = self.version(true);
        self.show(id, version, now_ms);
        match is_in_catalog {
            true => self.files.identity = version + 1,
            false => self.files.log.push(Record::Gap),
        }
    }

    pub fn mark(&mut self, nonce: u64) {
        self.files.log.push(Record::Mark(nonce));
    }

    pub fn lose_log(&mut self) {
        self.files.kept_from = self.files.log.len();
        self.streams += 1;
    }

    pub fn confirm(&mut self, done: &Position) {
        self.files.kept_from = self.files.kept_from.max(self.place_of(done).unwrap_or(0));
    }

    pub fn restore(&mut self, copy: &Files, now_ms: u64) {
        (0..ROWS).for_each(|id| self.show(id, copy.rows[id], now_ms));
        self.files = copy.clone();
        self.streams += 1;
    }

    /// Where the log holds the mark that a position names.
    fn place_of(&self, wanted: &Position) -> Option<usize> {
        let place = u64::from_le_bytes(*wanted.0.first_chunk()?) as usize;
        let Record::Mark(nonce) = *self.files.log.get(place)? else { return None };
        (position(place, nonce) == *wanted && place >= self.files.kept_from).then_some(place)
    }

    pub fn open(&mut self, from: &[Position]) -> Stream {
        self.streams += 1;
        let (mut refusals, mut joins) = (VecDeque::new(), Vec::new());
        for (from, position) in from.iter().enumerate() {
            match self.place_of(position) {
                Some(place) => joins.push((from, place)),
                None => refusals.push_back(Event::Refused { from, cause: "not in the log".into() }),
            }
        }
        let next = joins.iter().map(|&(_, place)| place).min().unwrap_or(self.files.log.len());
        Stream { number: self.streams, next, refusals, joins }
    }

    pub fn next(&self, stream: &mut Stream) -> Option<Event> {
        if let Some(refusal) = stream.refusals.pop_front() {
            return Some(refusal);
        }
        if let Some(at) = stream.joins.iter().position(|&(_, place)| place == stream.next) {
            return Some(Event::Joined { from: stream.joins.remove(at).0 });
        }
        let record = *self.files.log.get(stream.next)?;
        stream.next += 1;
        Some(match record {
            Record::Commit(id, version) => {
                let mut rows = Rows::default();
                let change = if version == 0 { Change::Deleted } else { Change::Written };
                rows.push(0, change, id.to_string().as_bytes());
                Event::Rows(rows)
            }
            Record::Truncate => Event::Truncated { table: 0 },
            Record::Gap => Event::Gap { table: 0, cause: "a statement was logged".into() },
            Record::Mark(nonce) => {
                Event::Mark { nonce, position: position(stream.next - 1, nonce) }
            }
        })
    }

    pub fn is_visible(&self, stream: &Stream) -> bool {
        self.files.hidden.iter().all(|&place| place >= stream.next)
    }
}
