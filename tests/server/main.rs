//! The module on real servers, one file a topic.

#[path = "../support/mod.rs"]
mod support;

mod docs;
