//! Why a run stops.

use cacheguard::link;
use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Interrupted,
    #[error("{}", advise(.0))]
    Redis(#[from] link::Error),
    /// An id breaks its filter's format rule. The reader adds the line.
    #[error("breaks the filter's format rule: {0}")]
    Rule(String),
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self::Other(message.to_string())
    }

    /// Names the filter in a refusal, whose text may not.
    pub fn about(key: &[u8], error: link::Error) -> Self {
        if error.code().is_none() || error.is_unknown_command() {
            return error.into();
        }
        Self::new(format!("{}: {error}", String::from_utf8_lossy(key)))
    }
}

/// The client's words, with what they mean for someone at the command line.
fn advise(error: &link::Error) -> String {
    match error {
        link::Error::BadUrl => format!("--url is {error}"),
        link::Error::NeedsPassword { .. } => {
            format!("{error}; put it in REDISCLI_AUTH, or a Sentinel's own in SENTINEL_AUTH")
        }
        _ if error.is_unknown_command() => "the server has not loaded the cacheguard module, or \
            one older than this pbf; for a Sentinel, use redis+sentinel://HOST:PORT/NAME"
            .into(),
        _ => error.to_string(),
    }
}
