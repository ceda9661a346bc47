//! A commit is in the log before other sessions see it: for a moment, or for as long as a
//! synchronous standby stalls. A reader in between would cache the old row after its invalidation.

use super::connection::{Connection, malformed};
use crate::error::Result;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Visibility {
    /// The latest. When the stream is behind, one answers for many commits.
    snapshot: Option<Snapshot>,
    unseen: Vec<u32>,
}

/// The log has only the lower half of a transaction's id, which wraps around.
struct Snapshot {
    next: u32,
    running: Vec<u32>,
}

impl Visibility {
    pub fn expect(&mut self, xid: u32) {
        if !self.snapshot.as_ref().is_some_and(|snapshot| snapshot.sees(xid)) {
            self.unseen.push(xid);
        }
    }

    /// Whether all that were expected are visible within about this time.
    pub fn wait(&mut self, sql: &mut Connection, patience: Duration) -> Result<bool> {
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        while !self.unseen.is_empty() {
            let text = sql.query("SELECT pg_current_snapshot()", &[])?.concat();
            let snapshot = Snapshot::parse(&text).ok_or_else(|| sql.failed(&malformed()))?;
            self.unseen.retain(|xid| !snapshot.sees(*xid));
            self.snapshot = Some(snapshot);
            if self.unseen.is_empty() || start.elapsed() >= patience {
                break;
            }
            std::thread::sleep(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
        Ok(self.unseen.is_empty())
    }

    /// Called now and then, so that no snapshot grows old enough for ids to wrap past it.
    pub fn forget(&mut self) {
        self.snapshot = None;
    }
}

impl Snapshot {
    /// `10:20:10,14,15`.
    fn parse(text: &str) -> Option<Self> {
        let ids = text.split([':', ',']).filter(|id| !id.is_empty());
        let ids: Vec<u32> =
            ids.map(|id| Some(id.parse::<u64>().ok()? as u32)).collect::<Option<_>>()?;
        let (&[_oldest, next], running) = ids.split_first_chunk()?;
        Some(Self { next, running: running.into() })
    }

    fn sees(&self, xid: u32) -> bool {
        (xid.wrapping_sub(self.next) as i32) < 0 && !self.running.contains(&xid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_sees_across_the_wrap_of_ids() {
        let snapshot = Snapshot::parse("4294967290:4294967302:4294967290,4294967300").unwrap();
        let seen = [u32::MAX - 5, u32::MAX, 3, 4, 5, 6, 7].map(|xid| snapshot.sees(xid));
        assert_eq!(seen, [false, true, true, false, true, false, false]);
    }
}
