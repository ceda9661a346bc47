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
    rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Row {
    start: u32,
    end: u32,
    table: u16,
    /// Known once the rows are sorted.
    shard: u16,
    change: Change,
}

impl Rows {
    const FULL_BYTES: usize = 64 << 10;

    /// A row whose item has two spellings is pushed once for each.
    #[inline]
    pub fn push(&mut self, table: usize, change: Change, item: &[u8]) {
        let start = self.items.len() as u32;
        self.items.extend_from_slice(item);
        let end = self.items.len() as u32;
        self.rows.push(Row { start, end, table: table as u16, shard: 0, change });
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

    /// Orders the rows by table and shard, and gives back the memory that they do not use.
    pub(super) fn sort(&mut self, shard_of: impl Fn(usize, &[u8]) -> u16) {
        for row in &mut self.rows {
            row.shard =
                shard_of(row.table.into(), &self.items[row.start as usize..row.end as usize]);
        }
        self.rows.sort_unstable_by_key(|row| (row.table, row.shard));
        self.rows.shrink_to_fit();
        self.items.shrink_to_fit();
    }

    /// The rows of one shard, after [`Rows::sort`].
    pub(super) fn of(
        &self,
        table: usize,
        shard: u16,
    ) -> impl ExactSizeIterator<Item = (Change, &[u8])> {
        let wanted = (table as u16, shard);
        let rows = &self.rows[self.rows.partition_point(|row| (row.table, row.shard) < wanted)..];
        let rows = &rows[..rows.partition_point(|row| (row.table, row.shard) == wanted)];
        rows.iter().map(|row| (row.change, self.item(row)))
    }

    fn item(&self, row: &Row) -> &[u8] {
        &self.items[row.start as usize..row.end as usize]
    }
}
