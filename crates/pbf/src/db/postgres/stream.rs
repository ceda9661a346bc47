//! The log, as the follower's events.

use super::connection::{Connection, malformed, skip, take};
use super::pgoutput::{Decoded, Decoder};
use super::place::{Place, Stamp, lsn_text};
use super::publication::Catalog;
use super::visibility::Visibility;
use super::writers::{PAUSE, Writers};
use crate::error::Result;
use crate::follow::source::{Event, Position, Stream};
use crate::{interrupt, terminal};
use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

/// The server sends each row by itself, and waking us for each slows it down. So once a transaction
/// has this many rows, they are left to gather for a moment.
const MANY_ROWS: u64 = 256;
const GATHERING: Duration = Duration::from_micros(250);

const ANOTHER_HISTORY: &str = "the database's history is not the one that was followed";

pub struct Log {
    wire: Connection,
    sql: Connection,
    decoder: Decoder,
    ready: VecDeque<Event>,
    visibility: Visibility,
    transaction: Transaction,
    /// The positions to resume from whose marks have yet to come again, the next one last.
    resumes: Vec<(usize, Place)>,
    /// The identity and members of each table that no joined position has vouched for. Its rows may
    /// be in transactions that the stream leaves out, which must end before the first mark.
    unsettled: Vec<(u64, Vec<u32>)>,
    writers: Option<(Writers, Option<Instant>)>,
    /// What all of this session's positions share.
    session: u64,
    publication: u64,
    tables: Vec<u64>,
    /// How far the server has read, where our last mark is, and what we have let go of.
    received: u64,
    marked: u64,
    confirmed: u64,
}

#[derive(Default)]
struct Transaction {
    commit_lsn: u64,
    xid: u32,
    /// Of our tables, so far.
    changes: u64,
    mark: Option<Stamp>,
}

/// What is settled before a stream starts.
pub struct Start<'a> {
    pub catalog: Catalog,
    pub system: &'a str,
    pub session: u64,
    /// The first place that the slot can send.
    pub confirmed: u64,
    pub from: &'a [Position],
}

impl Log {
    pub fn start(mut wire: Connection, mut sql: Connection, start: Start) -> Result<Self> {
        let Start { catalog, system, session, confirmed, from } = start;
        let publication = catalog.publication_id();
        let end: u64 = sql.one("SELECT pg_current_wal_flush_lsn() - '0/0'", &[])?;
        let (mut resumes, mut ready) = (Vec::new(), VecDeque::new());
        for (from, position) in from.iter().enumerate() {
            let cause = match Place::parse(position) {
                None => "the filter followed another database",
                Some(place) if place.publication != publication => "the publication is new",
                // Asked for more, the server would start at `confirmed` without a word.
                Some(place) if place.lsn < confirmed => "the slot does not reach back that far",
                Some(place) if place.lsn >= end => ANOTHER_HISTORY,
                Some(place) => {
                    resumes.push((from, place));
                    continue;
                }
            };
            ready.push_back(Event::Refused { from, cause: cause.into() });
        }
        resumes.sort_by_key(|(_, place)| std::cmp::Reverse(place.lsn));

        let (name, first) = (&catalog.name, resumes.last().map_or(end, |(_, place)| place.lsn));
        wire.run(&format!(
            "START_REPLICATION SLOT {name} LOGICAL {} \
             (proto_version '1', publication_names '{name}', messages 'true')",
            lsn_text(first)
        ))?;
        let tables: Vec<u64> = catalog.identities(system).into_iter().flatten().collect();
        let members = catalog.tables.iter().flatten();
        let members = members.map(|table| table.members.iter().map(|member| member.id).collect());
        Ok(Self {
            wire,
            sql,
            unsettled: tables.iter().copied().zip(members).collect(),
            decoder: Decoder::new(catalog.tables),
            ready,
            visibility: Visibility::default(),
            transaction: Transaction::default(),
            resumes,
            writers: None,
            session,
            publication,
            tables,
            received: 0,
            marked: 0,
            confirmed,
        })
    }

    /// Reads one message. Gives whether the server wants an answer.
    fn read(&mut self) -> io::Result<bool> {
        let shut_down = || io::Error::other("the server is shutting down");
        let mut data = self.wire.data()?.ok_or_else(shut_down)?;
        let [tag, lsn @ ..] = take::<9>(&mut data)?;
        if tag == b'k' {
            let [_time @ .., wants_answer] = take::<9>(&mut data)?;
            self.received = u64::from_be_bytes(lsn);
            return Ok(wants_answer == 1);
        }
        if tag != b'w' {
            return Err(malformed());
        }
        let _end_and_time = take::<16>(&mut data)?;
        let decoded = self.decoder.decode(&mut data)?;
        let unread = data.limit() as usize;
        skip(&mut data, unread)?;

        match decoded {
            Decoded::Begin { commit_lsn, xid } => {
                self.transaction = Transaction { commit_lsn, xid, ..Transaction::default() };
                self.resolve(|place| place.lsn < commit_lsn, None);
            }
            Decoded::Change => {
                if self.transaction.changes == 0 {
                    self.visibility.expect(self.transaction.xid);
                }
                self.transaction.changes += 1;
            }
            Decoded::Mark(stamp) => self.transaction.mark = Some(stamp),
            Decoded::Commit => self.commit(),
            Decoded::Other => {}
        }
        Ok(false)
    }

