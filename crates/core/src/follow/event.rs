//! What a database's log tells the follower. Tables are numbered as the filters are configured.

/// A place in a database's log. Only its source can read it, and nobody orders two of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position(pub Vec<u8>);

impl Position {
    /// Room for the GTID set of some hundreds of servers.
    pub const MAX_BYTES: usize = 64 << 10;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Committed changes, in the log's order. A run may span commits, or be a part of one.
    Rows(Rows),
    /// The table was emptied.
    Truncated { table: usize },
    /// The log does not tell all that happened to the table here, so it must be read again.
    Gap { table: usize, cause: String },
    /// The stream has yielded every commit that was visible when the mark `nonce` was asked for.
    /// A stream that resumes from `position` yields at least all that follows this event.
    Mark { nonce: u64, position: Position },
    /// The position with this index, among those to resume from, is in this server's history, and
    /// every commit after it is still to come.
    Joined { from: usize },
    /// The log does not reach back to the position with this index, or never held it.
    Refused { from: usize, cause: String },
}

/// What became of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A row with it was inserted or updated.
    Written,
    /// Its row was deleted, or now has another item.
    Deleted,
}

/// Changed items, packed so that a row costs no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    items: Vec<u8>,
    pub(super) rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Row {
    start: u32,
    end: u32,
    pub table: u32,
    pub change: Change,
}

impl Rows {
    const FULL_BYTES: usize = 64 << 10;

    /// A row whose item has two spellings is pushed once for each.
    #[inline]
    pub fn push(&mut self, table: usize, change: Change, item: &[u8]) {
        let start = self.items.len() as u32;
        self.items.extend_from_slice(item);
        self.rows.push(Row { start, end: self.items.len() as u32, table: table as u32, change });
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether it is time to hand these on.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes() >= Self::FULL_BYTES
    }

    pub fn bytes(&self) -> usize {
        self.items.len() + self.rows.len() * size_of::<Row>()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Change, &[u8])> {
        self.rows.iter().map(|row| (row.table as usize, row.change, self.item(row)))
    }

    pub(super) fn item(&self, row: &Row) -> &[u8] {
        &self.items[row.start as usize..row.end as usize]
    }
}
