//! `pbf rebuild`: begin, wait, load, commit.
//!
//! The order is what keeps every row. From `PBF.BEGIN` on, the server copies live adds into the
//! build. A row whose add came earlier is in the query's snapshot, provided that its transaction
//! ended during the wait. No shard is committed until all of them are loaded.

use crate::args::Rebuild;
use crate::build::{Builds, Size};
use crate::error::{Error, Result};
use crate::follow::ask;
use crate::input::{Ending, Sink};
use crate::link::Link;
use crate::loader::Loader;
use crate::outcome::{self, Status, Words};
use crate::target::Target;
use crate::terminal::{self, count};
use crate::{interrupt, stats};
use std::time::{Duration, Instant};

const WORDS: Words = Words {
    done: "wholly new",
    failed: "wholly old",
    unknown: "either wholly old or wholly new (the commit got no reply)",
};

/// Where a rebuild gets its ids.
pub trait Source {
    /// What the source can tell. `asked` is what the user's flags say, which comes first.
    fn size(&mut self, _target: &Target, asked: Size) -> Result<Size> {
        Ok(asked)
    }

    /// A guess at the number of ids, for the progress bar.
    fn expected(&self, target: &Target) -> u64 {
        target.items()
    }

    /// For `GUARD.CONFIG`, before any id is loaded.
    fn settings(&self) -> &[(String, String)] {
        &[]
    }

    /// Waits until the transactions that are open now have ended. Every build has begun.
    fn wait(&mut self) -> Result<()>;

    /// Pushes every id. Only text can end in the middle of a line.
    fn read(&mut self, loader: &mut Loader) -> Result<Ending>;
}

/// An error means that no filter was replaced.
pub fn replace(
    link: &mut Link,
    args: &Rebuild,
    target: &mut Target,
    source: &mut dyn Source,
) -> Result<Status> {
    if ask::is_followed(target) {
        terminal::warn(format!("{target} is followed: its follower reads the ids and sizes it"));
        return ask::rebuild(link, target);
    }
    let exact = (args.exact || args.no_exact).then_some(args.exact);
    let asked = Size { capacity: args.capacity, error: args.error, exact };
    let size = source.size(target, asked)?;
    if size.capacity.is_none() {
        target.must_exist()?;
    }

    let builds = match Builds::begin(link, target, &size) {
        Ok(builds) => builds,
        Err(error) => return Ok(give_up(target, error)),
    };
    let Filled { sent, ids, time } = match fill(link, args, target, &builds, source) {
        Ok(filled) => filled,
        Err(error) => {
            let status = give_up(target, error);
            builds.abort(link);
            return Ok(status);
        }
    };

    let results = builds.commit(link, &sent, !args.no_enforce);
    let status = outcome::report(target, &results, &WORDS);
    if status == Status::Done {
        let summary = format!("Rebuilt {target}: {}; {}", terminal::pace(ids, time), WORDS.done);
        let takes_default_rate =
            size.capacity.is_some() && size.error.or(target.error_rate()).is_none();
        stats::conclude(link, target, &summary, takes_default_rate);
    }
    Ok(status)
}

fn give_up(target: &Target, error: Error) -> Status {
    // Ctrl-C also hits COMMAND, whose failure is then only a symptom.
    terminal::warn(interrupt::check().err().unwrap_or(error));
    terminal::warn(format!("{target} is {}", WORDS.failed));
    Status::Failed
}

struct Filled {
    /// The items that each filter got.
    sent: Vec<u64>,
    ids: u64,
    time: Duration,
}

fn fill(
    link: &mut Link,
    args: &Rebuild,
    target: &Target,
    builds: &Builds,
    source: &mut dyn Source,
) -> Result<Filled> {
    if let settings @ [_, ..] = source.settings() {
        target.ask_each::<()>(link, |_, filter| {
            filter.command("GUARD.CONFIG").arg(settings).clone()
        })?;
    }
    source.wait()?;
    let start = Instant::now();
    let mut loader = builds.loader(link, source.expected(target))?;
    let ending = source.read(&mut loader)?;
    loader.flush()?;

    let filled = Filled { sent: loader.sent(), ids: loader.ids(), time: start.elapsed() };
    let sample = loader.into_sample();
    let doubt = match looks_incomplete(filled.ids, target.items(), args.max_shrink, ending) {
        _ if args.force => None,
        None => sample.doubt(link, target, filled.ids)?,
        doubt => doubt,
    };
    doubt.map_or(Ok(filled), |doubt| {
        Err(Error::new(format!("{doubt}; if that is right, give --force")))
    })
}

/// A pipeline or a script can lose its query halfway and still exit with 0.
fn looks_incomplete(ids: u64, held: u64, max_shrink: f64, ending: Ending) -> Option<String> {
    let read = format!("read {}", count(ids, "id"));
    let holds = format!("the filter holds ({})", count(held, "id"));
    let shrink = 100.0 * held.saturating_sub(ids) as f64 / held.max(1) as f64;
    if ids == 0 {
        Some("read no ids".into())
    } else if shrink > max_shrink {
        Some(format!("{read}, {shrink:.1}% fewer than {holds}, past --max-shrink {max_shrink}"))
    } else if ids < held && ending == Ending::MidLine {
        Some(format!("{read}, fewer than {holds}, and they stopped in the middle of a line"))
    } else {
        None
    }
}
