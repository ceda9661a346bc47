//! Takes each command to the server that holds its key: one node, the primary that a Sentinel
//! names, or a node of a cluster.
//!
//! Connections, TLS, the protocol and the slot function are the `redis` crate's. Its blocking
//! cluster and Sentinel clients are not used. The first goes on dialling a dead primary after a
//! failover, fails a whole pipeline for one command, and does not say whether a command may have
//! run. The second has no timeouts, so a primary that hangs holds it for good.

mod address;
mod client;
mod error;
mod node;
mod pipeline;
mod router;
mod sentinel;
mod wire;

pub use address::{Options, Tls};
pub use client::Client;
pub use error::{Error, Refusal, Result, parse};
pub use pipeline::Pipeline;
pub use router::{Link, Request};
