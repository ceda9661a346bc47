//! `pbf rebuild`: begin, wait, load, commit.
//!
//! The order is what keeps every row. From `PBF.BEGIN` on, the server copies live adds into the
//! build. A row whose add came earlier is in the query's snapshot, provided that its transaction
//! ended during the grace period. No shard is committed until all of them are loaded.

use crate::args::Rebuild;
use crate::error::{Error, Result};
use crate::input::{self, Ending};
use crate::link::Link;
use crate::loader::Loader;
use crate::outcome::{self, Status, Words};
use crate::target::{Filter, State, Target};
use crate::terminal::{self, count};
use crate::{interrupt, stats};
use std::ffi::OsString;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const WORDS: Words = Words {
    done: "wholly new",
    failed: "wholly old",
    unknown: "either wholly old or wholly new (the commit got no reply)",
};

/// Dropping a build only frees its memory early, which is not worth a long wait.
const ABORT_PATIENCE: Duration = Duration::from_secs(1);

pub fn run(link: &mut Link, args: &Rebuild) -> Result<Status> {
    let target = Target::find(link, &args.filter)?;
    if args.capacity.is_none() {
        target.must_exist()?;
    }

    let mut builds = Vec::new();
    let Filled { sent, ids, time } = match fill(link, &target, args, &mut builds) {
        Ok(filled) => filled,
        Err(error) => {
            // Ctrl-C also hits COMMAND, whose failure is then only a symptom.
            terminal::warn(interrupt::check().err().unwrap_or(error));
            abort(link, target.filters.iter().zip(builds));
            terminal::warn(format!("{target} is {}", WORDS.failed));
            return Ok(Status::Failed);
        }
    };

    // From here on, an interruption or a failed shard is no reason to leave the others old.
    let results: Vec<Result<()>> = (target.filters.iter().zip(&builds).zip(&sent))
        .map(|((filter, build), ids)| {
            let mut commit = filter.command("PBF.COMMIT");
            commit.arg(build).arg(ids).arg(args.no_enforce.then_some("NOENFORCE"));
            link.call(&filter.key, &commit)
        })
        .collect();
    let refused = (target.filters.iter().zip(builds).zip(&results))
        .filter(|(_, result)| !matches!(result, Ok(()) | Err(Error::Lost { .. })));
    abort(link, refused.map(|(build, _)| build));

    let status = outcome::report(&target, &results, &WORDS);
    if status == Status::Done {
        let pace = terminal::pace(ids, time);
        stats::conclude(link, &target, &format!("Rebuilt {target}: {pace}; {}", WORDS.done));
    }
    Ok(status)
}

struct Filled {
    /// The items that each filter got.
    sent: Vec<u64>,
    ids: u64,
    time: Duration,
}

/// Does all but the commit. Every build that was begun is in `builds`, after an error too.
fn fill(link: &mut Link, target: &Target, args: &Rebuild, builds: &mut Vec<u64>) -> Result<Filled> {
    for filter in &target.filters {
        interrupt::check()?;
        let capacity = args.capacity.map(|total| target.share(total));
        builds.push(begin(link, filter, capacity, args.error)?);
    }

    let seconds = args.grace.as_secs_f64();
    let spinner = terminal::spinner(format!("waiting {seconds} s for open transactions to end"));
    interrupt::sleep(args.grace)?;
    drop(spinner);

    let start = Instant::now();
    let mut loader = Loader::new(link, target, builds, target.items())?;
    let mut query = Query::start(&args.command)?;
    let output = query.child.stdout.take().expect("the output is piped");
    let ending = input::read(output, &args.format, &mut loader)?;
    query.finish()?;

    let sent = loader.sent();
    if !args.force
        && let Some(doubt) = looks_incomplete(loader.ids(), target.items(), ending)
    {
        return Err(Error::new(format!("{doubt}; if that is right, give --force")));
    }
    Ok(Filled { sent, ids: loader.ids(), time: start.elapsed() })
}

fn begin(
    link: &mut Link,
    filter: &Filter,
    capacity: Option<u64>,
    rate: Option<f64>,
) -> Result<u64> {
    let mut begin = |capacity: Option<u64>| {
        let mut begin = filter.command("PBF.BEGIN");
        begin.arg(rate.map(|rate| ("ERROR", rate))).arg(capacity.map(|n| ("CAPACITY", n)));
        link.call(&filter.key, begin.arg(filter.shard_args())).map_err(|error| {
            let hint =
                if error.says("CAPACITY is needed") { "; give --capacity and --error" } else { "" };
            Error::new(format!("{}{hint}", error.about(&filter.key)))
        })
    };
    // The server says first whether the filter's size means anything. If it does, a warming filter
    // may still hold only a part of its ids, and keeps its capacity.
    let build = begin(capacity)?;
    let is_partial = filter.state == State::Warming && filter.capacity > 2 * filter.items;
    if capacity.is_none() && is_partial { begin(Some(filter.capacity)) } else { Ok(build) }
}

/// A pipeline or a script can lose its query halfway and still exit with 0.
fn looks_incomplete(ids: u64, held: u64, ending: Ending) -> Option<String> {
    let printed = format!("the command printed {}", count(ids, "id"));
    let holds = format!("the filter holds ({})", count(held, "id"));
    if ids == 0 {
        Some("the command printed no ids".into())
    } else if 2 * ids < held {
        Some(format!("{printed}, under half of what {holds}"))
    } else if ids < held && ending == Ending::MidLine {
        Some(format!("{printed}, fewer than {holds}, and stopped in the middle of a line"))
    } else {
        None
    }
}

fn abort<'a>(link: &mut Link, builds: impl Iterator<Item = (&'a Filter, u64)>) {
    let mut left = 0;
    let patience = link.patience;
    link.patience = patience.min(ABORT_PATIENCE);
    for (filter, build) in builds {
        match link.call::<()>(&filter.key, filter.command("PBF.ABORT").arg(build)) {
            Err(error) if !error.says("no such build") && !error.says("not found") => left += 1,
            _ => {}
        }
    }
    link.patience = patience;
    if left > 0 {
        terminal::warn(format!(
            "could not drop {}; the server does so at the next rebuild, or within \
             cacheguard.build-idle-seconds",
            count(left, "unfinished build")
        ));
    }
}

/// The running COMMAND, which is killed if it is dropped early.
struct Query {
    child: Child,
    /// Only the program is ever shown: its arguments may hold a password.
    program: String,
}

impl Query {
    fn start(words: &[OsString]) -> Result<Self> {
        let (program, args) = words.split_first().expect("clap requires a command");
        let child = Command::new(program).args(args).stdout(Stdio::piped()).spawn();
        // A whole command line in one pair of quotes is a common slip.
        let program = match program.to_string_lossy().split_once(' ') {
            Some((first_word, _)) => format!("`{first_word} ...`"),
            None => program.to_string_lossy().into_owned(),
        };
        match child {
            Ok(child) => Ok(Self { child, program }),
            Err(error) => Err(Error::new(format!("cannot run {program}: {error}"))),
        }
    }

    fn finish(&mut self) -> Result<()> {
        loop {
            match self.child.try_wait().map_err(Error::new)? {
                None => interrupt::sleep(Duration::from_millis(2))?,
                Some(status) if status.success() => return interrupt::check(),
                Some(status) => {
                    return Err(Error::new(format!("{} failed ({status})", self.program)));
                }
            }
        }
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
