//! `pbf rebuild` on a followed filter: asks its follower, and waits.

use super::filters::{Standing, follow};
use crate::error::{Error, Result};
use crate::link::Link;
use crate::outcome::Status;
use crate::target::Target;
use crate::{interrupt, stats, terminal};
use cacheguard_core::protocol::fields::FOLLOWER;
use std::time::Instant;

/// With neither a command nor a table to read.
pub fn run(link: &mut Link, filter: &crate::args::Filter) -> Result<Status> {
    let target = &mut Target::find(link, filter)?;
    if is_followed(target) {
        return rebuild(link, target);
    }
    terminal::warn(format!("{target} is not followed, so give --db and --table, or -- COMMAND"));
    Ok(Status::Usage)
}

pub fn is_followed(target: &Target) -> bool {
    target
        .filters
        .iter()
        .any(|filter| filter.stats.text(FOLLOWER).is_some_and(|word| word != "none"))
}

pub fn rebuild(link: &mut Link, target: &mut Target) -> Result<Status> {
    let status = |link: &mut Link| {
        target.ask_each::<Standing>(link, |_, filter| follow(&filter.key, "STATUS"))
    };
    let (before, spinner) =
        (status(link)?, terminal::spinner(format!("waiting for the follower to rebuild {target}")));
    let (mut is_first, mut seen_at) = (true, Instant::now());
    loop {
        let now = status(link)?;
        if now.iter().all(|(follower, ..)| follower.is_some()) {
            seen_at = Instant::now();
        } else if is_first || seen_at.elapsed() > link.patience {
            return Err(Error::new(format!(
                "{target} is followed, so only its follower rebuilds it, but none is at work: start \
                 pbf follow, or run pbf unfollow"
            )));
        }
        let mut is_done = true;
        for ((filter, (_, old, _)), (_, live, is_asked)) in
            target.filters.iter().zip(&before).zip(now)
        {
            // A failover forgets the request.
            if is_first || (live == *old && !is_asked) {
                (link.call::<()>(&filter.key, &follow(&filter.key, "REBUILD")))
                    .map_err(|error| Error::about(&filter.key, error))?;
            }
            is_done &= !is_first && live != *old && !is_asked;
        }
        if is_done {
            break;
        }
        is_first = false;
        if interrupt::sleep(interrupt::POLL).is_err() {
            terminal::warn(format!("interrupted; the follower will rebuild {target} all the same"));
            return Ok(Status::Unknown);
        }
    }
    drop(spinner);
    stats::conclude(link, target, &format!("The follower has rebuilt {target}"), false);
    Ok(Status::Done)
}
