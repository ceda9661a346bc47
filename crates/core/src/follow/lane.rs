//! The way to one filter or shard. It has one request under way at most.

use super::log::{Entry, Log};
use super::{Batch, Change, Reset, Sweep};
use crate::filter::Wear;
use std::collections::VecDeque;
use std::sync::Arc;

/// A batch ends with the entry that takes it past this: about a millisecond of Redis's time.
const BATCH_BYTES: usize = 16 << 10;
/// It covers no more rows of all lanes than this, which bounds what is under way together.
const SPAN_BYTES: usize = 256 << 10;
/// A lane with no changes stores its position this often, to spare the replicas and the AOF.
const IDLE_POSITION_MS: u64 = 1000;
const RETRY_MS: u64 = 50;
/// A lane that has waited this long for a reply holds up no other's start or job.
const STALL_MS: u64 = 500;
/// The log is kept for a silent lane for this long, even if that stops the stream. Otherwise a
/// hiccup of Redis would start a very large commit over, perhaps again and again.
const KEEP_FOR_MS: u64 = 10_000;
const MAX_TICKETS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Claim,
    Feed(Arc<Batch>),
}

/// What a filter answers to a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claimed {
    pub claim: u64,
    /// `None` if it has not been followed.
    pub source: Option<u64>,
    /// `None` if it needs a rebuild.
    pub position: Option<Vec<u8>>,
    pub owes_sweep: bool,
}

/// What a filter answers to a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub ticket: u64,
    pub max_lag_ms: u64,
    pub wear: Option<Wear>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    Claimed(Claimed),
    Fed(Receipt),
    /// The batch was refused, since the claim is void or the filter expects another step.
    Unclaimed,
    /// The claim was refused, since another follower is at work.
    Taken,
    /// Anything else. The request may have run.
    Failed,
}

/// How a lane is doing, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Current,
    Sweeping,
    Behind,
    Incomplete,
    Unreachable,
}

#[derive(Default)]
pub(super) enum State {
    #[default]
    Unclaimed,
    /// Its place in the log is not known yet.
    Claimed(Claimed),
    Reading(Reader),
}

/// A lane's progress under one claim.
#[derive(Default)]
pub(super) struct Reader {
    /// The filter has the entries before this one.
    pub cursor: u64,
    /// Marks before this entry prove nothing, since changes were missed there.
    floor: u64,
    /// What the next batch must say before anything else.
    reset: Option<Reset>,
    /// Why the filter needs a rebuild before it can have a position.
    pub lacks: Option<String>,
    pub owes_sweep: bool,
    pub has_swept: bool,
    /// The numbers of the newest mark that it has passed, and that it has been told of.
    pub passed: u64,
    told: u64,
    /// Whether it has had changes since its stored position, and when that was stored.
    has_moved: bool,
    stored_at_ms: u64,
    /// When its lease ends, by this clock, at the latest.
    trusted_until_ms: u64,
}

impl Reader {
    pub fn at(cursor: u64, owes_sweep: bool) -> Self {
        Self { cursor, floor: cursor, owes_sweep, ..Self::default() }
    }

    pub fn anew(cursor: u64, reset: Reset) -> Self {
        Self { lacks: Some(reset.cause.clone()), reset: Some(reset), ..Self::at(cursor, true) }
    }

    /// The filter holds all that a scan found, and has had every change since.
    pub fn complete(&mut self) {
        (self.lacks, self.told, self.has_moved) = (None, 0, true);
    }
}

/// A batch, kept until the filter has answered it.
struct Pending {
    batch: Arc<Batch>,
    cursor: u64,
    /// The number of the mark that it tells of.
    mark: Option<u64>,
    ticket_at_ms: u64,
}

struct Ticket {
    ticket: u64,
    /// The number of the first mark that was asked for after it arrived.
    mark: u64,
    at_ms: u64,
}

#[derive(Default)]
pub(super) struct Lane {
    pub table: usize,
    pub shard: u16,
    pub state: State,
    pub claim: u64,
    step: u64,
    pending: Option<Pending>,
    tickets: VecDeque<Ticket>,
    pub receipt: Option<Receipt>,
    /// They rise whenever a rebuild, or a sweep, that has begun would no longer do.
    pub build_epoch: u64,
    pub sweep_epoch: u64,
    sent_at_ms: u64,
    answered_at_ms: u64,
    is_under_way: bool,
    has_failed: bool,
}

