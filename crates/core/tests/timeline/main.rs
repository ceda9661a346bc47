//! The guard's rules on the pure core, as timelines on a clock that the test sets.

mod answers;
mod breaker;
mod lease;
mod limits;
mod monitoring;
mod rechecks;
mod refresh;
mod shop;
mod stress;
mod world;
