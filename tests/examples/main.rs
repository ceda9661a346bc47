//! What is under examples/, run as its user would run it. These tests need other languages, so
//! `cargo test` leaves them to `make test-clients`, `make test-service` and `make test-dist`.

#[path = "../../examples/clients/rust/guarded_cache.rs"]
mod guarded_cache;
#[path = "../../examples/service/stack.rs"]
mod stack;
#[path = "../support/mod.rs"]
mod support;

mod clients;
mod dist;
mod driver;
mod service;
