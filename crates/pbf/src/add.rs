//! `pbf add`: more ids for the live filter. It replaces nothing, so it is safe to run again.

use crate::args::Add;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::loader::Loader;
use crate::outcome::{self, Status, Words};
use crate::target::{State, Target};
use crate::{input, stats, terminal};
use cacheguard_core::filter::Params;
use cacheguard_core::protocol::Error as ModuleError;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::Instant;

const WORDS: Words =
    Words { done: "enforcing", failed: "not enforcing", unknown: "perhaps enforcing" };

pub fn run(link: &mut Link, args: &Add) -> Result<Status> {
    let source = open(&args.file)?;
    let mut target = Target::find(link, &args.filter)?;
    match args.capacity {
        Some(capacity) => {
            let rate = args.error.or(target.error_rate()).unwrap_or(Params::DEFAULT.rate);
            create(link, &target, target.share(capacity), rate, args.exact || target.is_exact())?;
        }
        None => target.must_exist()?,
    }

    let start = Instant::now();
    let mut loader = Loader::new(link, &target, &[], 0)?;
    let read = input::read(source, &args.format, &mut loader);
    let ids = loader.ids();
    drop(loader);
    match read {
        Err(error) if ids == 0 => return Err(error),
        Err(error) => {
            terminal::warn(error);
            terminal::warn(format!(
                "up to {} went into {target}, and nothing was replaced; it is safe to run again",
                terminal::count(ids, "id")
            ));
            return Ok(Status::Failed);
        }
        Ok(_) if ids == 0 && args.enforce => {
            return Err(Error::new(
                "the input has no ids, so the filter was not declared complete",
            ));
        }
        Ok(_) => {}
    }

    let summary = format!("Added to {target}: {}", terminal::pace(ids, start.elapsed()));
    let mut status = Status::Done;
    if args.enforce {
        let results = target.call_each(link, |_, filter| filter.command("PBF.ENFORCE"));
        status = outcome::report(&target, &results, &WORDS);
    }
    let is_new = target.filters.iter().any(|filter| filter.stats.state() == State::Missing);
    let takes_default_rate = is_new && args.error.or(target.error_rate()).is_none();
    stats::conclude(link, &mut target, &summary, takes_default_rate);
    Ok(status)
}

fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path != Path::new("-") {
        let failed = |error| Error::new(format!("cannot open {}: {error}", path.display()));
        return Ok(Box::new(File::open(path).map_err(failed)?));
    }
    if io::stdin().is_terminal() {
        terminal::warn("reading ids from the terminal; end with Ctrl-D");
    }
    Ok(Box::new(io::stdin()))
}

fn create(
    link: &mut Link,
    target: &Target,
    capacity: u64,
    error_rate: f64,
    exact: bool,
) -> Result<()> {
    for filter in target.filters.iter().filter(|filter| filter.stats.state() == State::Missing) {
        let mut reserve = filter.command("PBF.RESERVE");
        reserve
            .arg(error_rate)
            .arg(capacity)
            .arg(exact.then_some("EXACT"))
            .arg(filter.shard_args());
        match link.call::<()>(&filter.key, &reserve) {
            Err(error) if !error.is(&ModuleError::Exists) => {
                return Err(Error::about(&filter.key, error));
            }
            _ => {}
        }
    }
    Ok(())
}
