//! All that the follower knows of a database.
//!
//! A source is made for a list of tables, one for each filter, and they go by their index in it.
//! After any error the follower drops the whole [`Session`] and opens another, so a source never
//! reconnects or retries.

use crate::db::item::Form;
pub use crate::db::size::Size;
use crate::error::Result;
use crate::input::Sink;
pub use cacheguard_core::follow::{Change, Event, Position, Rows};
use std::time::Duration;

/// Something for each table, or why that table cannot be followed and what mends it.
pub type EachTable<T> = Vec<std::result::Result<T, String>>;

/// Bytes that change whenever rows may have come or changed their items unseen by the log: they
/// name the server, the table, its partitions, the publication, the column types and the item's
/// template. They stay the same across a restart, and a failover that keeps the log.
pub type Identity = Vec<u8>;

/// Each call makes its own connections, and several threads call at once.
pub trait Source: Send + Sync {
    /// Checks the server, the role and the tables, and gives the forms of each one's items. It
    /// creates nothing.
    fn check(&self) -> Result<EachTable<Vec<Form>>>;

    /// Creates what is missing on the server, takes the log from any other reader of ours, and
    /// starts to stream the tables that can be followed.
    ///
    /// `from` holds distinct positions in no order, perhaps none, and perhaps another source's
    /// or damaged. Before its first [`Event::Mark`], the stream yields one [`Event::Joined`] or
    /// [`Event::Refused`] for each. By that mark, every commit that it left out is visible.
    fn open(&self, from: &[Position]) -> Result<Session>;

    fn size(&self, table: usize) -> Result<Size>;

    /// Gives `sink` the item of every row in a snapshot taken now. It need not wait for open
    /// transactions, since the stream brings those. An error from `sink` ends it.
    fn scan(&self, table: usize, sink: &mut dyn Sink) -> Result<()>;

    /// Drops what [`Source::open`] created, if it is there.
    fn unfollow(&self) -> Result<()>;
}

/// The stream and the marker each get a thread.
pub struct Session {
    /// The tables as the stream decodes them.
    pub identities: EachTable<Identity>,
    pub stream: Box<dyn Stream>,
    pub marker: Box<dyn Marker>,
}

pub trait Stream: Send {
    /// The next event, or `None` if there was none for about `patience`. Rows are yielded when
    /// [`Rows::is_full`], and as soon as no more can be read without waiting. Only this session's
    /// marks are yielded, in the order in which they were asked for.
    fn next(&mut self, patience: Duration) -> Result<Option<Event>>;

    /// Whether other sessions can see every commit of which anything was yielded, waiting about
    /// `patience` for it. It is asked after every event, so it must cost nothing when no commit
    /// is new.
    fn is_visible(&mut self, patience: Duration) -> Result<bool>;

    /// Keeps the connection alive. It is called about once a second, also while the follower has
    /// no room for events. The log before `done`, the position of a mark that is some minutes
    /// old, will not be asked for again.
    fn confirm(&mut self, done: Option<&Position>) -> Result<()>;
}

pub trait Marker: Send {
    /// Marks the database's present, so that the stream yields [`Event::Mark`] with this nonce
    /// even if nobody writes. Then reads the tables' identities from the catalog. It is called
    /// about five times a second, and must fail in some seconds if the server does not answer.
    fn mark(&mut self, nonce: u64) -> Result<EachTable<Identity>>;
}
