//! `pbf check`: silent if all is well, for cron and health checks.

use crate::args::Chosen;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::outcome::Status;
use crate::stats::{self, Totals};
use crate::target::{State, Target};
use crate::terminal;
use cacheguard_core::protocol::fields;

pub fn run(link: &mut Link, args: &Chosen) -> Result<Status> {
    let targets = stats::find(link, args)?;
    if targets.is_empty() {
        return Err(Error::new("there is no filter"));
    }
    let faults: Vec<String> = targets.iter().filter_map(fault).collect();
    faults.iter().for_each(terminal::warn);
    Ok(if faults.is_empty() { Status::Done } else { Status::Failed })
}

fn fault(target: &Target) -> Option<String> {
    let totals = Totals::of(target);
    let figure = |name| totals.figures.text(name).unwrap_or_default();
    let reasons = [
        (!totals.states.keys().eq([&State::Enforcing])).then(|| totals.state()),
        (figure(fields::FOLLOWER) == "behind").then(|| "its follower is behind".into()),
        matches!(figure(fields::BREAKER), "open" | "probing").then(|| "its breaker is open".into()),
        (!totals.advice.is_empty()).then(|| totals.advice.clone()),
    ];
    let reasons: Vec<String> = reasons.into_iter().flatten().collect();
    (!reasons.is_empty()).then(|| format!("{target}: {}", reasons.join("; ")))
}
