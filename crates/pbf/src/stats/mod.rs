//! `pbf stats`: the figures of `GUARD.STATS`, summed over shards.

mod table;
mod totals;

use crate::args::{self, Chosen, Stats};
use crate::error::{Error, Result};
use crate::link::Link;
use crate::outcome::Status;
use crate::target::{State, Target};
use crate::{interrupt, list, terminal};
use indicatif::HumanCount;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;
pub use totals::Totals;

pub fn run(link: &mut Link, args: &Stats) -> Result<Status> {
    let mut targets = find(link, &args.chosen)?;
    let result = if args.watch {
        watch(link, &mut targets, args).map(|()| Status::Done)
    } else {
        let totals: Vec<Totals> = targets.iter().map(Totals::of).collect();
        let missing = totals.iter().any(|totals| totals.states.keys().eq([&State::Missing]));
        show(&targets, &totals, None, args)
            .map(|()| if missing { Status::Failed } else { Status::Done })
    };
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Status::Done),
        result => result.map_err(|error| Error::new(format!("cannot write: {error}"))),
    }
}

/// The filters that are named, or else all.
pub fn find(link: &mut Link, args: &Chosen) -> Result<Vec<Target>> {
    if args.names.is_empty() {
        return list::targets(link);
    }
    let filters =
        args.names.iter().map(|name| args::Filter { name: name.clone(), shards: args.shards });
    filters.map(|filter| Target::find(link, &filter)).collect()
}

/// Ends a load: its summary with the filter's state and change in size, and the module's advice if it has any.
pub fn conclude(link: &mut Link, target: &mut Target, summary: &str, takes_default_rate: bool) {
    let before = target.items();
    // The work is done, so neither a lost server nor a closed output changes the exit status.
    let patience = std::mem::take(&mut link.patience);
    let totals = target.refresh(link).map(|()| Totals::of(target));
    link.patience = patience;
    let Ok(totals) = totals else {
        let _ = terminal::print(summary);
        return;
    };
    let after = target.items();
    let change = match before {
        0 => String::new(),
        _ => format!(
            ", was {} ({:+.1}%)",
            HumanCount(before),
            100.0 * (after as f64 / before as f64 - 1.0)
        ),
    };
    let holds = terminal::count(after, "item");
    let _ = terminal::print(format!("{summary}; {}; holds {holds}{change}", totals.state()));
    if takes_default_rate {
        terminal::warn(format!(
            "{target} is new and has the error rate {}, since no --error was given. If it was lost \
             or evicted, so were its own rate and its GUARD.CONFIG settings",
            target.filters[0].stats.error_rate()
        ));
    }
    if !totals.advice.is_empty() {
        terminal::warn(&totals.advice);
    }
}

/// Goes on through outages, since that is when one watches.
fn watch(link: &mut Link, targets: &mut Vec<Target>, args: &Stats) -> io::Result<()> {
    link.patience = Duration::ZERO;
    let redraw = io::stdout().is_terminal() && !args.json;
    let mut earlier: Option<Vec<Totals>> = None;
    loop {
        let read = if args.chosen.names.is_empty() {
            list::targets(link).map(|all| *targets = all)
        } else {
            targets.iter_mut().try_for_each(|target| target.refresh(link))
        };
        let totals = read.map(|()| targets.iter().map(Totals::of).collect::<Vec<_>>());
        if redraw {
            io::stdout().write_all(b"\x1b[H\x1b[J")?;
            io::stdout().flush()?;
        } else if earlier.is_some() && !args.json {
            terminal::print("")?;
        }
        match &totals {
            Ok(totals) => show(targets, totals, earlier.as_deref(), args)?,
            Err(error) => terminal::warn(error),
        }
        earlier = totals.ok();
        if interrupt::sleep(args.interval).is_err() {
            return Ok(());
        }
    }
}

/// One filter that was named gets all its figures, and otherwise each gets a row.
fn show(
    targets: &[Target],
    totals: &[Totals],
    earlier: Option<&[Totals]>,
    args: &Stats,
) -> io::Result<()> {
    let mut all = targets.iter().zip(totals);
    let lines = match args.chosen.names.len() {
        _ if args.json => {
            return all.try_for_each(|(target, totals)| terminal::print_json(&totals.json(target)));
        }
        1 => table::lines(&targets[0], &totals[0], earlier.and_then(<[_]>::first)),
        _ => table::overview(all),
    };
    lines.into_iter().try_for_each(terminal::print)
}
