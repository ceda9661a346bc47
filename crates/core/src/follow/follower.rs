//! One term of following: one stream of the database's log, and the claims that go with it.
//!
//! The caller does the I/O. It sends each lane's [`Follower::request`] and reports the response,
//! opens a stream when [`Follower::resume_from`] says so and reports its events, makes the marks
//! that are due, and runs the jobs. After [`Follower::end`] or the loss of the stream, it starts
//! again with a new follower: all that matters is in the filters.

use super::lane::{Lane, Reader, State};
use super::log::{self, Entry, Log};
use super::{Event, Health, Position, Request, Reset, Response};
use crate::filter::Shard;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;

/// A lease is renewed this many times within `max-lag-ms`.
const MARKS_PER_LAG: u64 = 5;
const MARK_EVERY_MS: Range<u64> = 10..250;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The memory for events that some lane has yet to apply, or may need again.
    pub log_bytes: usize,
    /// For how long the database is to keep its log after we have read it.
    pub keep_ms: u64,
}

/// Why a term is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Another follower has a filter.
    Replaced,
    /// A filter needs a part of the log that this stream cannot give.
    Rewind,
    /// A table is no longer what the stream takes it for.
    Catalog,
}

pub(super) struct Table {
    pub lanes: Range<usize>,
    /// A hash of its identity, or why it cannot be followed.
    pub source: Result<u64, String>,
    /// The first mark that was asked for since a rebuild, or a sweep, was found to be needed.
    pub needed_at: [Option<u64>; 2],
}

pub struct Follower {
    limits: Limits,
    pub(super) tables: Vec<Table>,
    pub(super) lanes: Vec<Lane>,
    pub(super) log: Log,
    /// The positions that the stream was opened for, and where each has joined the log.
    from: Option<Vec<Position>>,
    joins: HashMap<Position, Result<u64, String>>,
    is_open: bool,
    /// A mark's nonce is this plus its number.
    nonces: u64,
    marked_at_ms: u64,
    mark_every_ms: u64,
    pub(super) is_mark_urgent: bool,
    /// One mark a second, for the database to forget its log by.
    history: VecDeque<(u64, Position)>,
    end: Option<End>,
}

impl Follower {
    /// Each table has a lane for each of its `shards`, numbered in one row.
    pub fn new(shards: &[u16], limits: Limits, random: u64) -> Self {
        let (mut tables, mut lanes) = (Vec::new(), Vec::new());
        for (table, &count) in shards.iter().enumerate() {
            let first = lanes.len();
            lanes.extend((0..count).map(|shard| Lane::new(table, shard)));
            tables.push(Table { lanes: first..lanes.len(), source: Ok(0), needed_at: [None; 2] });
        }
        Self {
            limits,
            tables,
            lanes,
            log: Log::default(),
            from: None,
            joins: HashMap::new(),
            is_open: false,
            nonces: random >> 2,
            marked_at_ms: 0,
            mark_every_ms: MARK_EVERY_MS.end,
            is_mark_urgent: true,
            history: VecDeque::new(),
            end: None,
        }
    }