impl Lane {
    pub fn new(table: usize, shard: u16) -> Self {
        Self { table, shard, ..Self::default() }
    }

    pub fn reader(&self) -> Option<&Reader> {
        if let State::Reading(reader) = &self.state { Some(reader) } else { None }
    }

    pub fn reader_mut(&mut self) -> Option<&mut Reader> {
        if let State::Reading(reader) = &mut self.state { Some(reader) } else { None }
    }

    pub fn is_stalled(&self, now_ms: u64) -> bool {
        self.has_failed || (self.is_under_way && now_ms > self.sent_at_ms + STALL_MS)
    }

    /// The first entry that must be kept for it.
    pub fn needs(&self, log: &Log, now_ms: u64) -> Option<u64> {
        let cursor = self.reader()?.cursor;
        (cursor >= log.first() && now_ms < self.answered_at_ms + KEEP_FOR_MS).then_some(cursor)
    }

    /// Whether a mark that is asked for now would renew its lease.
    pub fn has_new_ticket(&self, log: &Log) -> bool {
        self.tickets.back().is_some_and(|ticket| ticket.mark > log.marks_asked)
    }

    pub fn health(&self, now_ms: u64) -> Health {
        match self.reader() {
            _ if self.has_failed => Health::Unreachable,
            Some(reader) if reader.lacks.is_some() => Health::Incomplete,
            Some(reader) if now_ms < reader.trusted_until_ms && reader.owes_sweep => {
                Health::Sweeping
            }
            Some(reader) if now_ms < reader.trusted_until_ms => Health::Current,
            _ => Health::Behind,
        }
    }

    /// With nothing else to send, it sends an empty batch every `beat_ms` to keep its claim.
    pub fn request(
        &mut self,
        log: &Log,
        source: u64,
        beat_ms: u64,
        now_ms: u64,
    ) -> Option<Request> {
        if self.is_under_way || (self.has_failed && now_ms < self.sent_at_ms + RETRY_MS) {
            return None;
        }
        if self.pending.is_none() && self.reader().is_some_and(|reader| reader.cursor < log.first())
        {
            self.unclaim();
        }
        let request = match (&self.state, &self.pending) {
            (State::Unclaimed, _) => Request::Claim,
            (_, Some(pending)) => Request::Feed(pending.batch.clone()),
            (_, None) => {
                let must_send = self.step == 0 || now_ms >= self.sent_at_ms + beat_ms;
                let pending = self.next_batch(log, source, must_send, now_ms)?;
                Request::Feed(self.pending.insert(pending).batch.clone())
            }
        };
        (self.is_under_way, self.sent_at_ms) = (true, now_ms);
        Some(request)
    }

    fn next_batch(
        &mut self,
        log: &Log,
        source: u64,
        must_send: bool,
        now_ms: u64,
    ) -> Option<Pending> {
        let mut batch = Batch::new(self.claim, self.step + 1);
        let (mut cursor, mut mark, mut ticket_at_ms) = (0, None, 0);
        if let State::Reading(reader) = &mut self.state {
            batch.reset = reader.reset.clone();
            cursor = fill(&mut batch, log, reader.cursor, (self.table, self.shard), source);
            if reader.has_swept && batch.sweep == Sweep::Unchanged && batch.reset.is_none() {
                batch.sweep = Sweep::Done;
            }
            let newest = log.newest_mark(reader.floor..cursor);
            if let Some(newest) =
                newest.filter(|mark| mark.number > reader.told && batch.reset.is_none())
            {
                mark = Some(newest.number);
                while self.tickets.get(1).is_some_and(|next| next.mark <= newest.number) {
                    self.tickets.pop_front();
                }
                if reader.lacks.is_none() {
                    let is_due = now_ms >= reader.stored_at_ms + IDLE_POSITION_MS;
                    if is_due || reader.has_moved || batch.is_stored() {
                        batch.position = Some(newest.stored.clone());
                    }
                    if let Some(ticket) =
                        self.tickets.front().filter(|ticket| ticket.mark <= newest.number)
                    {
                        (batch.ticket, ticket_at_ms) = (Some(ticket.ticket), ticket.at_ms);
                    }
                }
            }
            if mark.is_none() && !batch.is_stored() {
                reader.cursor = cursor;
            }
        }
        let has_news = mark.is_some() || batch.is_stored();
        (must_send || has_news).then(|| Pending {
            batch: Arc::new(batch),
            cursor,
            mark,
            ticket_at_ms,
        })
    }

