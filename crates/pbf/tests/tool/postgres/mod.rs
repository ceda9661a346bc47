//! `pbf rebuild --db`, `verify` and `follow` on a real PostgreSQL, as a role that is no superuser.

mod config;
mod connect;
mod rebuild;
mod shop;
