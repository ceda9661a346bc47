//! The slow work that goes on beside the stream: rebuilds and sweeps.
//!
//! A lane is ready for either once it has passed a mark. Each change is then either visible, so
//! that a scan finds it and a reader caches nothing older, or still to come through the lane.

use super::Follower;
use super::lane::{Lane, Reader};

const MIN_PAUSE_MS: u64 = 500;
const MAX_PAUSE_MS: u64 = 300_000;

/// Work on some shards of one table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub table: usize,
    pub parts: Vec<Part>,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub lane: usize,
    pub shard: u16,
    pub claim: u64,
    epoch: u64,
}

/// Spaces out the runs of something that keeps being needed, or keeps failing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    pause_ms: u64,
    ended_at_ms: u64,
}

impl Backoff {
    pub fn allows(&self, now_ms: u64) -> bool {
        now_ms >= self.ended_at_ms + self.pause_ms
    }

    /// The pause starts as long as the run, and doubles until there has been some quiet.
    pub fn ran(&mut self, started_at_ms: u64, now_ms: u64) {
        let recurs = started_at_ms < self.ended_at_ms + 4 * self.pause_ms;
        let pause_ms = (now_ms - started_at_ms).max(if recurs { 2 * self.pause_ms } else { 0 });
        *self = Self { pause_ms: pause_ms.clamp(MIN_PAUSE_MS, MAX_PAUSE_MS), ended_at_ms: now_ms };
    }
}

impl Follower {
    /// For each part: begin a build under its claim and load a scan. Then ask for
    /// [`Follower::next_mark`], commit once the part [`Follower::has_passed`] it, and report
    /// [`Follower::built`].
    pub fn build_due(&mut self, table: usize, now_ms: u64) -> Option<Job> {
        self.tables[table].source.as_ref().ok()?;
        self.due(table, 0, now_ms, |lane, reader| {
            let worn = || Some(lane.receipt?.wear?.cause());
            Some((reader.lacks.as_deref().or_else(worn)?, lane.build_epoch))
        })
    }

    /// For each part: drop its cached keys under its claim, and report [`Follower::swept`].
    pub fn sweep_due(&mut self, table: usize, now_ms: u64) -> Option<Job> {
        self.tables[table].source.as_ref().ok()?;
        self.due(table, 1, now_ms, |lane, reader| {
            (reader.owes_sweep && !reader.has_swept).then_some(("", lane.sweep_epoch))
        })
    }

    /// A job costs the same for one shard as for all. So it waits until every lane that answers
    /// has been heard from, since the others may have met the same fate.
    fn due(
        &mut self,
        table: usize,
        kind: usize,
        now_ms: u64,
        need: impl for<'a> Fn(&Lane, &'a Reader) -> Option<(&'a str, u64)>,
    ) -> Option<Job> {
        let lanes = self.tables[table].lanes.clone().map(|index| (index, &self.lanes[index]));
        let mut answering = lanes.filter(|(_, lane)| !lane.is_stalled(now_ms));
        let mut needy = (answering.clone())
            .filter_map(|(index, lane)| {
                let (cause, epoch) = need(lane, lane.reader()?)?;
                Some((cause, Part { lane: index, shard: lane.shard, claim: lane.claim, epoch }))
            })
            .peekable();
        let Some(&(cause, _)) = needy.peek() else {
            self.tables[table].needed_at[kind] = None;
            return None;
        };
        let mark = *self.tables[table].needed_at[kind].get_or_insert_with(|| {
            self.is_mark_urgent = true;
            self.log.marks_asked + 1
        });
        if !answering.all(|(_, lane)| lane.reader().is_some_and(|reader| reader.passed >= mark)) {
            return None;
        }
        self.tables[table].needed_at[kind] = None;
        Some(Job { table, parts: needy.map(|(_, part)| part).collect(), cause: cause.into() })
    }

    /// The number of a mark that is yet to be made. A filter's position must not be older than its
    /// scan, or a database restored to a time between the two would pass for the same.
    pub fn next_mark(&mut self) -> u64 {
        self.is_mark_urgent = true;
        self.log.marks_asked + 1
    }

    /// `None` if the part's build is void, or its filter does not answer.
    pub fn has_passed(&self, part: Part, mark: u64, now_ms: u64) -> Option<bool> {
        let lane = &self.lanes[part.lane];
        let is_alive = lane.build_epoch == part.epoch && !lane.is_stalled(now_ms);
        lane.reader().filter(|_| is_alive).map(|reader| reader.passed >= mark)
    }

    pub fn built(&mut self, part: Part) {
        let lane = &mut self.lanes[part.lane];
        if lane.build_epoch == part.epoch {
            lane.receipt.iter_mut().for_each(|receipt| receipt.wear = None);
            lane.reader_mut().into_iter().for_each(Reader::complete);
            self.is_mark_urgent = true;
        }
    }

    pub fn swept(&mut self, part: Part) {
        let lane = &mut self.lanes[part.lane];
        if lane.sweep_epoch == part.epoch {
            lane.reader_mut().into_iter().for_each(|reader| reader.has_swept = true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Backoff;

    /// When runs of `run_ms` start, if one is needed again `quiet_ms` after each has ended.
    fn starts(run_ms: u64, quiet_ms: u64) -> Vec<u64> {
        let (mut backoff, mut now_ms) = (Backoff::default(), 0);
        let run = |_| {
            let start_ms = (now_ms..).find(|&at_ms| backoff.allows(at_ms)).unwrap();
            backoff.ran(start_ms, start_ms + run_ms);
            now_ms = start_ms + run_ms + quiet_ms;
            start_ms
        };
        (0..5).map(run).collect()
    }

    #[test]
    fn only_what_recurs_is_put_off() {
        assert_eq!(starts(0, 0), [0, 500, 1500, 3500, 7500]);
        assert_eq!(starts(1000, 0), [0, 2000, 5000, 10_000, 19_000]);
        assert_eq!(starts(0, 3000), [0, 3000, 6000, 9000, 12_000]);
    }
}
