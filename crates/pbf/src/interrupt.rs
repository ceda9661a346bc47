//! Ctrl-C and SIGTERM set a flag, which every wait polls.
//!
//! The flag is set in the signal handler itself. Ctrl-C also reaches COMMAND, which may stop its
//! output and still exit with 0, so the flag must be up by the time that we see it exit.

use crate::error::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

/// The longest that a wait goes without looking at the flag.
pub const POLL: Duration = Duration::from_millis(50);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// A second Ctrl-C ends the process at once. SIGHUP is left alone, so that `nohup` works.
pub fn install() -> Result<()> {
    flag::register_conditional_default(SIGINT, INTERRUPTED.clone())
        .and_then(|_| flag::register(SIGINT, INTERRUPTED.clone()))
        .and_then(|_| flag::register(SIGTERM, INTERRUPTED.clone()))
        .map(drop)
        .map_err(|error| Error::new(format!("cannot handle signals: {error}")))
}

pub fn flag() -> Arc<AtomicBool> {
    INTERRUPTED.clone()
}

pub fn check() -> Result<()> {
    if INTERRUPTED.load(Ordering::SeqCst) { Err(Error::Interrupted) } else { Ok(()) }
}

pub fn sleep(time: Duration) -> Result<()> {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        check()?;
        std::thread::sleep(left.min(POLL));
    }
    check()
}
