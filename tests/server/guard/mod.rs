//! The guard on real servers.

mod answers;
mod block;
mod breaker;
mod errors;
mod fills;
mod full;
mod limits;
mod list;
mod memory;
mod mixed;
mod moves;
mod races;
mod rechecks;
mod settings;
mod stats;
mod stress;
