//! Why a run stops.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Interrupted,
    /// The server answered with an error.
    #[error("{code} {detail}")]
    Refused { code: String, detail: String },
    /// The command was never sent.
    #[error("cannot connect to {address}: {cause}")]
    Unreachable { address: String, cause: String },
    /// The command may or may not have run.
    #[error("lost the connection to {address}: {cause}")]
    Lost { address: String, cause: String },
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

    /// Whether the server refused with an error whose text starts with `words`.
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused { detail, .. } if detail.starts_with(words))
    }

    /// Names the filter in a refusal, whose text may not.
    pub fn about(self, key: &[u8]) -> Self {
        match self {
            Self::Refused { .. } => Self::new(format!("{}: {self}", String::from_utf8_lossy(key))),
            other => other,
        }
    }
}
