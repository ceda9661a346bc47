//! `pbf rebuild --db`, `verify` and `follow` on a real PostgreSQL, as a role that is no superuser.
//! The follower's own life is tested in `follow`; here is what PostgreSQL's log can do to it.

mod catalog;
mod config;
mod connect;
mod history;
mod rebuild;
mod setup;
mod shop;
mod stream;
