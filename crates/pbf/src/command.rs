//! The ids that COMMAND prints.

use crate::args::Rebuild;
use crate::error::{Error, Result};
use crate::input::{self, Ending};
use crate::loader::Loader;
use crate::rebuild::Source;
use crate::{interrupt, terminal};
use std::ffi::OsString;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub struct Printed<'a>(pub &'a Rebuild);

impl Source for Printed<'_> {
    fn wait(&mut self) -> Result<()> {
        let seconds = self.0.grace.as_secs_f64();
        let _spinner =
            terminal::spinner(format!("waiting {seconds} s for open transactions to end"));
        interrupt::sleep(self.0.grace)
    }

    fn read(&mut self, loader: &mut Loader) -> Result<Ending> {
        let mut query = Query::start(&self.0.command)?;
        let output = query.child.stdout.take().expect("the output is piped");
        let ending = input::read(output, &self.0.format, loader)?;
        query.finish().map(|()| ending)
    }
}

/// The running COMMAND, which is killed if it is dropped early.
struct Query {
    child: Child,
    /// Only the program is ever shown: its arguments may hold a password.
    program: String,
}

impl Query {
    fn start(words: &[OsString]) -> Result<Self> {
        let (program, args) = words.split_first().expect("clap requires a command");
        let child = Command::new(program).args(args).stdout(Stdio::piped()).spawn();
        // A whole command line in one pair of quotes is a common slip.
        let program = match program.to_string_lossy().split_once(' ') {
            Some((first_word, _)) => format!("`{first_word} ...`"),
            None => program.to_string_lossy().into_owned(),
        };
        match child {
            Ok(child) => Ok(Self { child, program }),
            Err(error) => Err(Error::new(format!("cannot run {program}: {error}"))),
        }
    }

    fn finish(&mut self) -> Result<()> {
        loop {
            match self.child.try_wait().map_err(Error::new)? {
                None => interrupt::sleep(Duration::from_millis(2))?,
                Some(status) if status.success() => return interrupt::check(),
                Some(status) => {
                    return Err(Error::new(format!("{} failed ({status})", self.program)));
                }
            }
        }
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
