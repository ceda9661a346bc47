//! Keeps track of the transaction that the binlog is in, and hands on what it did when it commits.
//!
//! The binlog has a transaction only once it commits, but for XA: that is logged when it is prepared,
//! and a later `XA COMMIT` has no rows. So its changes are held until then.

use super::events::Begin;
use super::gtid::Origin;
use super::place::Witness;
use super::queue::Queue;
use crate::follow::source::Event;
use std::collections::HashMap;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// For all prepared transactions together. One that does not fit leads to a rebuild.
const MAX_HELD_BYTES: usize = 8 << 20;

/// What holding a transaction or an event costs, beside its rows.
const OVERHEAD_BYTES: usize = 256;

pub struct Transactions {
    queue: Arc<Queue>,
    current: Option<Current>,
    prepared: HashMap<Vec<u8>, Held>,
    held_bytes: usize,
}

struct Current {
    begin: Begin,
    /// A hash of its first change, where its time is too coarse to tell it from another.
    stamp: Option<u64>,
    xid: Vec<u8>,
    /// `None` once it has proved too large to hold.
    held: Option<Held>,
}

#[derive(Default)]
struct Held {
    events: Vec<Event>,
    bytes: usize,
}

impl Transactions {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { queue, current: None, prepared: HashMap::new(), held_bytes: 0 }
    }

    pub fn begin(&mut self, begin: Begin) {
        self.end();
        let stamp = matches!(begin.gtid.origin, Origin::MySql { .. }).then_some(begin.time);
        self.current = Some(Current { begin, stamp, xid: Vec::new(), held: Some(Held::default()) });
    }

    pub fn end(&mut self) {
        if let Some(Current { begin, stamp, .. }) = self.current.take() {
            self.queue.pass(Witness { gtid: begin.gtid, stamp: stamp.unwrap_or(begin.time) });
        }
    }

    /// Ends a transaction that is one statement.
    pub fn end_if_single(&mut self) {
        if self.current.as_ref().is_some_and(|current| current.begin.is_single) {
            self.end();
        }
    }

    /// Hears of the bytes of a change, to any table.
    pub fn note(&mut self, change: &[u8]) {
        if let Some(Current { begin, stamp, .. }) = &mut self.current {
            stamp.get_or_insert_with(|| xxh3_64_with_seed(change, begin.time));
        }
    }

    pub fn emit(&mut self, event: Event) {
        match &mut self.current {
            Some(Current { begin: Begin { is_xa: true, .. }, held, .. }) => {
                let Some(Held { events, bytes }) = held else { return };
                *bytes +=
                    OVERHEAD_BYTES + if let Event::Rows(rows) = &event { rows.bytes() } else { 0 };
                events.push(event);
                if self.held_bytes + *bytes > MAX_HELD_BYTES {
                    *held = None;
                }
            }
            current => self.queue.push(event, current.as_ref().map(|c| &c.begin.gtid)),
        }
    }

    /// Takes a statement if it is one that steers a transaction. `Some(false)` means that it
    /// commits changes that are not known.
    pub fn steer(&mut self, statement: &[u8]) -> Option<bool> {
        let current = self.current.as_mut()?;
        if statement == b"BEGIN" || statement.starts_with(b"XA START ") {
            current.begin.is_single = false;
            current.begin.is_xa = statement != b"BEGIN";
        } else if statement == b"COMMIT" || statement == b"ROLLBACK" {
            current.begin.is_single = true;
        } else if let Some(xid) = statement.strip_prefix(b"XA END ") {
            current.xid = xid.into();
        } else if let Some(xid) = statement.strip_prefix(b"XA ROLLBACK ") {
            self.release(xid);
        } else if let Some(xid) = statement.strip_prefix(b"XA COMMIT ") {
            let held = self.release(xid);
            return Some(self.commit(held, xid));
        } else {
            return None;
        }
        Some(true)
    }

    /// The rows of an XA transaction are over. False means that it commits changes that are not known.
    pub fn prepare(&mut self, is_commit: bool) -> bool {
        let Some(current) = &mut self.current else { return false };
        current.begin.is_xa = false;
        let (held, xid) = (current.held.take(), std::mem::take(&mut current.xid));
        if is_commit {
            return self.commit(held, &xid);
        }
        self.release(&xid);
        if let Some(held) = held.filter(|_| self.held_bytes < MAX_HELD_BYTES) {
            self.held_bytes += held.bytes + OVERHEAD_BYTES;
            self.prepared.insert(xid, held);
        }
        true
    }

    fn release(&mut self, xid: &[u8]) -> Option<Held> {
        self.prepared.remove(xid).inspect(|held| self.held_bytes -= held.bytes + OVERHEAD_BYTES)
    }

    fn commit(&mut self, held: Option<Held>, xid: &[u8]) -> bool {
        let is_known = held.is_some();
        let gtid = self.current.as_ref().map(|current| &current.begin.gtid);
        if held.as_ref().is_none_or(|held| !held.events.is_empty()) {
            self.queue.note_xa_commit(xid);
        }
        held.into_iter()
            .flat_map(|held| held.events)
            .for_each(|event| self.queue.push(event, gtid));
        is_known
    }
}
