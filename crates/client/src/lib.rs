#![doc = include_str!("../README.md")]

#[cfg(feature = "async")]
mod aio;
mod blocking;
mod cache;
mod codec;
mod error;
mod io;
mod keys;
pub mod link;
mod read;
mod stats;
mod write;

#[cfg(feature = "async")]
pub use aio::AsyncConnection;
pub use blocking::Connection;
pub use cache::Cache;
pub use codec::{Bytes, Codec, Json, Text};
pub use error::{BadTemplate, CodecError, Error};
pub use io::WithReplica;
pub use keys::Keys;
pub use redis;
pub use stats::{Field, State, Stats};
