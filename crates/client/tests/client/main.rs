//! The client on real servers.

#[cfg(feature = "async")]
mod aio;
mod cache;
mod link;
mod package;
