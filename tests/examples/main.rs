//! What is under examples/, run as its user would run it. These tests need other languages, so
//! `cargo test` leaves them to `make test-clients`, `make test-service` and `make test-dist`.

mod clients;
mod dist;
mod java;
mod service;
