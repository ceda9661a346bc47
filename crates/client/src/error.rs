//! Why a read has no answer.

use redis::RedisError;
use std::time::Duration;

pub type CodecError = Box<dyn std::error::Error + Send + Sync>;

/// `E` is the error of the caller's own `load` or `commit`.
#[derive(Debug, thiserror::Error)]
pub enum Error<E> {
    /// Nothing is known about the row. Answer 503, never 404.
    #[error("try again in {wait:?}{}", cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default())]
    TryLater {
        wait: Duration,
        /// Set if Redis failed, and not if the guard held the read back.
        #[source]
        cause: Option<RedisError>,
    },
    #[error("database: {0}")]
    Database(#[source] E),
    #[error("codec: {0}")]
    Codec(#[source] CodecError),
    /// Only from a write.
    #[error("redis: {0}")]
    Redis(#[from] RedisError),
}

#[derive(Debug, thiserror::Error)]
#[error("the key template `{0}` must contain {{item}}")]
pub struct BadTemplate(pub String);
