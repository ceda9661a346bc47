//! `pbf stats`: the figures of `GUARD.STATS`, summed over shards.

mod table;
mod totals;

use crate::args::Stats;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::outcome::Status;
use crate::target::{State, Target};
use crate::{interrupt, terminal};
use indicatif::HumanCount;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;
use totals::Totals;

pub fn run(link: &mut Link, args: &Stats) -> Result<Status> {
    let mut target = Target::find(link, &args.filter)?;
    let result = if args.watch {
        watch(link, &mut target, args).map(|()| Status::Done)
    } else {
        let totals = Totals::of(&target);
        let missing = totals.states.keys().eq([&State::Missing]);
        show(&target, &totals, None, args)
            .map(|()| if missing { Status::Failed } else { Status::Done })
    };
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Status::Done),
        result => result.map_err(|error| Error::new(format!("cannot write: {error}"))),
    }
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
fn watch(link: &mut Link, target: &mut Target, args: &Stats) -> io::Result<()> {
    link.patience = Duration::ZERO;
    let redraw = io::stdout().is_terminal() && !args.json;
    let mut earlier: Option<Totals> = None;
    loop {
        let totals = target.refresh(link).map(|()| Totals::of(target));
        if redraw {
            io::stdout().write_all(b"\x1b[H\x1b[J")?;
            io::stdout().flush()?;
        } else if earlier.is_some() && !args.json {
            terminal::print("")?;
        }
        match &totals {
            Ok(totals) => show(target, totals, earlier.as_ref(), args)?,
            Err(error) => terminal::warn(error),
        }
        earlier = totals.ok();
        if interrupt::sleep(args.interval).is_err() {
            return Ok(());
        }
    }
}

fn show(
    target: &Target,
    totals: &Totals,
    earlier: Option<&Totals>,
    args: &Stats,
) -> io::Result<()> {
    if args.json {
        return terminal::print_json(&totals.json(target));
    }
    table::lines(target, totals, earlier).into_iter().try_for_each(terminal::print)
}
