//! `pbf follow`: keeps filters and their cached keys in step with a database's log.

pub mod source;
