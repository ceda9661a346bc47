//! The SQL database: the truth that the cache is judged by.

/// An item, a row and a cache key at once.
pub type Id = usize;

/// Ids below this come and go as rows.
pub const ROWS: Id = 40;
/// The rest are invented.
pub const IDS: Id = 400;

#[derive(Clone, Copy, Default)]
pub struct Row {
    pub exists: bool,
    /// Rises with every commit, a deletion too.
    pub version: u64,
}

pub struct Database {
    pub rows: Vec<Row>,
    /// The open transactions, by number.
    open: Vec<u64>,
    pub next_transaction: u64,
}

impl Database {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        let row = |id| Row { exists: id < ROWS && rng.bool(), version: 0 };
        Self { rows: (0..IDS).map(row).collect(), open: Vec::new(), next_transaction: 0 }
    }

    pub fn begin(&mut self) -> u64 {
        self.open.push(self.next_transaction);
        self.next_transaction += 1;
        self.next_transaction - 1
    }

    pub fn end(&mut self, transaction: u64) {
        self.open.retain(|&open| open != transaction);
    }

    pub fn has_open_before(&self, transaction: u64) -> bool {
        self.open.iter().any(|&open| open < transaction)
    }

    pub fn write(&mut self, id: Id, exists: bool) {
        self.rows[id] = Row { exists, version: self.rows[id].version + 1 };
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        (0..ROWS).filter(|&id| self.rows[id].exists)
    }
}
