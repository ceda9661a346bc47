//! `pbf` fills, rebuilds and watches cacheguard's filters. It talks to Redis as any client does.
//!
//! Ids flow one way: [`input`] turns bytes into ids, [`loader`] packs them into batches, and
//! the client takes each batch to the server that holds its filter. [`db`] reads ids from a
//! database, in place of [`input`].

mod add;
mod args;
mod build;
mod check;
mod command;
mod db;
mod error;
mod follow;
mod from_table;
mod input;
mod interrupt;
mod link;
mod list;
mod loader;
mod outcome;
mod rebuild;
mod sample;
mod stats;
mod target;
mod terminal;
mod verify;
mod watch;

use args::{Action, Args};
use clap::Parser;
use error::Result;
use outcome::Status;
use std::process::ExitCode;
use target::Target;

fn main() -> ExitCode {
    let status = match Args::try_parse() {
        Ok(args) => run(&args).unwrap_or_else(|error| {
            terminal::warn(error);
            match &args.action {
                Action::Rebuild(_) => terminal::warn("no filter was replaced: all is wholly old"),
                Action::Add(_) => terminal::warn("nothing was added"),
                _ => {}
            }
            Status::Failed
        }),
        // clap quotes the argument at fault, which may hold a password or control characters.
        Err(error) if error.use_stderr() => {
            terminal::warn_lines(&error.to_string());
            Status::Usage
        }
        Err(help) => help.exit(),
    };
    ExitCode::from(status as u8)
}

/// An error means that the command did not get as far as sending an id. From there on, it reports
/// for itself what became of the filter.
fn run(args: &Args) -> Result<Status> {
    interrupt::install()?;
    let server = &args.server;
    match &args.action {
        Action::Rebuild(args) if args.command.is_empty() && !args.tables.names_database() => {
            follow::ask::run(&mut link::open(server)?, &(&args.tables).into())
        }
        Action::Rebuild(args) if args.command.is_empty() => from_table::rebuild(server, args),
        Action::Rebuild(args) if args.watch => {
            let filter = ((&args.tables).into(), command::Printed(args));
            watch::run(&mut link::open(server)?, args, [filter])
        }
        Action::Rebuild(args) => {
            let link = &mut link::open(server)?;
            let target = &mut Target::find(link, &(&args.tables).into())?;
            rebuild::replace(link, args, target, &mut command::Printed(args))
        }
        Action::Follow(args) => follow::follow(server, args),
        Action::Unfollow(args) => follow::unfollow(server, args),
        Action::Verify(args) => verify::run(server, args),
        Action::Add(args) => add::run(&mut link::open(server)?, args),
        Action::Check(args) => check::run(&mut link::open(server)?, args),
        Action::Stats(args) => stats::run(&mut link::open(server)?, args),
    }
}
