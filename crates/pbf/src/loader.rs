//! Sorts ids by shard and packs them into `PBF.LOAD` commands.

use crate::error::{Error, Result};
use crate::input::Sink;
use crate::sample::Sample;
use crate::target::Target;
use crate::terminal;
use cacheguard::link::{Link, Pipeline, Request};
use cacheguard_core::filter::Shard;
use cacheguard_core::guard::ItemRule;
use indicatif::ProgressBar;
use redis::Value;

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

/// The most weight in flight. A server runs all the commands that it has read before it serves
/// anyone else, so this bounds what other clients wait: about a millisecond.
const WINDOW: usize = 256 << 10;

/// The weight that a command has by itself.
const COMMAND_WEIGHT: usize = 512;

pub struct Loader<'a> {
    pipeline: Pipeline<'a, Batch<'a>>,
    weight_in_flight: usize,
    lanes: Vec<Lane<'a>>,
    batch_weight: usize,
    sent_weight: usize,
    progress: ProgressBar,
    second_spellings: u64,
    sample: Sample,
}

/// A command in flight.
struct Batch<'a> {
    key: &'a [u8],
    count: u64,
    /// The server's work, on the scale of bytes.
    weight: usize,
}

/// The ids on their way to one filter.
#[derive(Default)]
struct Lane<'a> {
    key: &'a [u8],
    build: Option<u64>,
    is_left_out: bool,
    rule: ItemRule,
    lines: Vec<u8>,
    line_count: u64,
    /// The ids that `LINES` would alter.
    items: Vec<Vec<u8>>,
    batches: u64,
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
        for (index, (filter, rule)) in target.filters.iter().zip(target.rules(link)?).enumerate() {
            let build = builds.get(index).copied();
            lanes.push(Lane { key: &filter.key, build, rule, ..Lane::default() });
        }
        Ok(Self::with_lanes(link, lanes, expected))
    }

    /// Loads the shards that have a key and a build here, and drops the others' ids. It applies no
    /// format rule: a row that breaks one must not keep a follower from the rest.
    pub fn for_some(link: &'a mut Link, builds: &[Option<(&'a [u8], u64)>], expected: u64) -> Self {
        let lane = |build: &Option<(&'a [u8], u64)>| match *build {
            Some((key, id)) => Lane { key, build: Some(id), ..Lane::default() },
            None => Lane { is_left_out: true, ..Lane::default() },
        };
        Self::with_lanes(link, builds.iter().map(lane).collect(), expected)
    }

    fn with_lanes(link: &'a mut Link, lanes: Vec<Lane<'a>>, expected: u64) -> Self {
        Self {
            pipeline: Pipeline::new(link),
            weight_in_flight: 0,
            batch_weight: BATCH_WEIGHT.min(TOTAL_WEIGHT / lanes.len()),
            sent_weight: 0,
            lanes,
            progress: terminal::progress(expected),
            second_spellings: 0,
            sample: Sample::new(),
        }
    }

    pub fn ids(&self) -> u64 {
        self.sent().iter().sum::<u64>().saturating_sub(self.second_spellings)
    }

    /// The items sent to each filter. After a flush, all of them have arrived.
    pub fn sent(&self) -> Vec<u64> {
        self.lanes.iter().map(|lane| lane.sent).collect()
    }

    /// Frees the link, and gives a sample of the ids.
    pub fn into_sample(self) -> Sample {
        self.sample
    }

    #[inline(always)]
    fn route(&mut self, id: &[u8], has_line_feed: bool) -> Result<()> {
        let index = match self.lanes.len() {
            1 => 0,
            shards => Shard::of(id, shards as u16).into(),
        };
        let lane = &mut self.lanes[index];
        if lane.is_left_out {
            return Ok(());
        }
        lane.rule.check(id).map_err(|flaw| Error::Rule(flaw.to_string()))?;
        lane.push(id, has_line_feed);
        self.send_if_full(index)
    }

    fn is_starting(&self) -> bool {
        self.sent_weight / GROWTH_DIVISOR < BATCH_WEIGHT
    }

    #[inline(always)]
    fn send_if_full(&mut self, index: usize) -> Result<()> {
        let full = (self.sent_weight / GROWTH_DIVISOR).max(FIRST_WEIGHT).min(self.batch_weight);
        if self.lanes[index].weight < full {
            return Ok(());
        }
        self.send(index)?;
        if self.is_starting() { self.receive_down_to(0) } else { Ok(()) }
    }

    fn send(&mut self, index: usize) -> Result<()> {
        let lane = &mut self.lanes[index];
        let weight = std::mem::take(&mut lane.weight);
        self.sent_weight += weight;
        let mut batches = Vec::new();
        if lane.line_count > 0 {
            batches
                .push((lane.request("LINES", &lane.lines), std::mem::take(&mut lane.line_count)));
            lane.batches += 1;
            lane.lines.clear();
            // One very long id must not leave a large buffer behind in every lane.
            lane.lines.shrink_to(2 * self.batch_weight);
        }
        if !lane.items.is_empty() {
            let items = std::mem::take(&mut lane.items);
            batches.push((lane.request("ITEMS", &items), items.len() as u64));
            lane.batches += 1;
        }
        let key = lane.key;
        for (request, count) in batches {
            self.receive_down_to(WINDOW)?;
            self.lanes[index].sent += count;
            self.progress.inc(count);
            let weight = weight + COMMAND_WEIGHT;
            self.weight_in_flight += weight;
            self.pipeline.send(request, Batch { key, count, weight });
        }
        Ok(())
    }

    fn receive_down_to(&mut self, weight: usize) -> Result<()> {
        while self.weight_in_flight > weight
            && let Some((batch, reply)) = self.pipeline.receive()
        {
            self.weight_in_flight -= batch.weight;
            let reply = reply.map_err(|error| Error::about(batch.key, error))?;
            if reply != Value::Int(batch.count as i64) {
                return Err(Error::new(format!(
                    "sent {} ids; the reply was {reply:?}",
                    batch.count
                )));
            }
        }
        Ok(())
    }
}