    pub fn end(&self) -> Option<End> {
        self.end
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// What to send to a lane now. Ask after every other call, and every few milliseconds.
    pub fn request(&mut self, lane: usize, now_ms: u64) -> Option<Request> {
        let lane = &mut self.lanes[lane];
        let source = self.tables[lane.table].source.as_ref().map_or(0, |source| *source);
        lane.request(&self.log, source, 2 * self.mark_every_ms, now_ms)
    }

    pub fn respond(&mut self, index: usize, response: Response, now_ms: u64) {
        if response == Response::Taken {
            self.end = Some(End::Replaced);
        }
        let lane = &mut self.lanes[index];
        let had_ticket = lane.receipt.is_some();
        lane.respond(response, &self.log, now_ms);
        self.is_mark_urgent |= !had_ticket && lane.receipt.is_some();
        self.place(index);
    }

    /// The claim that a lane holds, to give it up.
    pub fn claim(&self, lane: usize) -> Option<u64> {
        let lane = &self.lanes[lane];
        (!matches!(lane.state, State::Unclaimed)).then_some(lane.claim)
    }

    /// Says once, when every filter that answers is claimed, where the stream must start.
    pub fn resume_from(&mut self, now_ms: u64) -> Option<Vec<Position>> {
        let is_claimed = |lane: &Lane| !matches!(lane.state, State::Unclaimed);
        let is_ready = self.lanes.iter().any(is_claimed)
            && self.lanes.iter().all(|lane| is_claimed(lane) || lane.is_stalled(now_ms));
        if !is_ready || self.from.is_some() || self.end.is_some() {
            return None;
        }
        let stored = self.lanes.iter().filter_map(|lane| match &lane.state {
            State::Claimed(claimed) => claimed.position.as_deref(),
            _ => None,
        });
        let mut from: Vec<_> = stored.map(log::position_in).collect();
        from.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        from.dedup();
        self.from = Some(from.clone());
        Some(from)
    }

    /// The stream is open, on tables with these identities.
    pub fn opened(&mut self, sources: Vec<Result<u64, String>>) {
        self.tables.iter_mut().zip(sources).for_each(|(table, source)| table.source = source);
        self.is_open = true;
        (0..self.lanes.len()).for_each(|lane| self.place(lane));
    }

    /// Finds a claimed lane's place in the log, if that can be known yet.
    fn place(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        let (true, State::Claimed(claimed)) = (self.is_open, &lane.state) else { return };
        let source = &self.tables[lane.table].source;
        let cursor = match (source, claimed.source, &claimed.position) {
            (Err(cause), ..) => Err(cause.as_str()),
            (_, None, _) => Err("it is new to the follower"),
            (Ok(source), Some(stored), _) if *source != stored => {
                Err("the database, the table or a template has changed since it was built")
            }
            (.., None) => Err("its last rebuild did not finish"),
            (.., Some(stored)) => {
                let position = log::position_in(stored);
                match (self.log.after(stored), self.joins.get(&position)) {
                    (Some(cursor), _) => Ok(cursor),
                    (None, Some(Ok(cursor))) if *cursor >= self.log.first() => Ok(*cursor),
                    (None, Some(Err(cause))) => Err(cause.as_str()),
                    (None, None) if self.from.iter().flatten().any(|from| *from == position) => {
                        return;
                    }
                    _ => {
                        self.end.get_or_insert(End::Rewind);
                        return;
                    }
                }
            }
        };
        let source = source.as_ref().map_or(0, |source| *source);
        lane.state = State::Reading(match cursor {
            Ok(cursor) => Reader::at(cursor, claimed.owes_sweep),
            Err(cause) => Reader::anew(self.log.end(), Reset::new(source, cause)),
        });
        self.is_mark_urgent = true;
    }

    /// Whether the stream may be read. The slowest lane that answers sets the pace.
    pub fn has_room(&mut self, now_ms: u64) -> bool {
        if self.log.bytes() > self.limits.log_bytes {
            self.trim(self.limits.log_bytes / 8 * 7, 0, now_ms);
        }
        self.log.bytes() <= self.limits.log_bytes
    }

    fn trim(&mut self, max_bytes: usize, oldest_ms: u64, now_ms: u64) {
        let needed = self.lanes.iter().filter_map(|lane| lane.needs(&self.log, now_ms)).min();
        self.log.trim(needed.unwrap_or(u64::MAX), max_bytes, oldest_ms);
    }

    /// Nothing comes of an event until [`Follower::visible`].
    pub fn event(&mut self, event: Event, now_ms: u64) {
        match event {
            Event::Rows(mut rows) => {
                rows.sort(|table, item| match self.tables[table].lanes.len() {
                    1 => 0,
                    shards => Shard::of(item, shards as u16),
                });
                self.log.push(Entry::Rows(rows));
            }
            Event::Truncated { table } => self.log.push(Entry::Truncated { table }),
            Event::Gap { table, cause } => self.log.push(Entry::Gap { table, cause }),
            Event::Mark { nonce, position } => {
                let number = nonce.wrapping_sub(self.nonces);
                if (1..=self.log.marks_asked).contains(&number) {
                    self.log.push_mark(number, log::stored(nonce, &position), now_ms);
                    self.remember(position, now_ms);
                }
            }
            Event::Joined { from } => self.join(from, Ok(self.log.end())),
            Event::Refused { from, cause } => self.join(from, Err(cause)),
        }
    }

    /// Other sessions can see the commits of all events so far.
    pub fn visible(&mut self) {
        self.log.make_visible();
    }

    fn join(&mut self, from: usize, cursor: Result<u64, String>) {
        self.joins.extend(self.from.iter().flatten().nth(from).map(|from| (from.clone(), cursor)));
        (0..self.lanes.len()).for_each(|lane| self.place(lane));
    }

    /// Age is counted from the newest mark. None is made while Redis is away, so the log that it
    /// will need is kept.
    fn remember(&mut self, position: Position, now_ms: u64) {
        if self.history.back().is_none_or(|(at_ms, _)| now_ms >= at_ms + 1000) {
            self.history.push_back((now_ms, position));
        }
        let oldest_ms = now_ms.saturating_sub(self.limits.keep_ms);
        while self.history.get(1).is_some_and(|(at_ms, _)| *at_ms < oldest_ms) {
            self.history.pop_front();
        }
        self.trim(self.limits.log_bytes, oldest_ms, now_ms);
    }

    /// The position before which the database may forget its log.
    pub fn done(&self) -> Option<&Position> {
        let ((oldest_ms, position), (newest_ms, _)) = (self.history.front()?, self.history.back()?);
        (newest_ms - oldest_ms >= self.limits.keep_ms).then_some(position)
    }

    /// The nonce of a mark to make now. Report it to [`Follower::marked`] before asking again.
    pub fn mark_due(&mut self, now_ms: u64) -> Option<u64> {
        let every_ms = if self.is_mark_urgent { MARK_EVERY_MS.start } else { self.mark_every_ms };
        if !self.is_open
            || now_ms < self.marked_at_ms + every_ms
            || !self.lanes.iter().any(|lane| lane.has_new_ticket(&self.log))
        {
            return None;
        }
        let lags = self.lanes.iter().filter_map(|lane| Some(lane.receipt?.max_lag_ms));
        self.mark_every_ms = (lags.min().unwrap_or(u64::MAX) / MARKS_PER_LAG)
            .clamp(MARK_EVERY_MS.start, MARK_EVERY_MS.end);
        (self.marked_at_ms, self.is_mark_urgent) = (now_ms, false);
        self.log.marks_asked += 1;
        Some(self.nonces + self.log.marks_asked)
    }

    /// The mark is made, and after it the catalog showed these identities.
    pub fn marked(&mut self, sources: &[Result<u64, String>]) {
        let known = self.tables.iter().map(|table| table.source.as_ref().ok());
        if known.eq(sources.iter().map(|source| source.as_ref().ok())) && self.end.is_none() {
            self.log.marks_checked = self.log.marks_asked;
        } else {
            self.catalog_changed();
        }
    }

    pub fn catalog_changed(&mut self) {
        self.end.get_or_insert(End::Catalog);
    }

    /// The health of a table's worst lane, and why that lane needs a rebuild if it does.
    pub fn health(&self, table: usize, now_ms: u64) -> (Health, Option<&str>) {
        let lanes = &self.lanes[self.tables[table].lanes.clone()];
        let worst =
            lanes.iter().max_by_key(|lane| lane.health(now_ms)).expect("a table has a lane");
        (worst.health(now_ms), worst.reader().and_then(|reader| reader.lacks.as_deref()))
    }
}
