//! The client on real servers.

mod link;
