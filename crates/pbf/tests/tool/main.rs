//! The `pbf` tool on real servers, and the module on a real cluster.

mod access;
mod add;
mod cluster;
mod connect;
mod cron;
mod database;
mod faults;
mod follow;
mod input;
mod mysql;
mod overview;
mod pbf;
mod postgres;
mod proxy;
mod rebuild;
mod sentinel;
mod stats;
mod traffic;
mod watch;