    pub fn respond(&mut self, response: Response, log: &Log, now_ms: u64) {
        (self.is_under_way, self.has_failed) = (false, response == Response::Failed);
        if !self.has_failed {
            self.answered_at_ms = now_ms;
        }
        match response {
            Response::Claimed(claimed) => {
                (self.claim, self.step) = (claimed.claim, 0);
                self.state = State::Claimed(claimed);
            }
            Response::Fed(receipt) => self.acknowledge(receipt, log, now_ms),
            Response::Unclaimed | Response::Taken => self.unclaim(),
            Response::Failed => {}
        }
    }

    fn unclaim(&mut self) {
        (self.state, self.pending, self.receipt) = (State::Unclaimed, None, None);
        self.tickets.clear();
        self.build_epoch += 1;
        self.sweep_epoch += 1;
    }

    fn acknowledge(&mut self, receipt: Receipt, log: &Log, now_ms: u64) {
        let Some(Pending { batch, cursor, mark, ticket_at_ms }) = self.pending.take() else {
            return;
        };
        (self.step, self.receipt) = (batch.step, Some(receipt));
        if self.has_new_ticket(log) || self.tickets.len() == MAX_TICKETS {
            self.tickets.pop_back();
        }
        let ticket = Ticket { ticket: receipt.ticket, mark: log.marks_asked + 1, at_ms: now_ms };
        self.tickets.push_back(ticket);

        // A lane that got its place while an empty batch was under way has nothing to note.
        let State::Reading(reader) = &mut self.state else { return };
        reader.cursor = reader.cursor.max(cursor);
        if let Some(reset) = &batch.reset {
            *reader = Reader { lacks: Some(reset.cause.clone()), ..Reader::at(cursor, true) };
            self.build_epoch += 1;
            self.sweep_epoch += 1;
        } else if batch.sweep == Sweep::Truncated {
            (reader.owes_sweep, reader.has_swept) = (true, false);
            self.sweep_epoch += 1;
        } else if batch.sweep == Sweep::Done {
            (reader.owes_sweep, reader.has_swept) = (false, false);
        }
        if let Some(mark) = mark {
            (reader.passed, reader.told) = (mark, mark);
        }
        if batch.position.is_some() {
            (reader.has_moved, reader.stored_at_ms) = (false, now_ms);
        }
        reader.has_moved |= batch.item_bytes() > 0;
        if batch.ticket.is_some() {
            reader.trusted_until_ms = ticket_at_ms + receipt.max_lag_ms;
        }
    }
}

/// Puts one shard's changes from the entry `cursor` on into a batch, and says where it stopped.
fn fill(
    batch: &mut Batch,
    log: &Log,
    mut cursor: u64,
    (table, shard): (usize, u16),
    source: u64,
) -> u64 {
    let mut span = 0;
    while batch.item_bytes() < BATCH_BYTES
        && (span < SPAN_BYTES || batch.item_bytes() == 0)
        && let Some(entry) = log.get(cursor)
    {
        cursor += 1;
        match entry {
            Entry::Rows(rows) => {
                span += rows.bytes();
                for (change, item) in rows.of(table, shard) {
                    batch.push(item);
                    batch.deletions += u64::from(change == Change::Deleted);
                }
            }
            Entry::Truncated { table: emptied } if *emptied == table => {
                batch.sweep = Sweep::Truncated
            }
            Entry::Gap { table: missed, cause } if *missed == table => {
                batch.reset = Some(Reset::new(source, cause));
            }
            _ => {}
        }
    }
    cursor
}
