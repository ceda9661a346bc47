//! Sorts ids by shard and packs them into `PBF.LOAD` commands.

use crate::error::{Error, Result};
use crate::input::Sink;
use crate::link::{Link, Pipeline, Request};
use crate::target::Target;
use crate::terminal;
use cacheguard_core::filter::Shard;
use cacheguard_core::guard::ItemRule;
use indicatif::ProgressBar;
use redis::Cmd;

/// The weight at which a batch is sent: some 10,000 short ids, a fraction of a millisecond's work.
const BATCH_WEIGHT: usize = 128 << 10;

/// The weight of all unsent batches. With thousands of shards, each batch is smaller.
const TOTAL_WEIGHT: usize = 16 << 20;

/// The first ids each touch fresh pages of the filter, which costs the server a hundred times more.
/// So batches start at this weight and grow by this share of all that was sent, one at a time.
const FIRST_WEIGHT: usize = 1 << 10;
const GROWTH_DIVISOR: usize = 128;

/// What an id weighs beyond its bytes, as a line and as an argument of its own.
const LINE_WEIGHT: usize = 4;
const ITEM_WEIGHT: usize = 32;

pub struct Loader<'a> {
    pipeline: Pipeline<'a>,
    lanes: Vec<Lane<'a>>,
    batch_weight: usize,
    sent_weight: usize,
    progress: ProgressBar,
    second_spellings: u64,
}

/// The ids on their way to one filter.
#[derive(Default)]
struct Lane<'a> {
    key: &'a [u8],
    build: Option<u64>,
    rule: ItemRule,
    lines: Vec<u8>,
    line_count: u64,
    /// A command for the ids that `LINES` would alter.
    items: Option<Cmd>,
    item_count: u64,
    weight: usize,
    sent: u64,
}

impl<'a> Loader<'a> {
    /// Loads each filter's build, or the live filters if `builds` is empty.
    pub fn new(
        link: &'a mut Link,
        target: &'a Target,
        builds: &[u64],
        expected: u64,
    ) -> Result<Self> {
        let mut lanes = Vec::new();
        for (index, filter) in target.filters.iter().enumerate() {
            let (build, rule) = (builds.get(index).copied(), filter.rule(link)?);
            lanes.push(Lane { key: &filter.key, build, rule, ..Lane::default() });
        }
        Ok(Self {
            pipeline: Pipeline::new(link),
            batch_weight: BATCH_WEIGHT.min(TOTAL_WEIGHT / lanes.len()),
            sent_weight: 0,
            lanes,
            progress: terminal::progress(expected),
            second_spellings: 0,
        })
    }

    pub fn ids(&self) -> u64 {
        self.sent().iter().sum::<u64>().saturating_sub(self.second_spellings)
    }

    /// The items sent to each filter. After a flush, all of them have arrived.
    pub fn sent(&self) -> Vec<u64> {
        self.lanes.iter().map(|lane| lane.sent).collect()
    }

    fn is_starting(&self) -> bool {
        self.sent_weight / GROWTH_DIVISOR < BATCH_WEIGHT
    }

    #[inline]
    fn send_if_full(&mut self, index: usize) -> Result<()> {
        let full = (self.sent_weight / GROWTH_DIVISOR).max(FIRST_WEIGHT).min(self.batch_weight);
        if self.lanes[index].weight < full {
            return Ok(());
        }
        self.send(index)?;
        if self.is_starting() { self.pipeline.drain() } else { Ok(()) }
    }

    fn send(&mut self, index: usize) -> Result<()> {
        let lane = &mut self.lanes[index];
        let weight = std::mem::take(&mut lane.weight);
        self.sent_weight += weight;
        let lines = (lane.line_count > 0).then(|| {
            let mut cmd = lane.command("LINES");
            cmd.arg(&lane.lines);
            cmd
        });
        lane.lines.clear();
        // One very long id must not leave a large buffer behind in every lane.
        lane.lines.shrink_to(2 * self.batch_weight);
        for (cmd, count) in
            [(lines, &mut lane.line_count), (lane.items.take(), &mut lane.item_count)]
        {
            let Some(cmd) = cmd else { continue };
            let count = std::mem::take(count);
            lane.sent += count;
            self.progress.inc(count);
            self.pipeline.send(Request { key: lane.key, cmd, count, weight })?;
        }
        Ok(())
    }
}

impl Sink for Loader<'_> {
    #[inline]
    fn push(&mut self, id: &[u8]) -> Result<()> {
        let index = match self.lanes.len() {
            1 => 0,
            shards => Shard::of(id, shards as u16).into(),
        };
        let lane = &mut self.lanes[index];
        lane.rule.check(id).map_err(|flaw| Error::Rule(flaw.to_string()))?;
        lane.push(id);
        self.send_if_full(index)
    }

    /// A build replaces what the application added, so it must hold whichever spelling that was.
    fn push_padded(&mut self, id: &[u8]) -> Result<()> {
        if self.lanes[0].build.is_none() {
            return Ok(());
        }
        match self.push(id) {
            Err(Error::Rule(_)) => Ok(()),
            pushed => pushed.map(|()| self.second_spellings += 1),
        }
    }

    fn takes_runs(&self) -> bool {
        !self.is_starting() && matches!(&self.lanes[..], [lane] if lane.rule == ItemRule::default())
    }

    fn push_run(&mut self, lines: &[u8], count: u64) -> Result<()> {
        let lane = &mut self.lanes[0];
        lane.lines.extend_from_slice(lines);
        lane.line_count += count;
        lane.weight += lines.len() + count as usize * LINE_WEIGHT;
        self.send_if_full(0)
    }

    fn flush(&mut self) -> Result<()> {
        (0..self.lanes.len()).try_for_each(|index| self.send(index))?;
        self.pipeline.drain()
    }
}

impl Lane<'_> {
    #[inline]
    fn push(&mut self, id: &[u8]) {
        // LINES skips empty lines and strips a CR before the LF.
        if matches!(id.last(), None | Some(b'\r')) {
            let mut cmd = self.items.take().unwrap_or_else(|| self.command("ITEMS"));
            cmd.arg(id);
            self.items = Some(cmd);
            self.item_count += 1;
            self.weight += id.len() + ITEM_WEIGHT;
        } else {
            self.lines.extend_from_slice(id);
            self.lines.push(b'\n');
            self.line_count += 1;
            self.weight += id.len() + 1 + LINE_WEIGHT;
        }
    }

    fn command(&self, form: &str) -> Cmd {
        let mut cmd = redis::cmd("PBF.LOAD");
        cmd.arg(self.key).arg(self.build.map(|id| ("BUILD", id))).arg(form);
        cmd
    }
}
