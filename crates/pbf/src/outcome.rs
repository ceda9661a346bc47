//! What became of each filter in the last step of a run, as an exit status and in words.

use crate::error::Error;
use crate::target::Target;
use crate::terminal;
use cacheguard::link::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Mixed = 3,
    Unknown = 4,
}

/// How a command says that a filter took the step, did not, or may have.
pub struct Words {
    pub done: &'static str,
    pub failed: &'static str,
    pub unknown: &'static str,
}

/// The errors that are shown in full.
const SHOWN_ERRORS: usize = 5;

/// Sums up one result for each filter, and says what went wrong, if anything did.
pub fn report(target: &Target, results: &[Result<()>], words: &Words) -> Status {
    let mut errors: Vec<String> = (target.filters.iter().zip(results))
        .filter_map(|(filter, result)| {
            Some(Error::about(&filter.key, result.clone().err()?).to_string())
        })
        .collect();
    if errors.is_empty() {
        return Status::Done;
    }
    errors.dedup();
    errors.iter().take(SHOWN_ERRORS).for_each(terminal::warn);

    let statuses: Vec<Status> = (results.iter())
        .map(|result| match result {
            Ok(()) => Status::Done,
            Err(error) if error.is_uncertain() => Status::Unknown,
            Err(_) => Status::Failed,
        })
        .collect();
    for (status, word) in [
        (Status::Done, words.done),
        (Status::Failed, words.failed),
        (Status::Unknown, words.unknown),
    ] {
        let shards: Vec<usize> = (0..statuses.len()).filter(|&i| statuses[i] == status).collect();
        if shards.len() == statuses.len() {
            terminal::warn(format!("{target} is {word}"));
        } else if !shards.is_empty() {
            terminal::warn(format!(
                "shards of {} that are {word}: {}",
                target.name,
                ranges(&shards)
            ));
        }
    }
    if statuses.contains(&Status::Unknown) {
        Status::Unknown
    } else if statuses.contains(&Status::Done) {
        Status::Mixed
    } else {
        Status::Failed
    }
}

/// `0-2, 5`.
fn ranges(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(", ")
}