    fn commit(&mut self) {
        let Transaction { commit_lsn: lsn, mark, .. } = std::mem::take(&mut self.transaction);
        self.resolve(|place| place.lsn == lsn, mark);
        if let Some(stamp) = mark.filter(|stamp| stamp.session == self.session) {
            self.marked = lsn;
            let (publication, tables) = (self.publication, self.tables.clone());
            let position = Place { lsn, stamp, publication, tables }.to_position();
            self.decoder.events.push(Event::Mark { nonce: stamp.nonce, position });
        }
    }

    /// Answers for the positions that the stream has reached, where it found `mark`.
    fn resolve(&mut self, is_reached: impl Fn(&Place) -> bool, mark: Option<Stamp>) {
        while let Some((from, place)) = self.resumes.pop_if(|(_, place)| is_reached(place)) {
            self.decoder.events.push(if mark == Some(place.stamp) {
                self.unsettled.retain(|(identity, _)| !place.tables.contains(identity));
                Event::Joined { from }
            } else {
                Event::Refused { from, cause: ANOTHER_HISTORY.into() }
            });
        }
    }

    /// Whether the transactions that the stream may have left out have ended.
    fn settle(&mut self, patience: Duration) -> Result<bool> {
        if !self.unsettled.is_empty() {
            let ids: Vec<u32> = self.unsettled.drain(..).flat_map(|(_, ids)| ids).collect();
            self.writers = Some((Writers::of_tables(&mut self.sql, &ids)?, Some(Instant::now())));
        }
        let Some((writers, untold_since)) = &mut self.writers else { return Ok(true) };
        match writers.pending(&mut self.sql)? {
            None => self.writers = None,
            Some(whom) => {
                if untold_since.take_if(|since| since.elapsed().as_secs() > 0).is_some() {
                    terminal::warn(format!("waiting for {whom}, which is older than the stream"));
                }
                interrupt::sleep(PAUSE.min(patience))?;
            }
        }
        Ok(self.writers.is_none())
    }

    fn take_rows(&mut self) -> Option<Event> {
        let rows = &mut self.decoder.rows;
        (!rows.is_empty()).then(|| Event::Rows(std::mem::take(rows)))
    }

    /// A flush position that stays behind would hang the server's shutdown, and any at all can make
    /// us its synchronous standby. So a new one is taken back in the same packet.
    fn report(&mut self, flushed: Option<u64>) -> Result<()> {
        let status = |written: u64, flushed: u64| {
            let (applied, time, wants_answer) = ([0; 8], [0; 8], [0]);
            [
                b"r",
                &written.to_be_bytes()[..],
                &flushed.to_be_bytes(),
                &applied,
                &time,
                &wants_answer,
            ]
            .concat()
        };
        let present = status(self.received, 0);
        match flushed {
            Some(lsn) => self.wire.send_data(&[&status(lsn, lsn), &present]),
            None => self.wire.send_data(&[&present]),
        }
    }
}

impl Stream for Log {
    fn next(&mut self, patience: Duration) -> Result<Option<Event>> {
        let start = Instant::now();
        while self.ready.is_empty() {
            if self.decoder.rows.is_full() || start.elapsed() > patience.max(interrupt::POLL) {
                return Ok(self.take_rows());
            }
            if self.wire.buffer().is_empty() {
                // The rest of a transaction is on its way.
                if self.transaction.changes == 0 && !self.decoder.rows.is_empty() {
                    return Ok(self.take_rows());
                }
                if self.transaction.changes >= MANY_ROWS {
                    std::thread::sleep(GATHERING);
                }
                if !self.wire.wait(patience)? {
                    return Ok(self.take_rows());
                }
            }
            if self.read().map_err(|error| self.wire.failed(&error))? {
                self.report(None)?;
            }
            if !self.decoder.events.is_empty() {
                let rows = self.take_rows();
                self.ready.extend(rows.into_iter().chain(self.decoder.events.drain(..)));
            }
        }
        if matches!(self.ready[0], Event::Mark { .. }) && !self.settle(patience)? {
            return Ok(None);
        }
        Ok(self.ready.pop_front())
    }

    fn is_visible(&mut self, patience: Duration) -> Result<bool> {
        self.visibility.wait(&mut self.sql, patience)
    }

    fn confirm(&mut self, done: Option<&Position>) -> Result<()> {
        self.visibility.forget();
        // A position from another history may lie beyond ours.
        let done = done.and_then(Place::parse).map(|place| place.lsn);
        let flushed = done.filter(|lsn| self.confirmed < *lsn && *lsn <= self.marked);
        self.confirmed = flushed.unwrap_or(self.confirmed);
        self.report(flushed)
    }
}
