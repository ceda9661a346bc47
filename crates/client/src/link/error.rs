//! Why a command has no reply.

use cacheguard_core::filter::Doubt;
use cacheguard_core::protocol::Error as ModuleError;
use redis::{FromRedisValue, Value};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Errors that mean "not run; try again soon".
const PASSING: [&str; 8] =
    ["MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "BUSY", "MASTERDOWN", "UNBLOCKED"];

/// No variant holds a password.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Refused(Refusal),
    /// The command was never sent.
    #[error("cannot connect to {address}: {cause}")]
    Unreachable { address: String, cause: String },
    /// The command may or may not have run.
    #[error("lost the connection to {address}: {cause}")]
    Lost { address: String, cause: String },
    #[error("{address} wants a password")]
    NeedsPassword { address: String },
    #[error("{address} refused the user name or password")]
    WrongPassword { address: String },
    #[error("cannot trust the certificate of {address}: {cause}")]
    Certificate { address: String, cause: String },
    #[error("not a valid redis://, rediss://, unix:// or redis+sentinel:// address")]
    BadUrl,
    /// The options or the Sentinel's set-up are at fault.
    #[error("{0}")]
    Setup(String),
    #[error("unexpected reply: {0}")]
    Reply(String),
}

/// An error reply.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{code} {detail}")]
pub struct Refusal {
    /// The first word: `ERR`, `OOM`, `READONLY`.
    pub code: String,
    pub detail: String,
    /// An earlier try of the command got no reply.
    pub follows_loss: bool,
}

impl Error {
    /// The first word of an error reply.
    pub fn code(&self) -> Option<&str> {
        if let Self::Refused(refusal) = self { Some(&refusal.code) } else { None }
    }

    /// Whether the module refused with this kind of error, whatever its numbers and reasons.
    pub fn is(&self, kind: &ModuleError) -> bool {
        fn stem(text: &str) -> Option<&str> {
            text.split(|c: char| c == ':' || c == '\'' || c.is_ascii_digit()).next()
        }
        matches!(self, Self::Refused(refusal) if stem(&refusal.to_string()) == stem(&kind.to_string()))
    }

    /// Whether the server lacks the command, as it does without the module.
    pub fn is_unknown_command(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.detail.starts_with("unknown command"))
    }

    /// Whether the same command may well succeed later, with nothing mended.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Lost { .. })
            || self.code().is_some_and(|code| PASSING.contains(&code))
    }

    /// Whether the command may have taken effect. After a try that got no reply, a refusal says
    /// nothing about that try, unless it is the module's word that the step is still to be taken.
    pub fn is_uncertain(&self) -> bool {
        let not_taken = [
            ModuleError::Short { received: 0, expected: 0 },
            ModuleError::BuildInDoubt(Doubt::Restored),
            ModuleError::InDoubt(Doubt::Restored),
        ];
        match self {
            Self::Lost { .. } => true,
            Self::Refused(refusal) => {
                refusal.follows_loss && !not_taken.iter().any(|kind| self.is(kind))
            }
            _ => false,
        }
    }
}

/// A reply as the type that its command gives.
pub fn parse<T: FromRedisValue>(reply: Value) -> Result<T> {
    T::from_redis_value(reply).map_err(|error| Error::Reply(error.to_string()))
}