impl Sink for Loader<'_> {
    #[inline]
    fn push(&mut self, id: &[u8]) -> Result<()> {
        self.route(id, has_line_feed(id)).map(|()| self.sample.offer(id))
    }

    #[inline(always)]
    fn push_line(&mut self, id: &[u8]) -> Result<()> {
        self.route(id, false).map(|()| self.sample.offer(id))
    }

    fn push_also(&mut self, id: &[u8]) -> Result<()> {
        match self.route(id, has_line_feed(id)) {
            Err(Error::Rule(_)) => Ok(()),
            pushed => pushed.map(|()| self.second_spellings += 1),
        }
    }

    /// A build replaces what the application added, so it must hold whichever spelling that was.
    fn push_padded(&mut self, id: &[u8]) -> Result<()> {
        if self.lanes.iter().any(|lane| lane.build.is_some()) { self.push_also(id) } else { Ok(()) }
    }

    fn takes_runs(&self) -> bool {
        !self.is_starting() && matches!(&self.lanes[..], [lane] if lane.rule == ItemRule::default())
    }

    fn push_run(&mut self, lines: &[u8], count: u64) -> Result<()> {
        self.sample.offer_lines(lines, count);
        let lane = &mut self.lanes[0];
        lane.lines.extend_from_slice(lines);
        lane.line_count += count;
        lane.weight += lines.len() + count as usize * LINE_WEIGHT;
        self.send_if_full(0)
    }

    fn flush(&mut self) -> Result<()> {
        (0..self.lanes.len()).try_for_each(|index| self.send(index))?;
        self.receive_down_to(0)
    }
}

impl Lane<'_> {
    #[inline(always)]
    fn push(&mut self, id: &[u8], has_line_feed: bool) {
        // LINES splits at each LF, skips empty lines and strips a CR before the LF.
        if matches!(id.last(), None | Some(b'\r')) || has_line_feed {
            self.items.push(id.into());
            self.weight += id.len() + ITEM_WEIGHT;
        } else {
            self.lines.extend_from_slice(id);
            self.lines.push(b'\n');
            self.line_count += 1;
            self.weight += id.len() + 1 + LINE_WEIGHT;
        }
    }

    /// A build counts each numbered batch once, however often it is sent.
    fn request(&self, form: &str, ids: impl redis::ToRedisArgs) -> Request {
        let mut cmd = redis::cmd("PBF.LOAD");
        cmd.arg(self.key).arg(self.build.map(|id| ("BUILD", id, "BATCH", self.batches)));
        Request::new(self.key, cmd.arg(form).arg(ids))
    }
}

/// Ids are short, and a call to `memchr` would cost more than it saves.
#[inline]
fn has_line_feed(id: &[u8]) -> bool {
    id.iter().fold(false, |found, &byte| found | (byte == b'\n'))
}
