//! Following a database's log, with no I/O and no knowledge of any database.

mod event;

pub use event::{Change, Event, Position, Rows};
