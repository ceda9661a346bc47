//! The wire: from arguments to typed requests, and from outcomes to replies and error texts.

pub mod advice;
mod apply;
mod args;
pub mod commands;
mod error;
pub mod fields;
mod follow;
mod lines;
mod quote;
pub mod reply;
mod request;
mod standing;

pub use apply::{Apply, Target};
pub use args::parse_rate;
pub use commands::Command;
pub use error::Error;
pub use follow::FollowRequest;
pub use lines::lines;
pub use quote::quoted;
pub use reply::Reply;
pub use request::{
    Enforce, FilterRequest, GuardAction, GuardRequest, InfoField, Items, Open, Options, Request,
};
pub use standing::Standing;
