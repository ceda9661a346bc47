//! The wire: from arguments to typed requests, and from outcomes to replies and error texts.

mod apply;
mod args;
pub mod commands;
mod error;
pub mod fields;
mod lines;
pub mod reply;
mod request;

pub use apply::{Apply, Target};
pub use args::parse_rate;
pub use commands::Command;
pub use error::Error;
pub use lines::lines;
pub use reply::Reply;
pub use request::{Enforce, FilterRequest, GuardAction, InfoField, Items, Options, Request};
