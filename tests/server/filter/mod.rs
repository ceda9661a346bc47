//! The `PBF.*` commands, and both data types as citizens of Redis.

mod aliases;
mod arguments;
mod bulk_lookup;
mod chunks;
mod compat;
mod deletion;
mod events;
mod exact;
mod fixtures;
mod helpers;
mod large;
mod loading;
mod memory;
mod persistence;
mod rate;
mod rebuild;
mod replication;
mod resizing;
mod sample;
mod trust;
mod upgrade;
