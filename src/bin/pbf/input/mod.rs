//! From a stream of bytes to ids, in constant memory.
//!
//! A misread id hides a real row for good. So the forms that have one meaning (line ends, byte-order
//! marks, padding, CSV quotes) are undone, and anything that has two stops the run.

mod lines;
mod screen;
mod table;

use crate::args::Format;
use crate::error::{Error, Result};
use crate::{interrupt, terminal};
use encoding_rs_io::DecodeReaderBytesBuilder;
use lines::Lines;
use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use table::Table;

const CHUNK_BYTES: usize = 64 << 10;

pub trait Sink {
    /// Takes one id, which never holds a line feed.
    fn push(&mut self, id: &[u8]) -> Result<()>;

    /// Delivers the ids so far. Called when the input pauses, and at its end.
    fn flush(&mut self) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Newline,
    MidLine,
}

pub fn read(
    source: impl Read + Send + 'static,
    format: &Format,
    sink: &mut impl Sink,
) -> Result<Ending> {
    let chunks = match format {
        Format { raw: true, column: None } => read_ahead(source),
        _ => read_ahead(
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source),
        ),
    };
    let ending = if let Some(column) = &format.column {
        let mut table = Table::new(column, format.raw);
        let ending =
            each_line(&chunks, sink, |sink, number, line| match table.feed(number, line)? {
                Some((number, id)) => push(sink, number, id),
                None => Ok(()),
            })?;
        table.finish()?;
        ending
    } else if format.raw {
        let mut warned = false;
        each_line(&chunks, sink, |sink, number, line| {
            if line.ends_with(b"\r") && !std::mem::replace(&mut warned, true) {
                terminal::warn(stop(number, line, "ends in a CR, which --raw keeps in the id"));
            }
            push(sink, number, line)
        })?
    } else {
        let mut first = true;
        each_line(&chunks, sink, |sink, number, line| {
            let id = screen::trim(line);
            if id.is_empty() {
                return Ok(());
            }
            screen::line(id, std::mem::take(&mut first)).map_err(|why| stop(number, id, why))?;
            push(sink, number, id)
        })?
    };
    sink.flush()?;
    Ok(ending)
}

/// Reads on a thread of its own, so that waiting for input can be interrupted.
fn read_ahead(mut source: impl Read + Send + 'static) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let chunk = match source.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map(|length| buffer[..length].to_vec()),
            };
            let last = chunk.as_ref().map_or(true, Vec::is_empty);
            if sender.send(chunk).is_err() || last {
                return;
            }
        }
    });
    receiver
}

fn each_line<S: Sink>(
    chunks: &Receiver<io::Result<Vec<u8>>>,
    sink: &mut S,
    mut take: impl FnMut(&mut S, u64, &[u8]) -> Result<()>,
) -> Result<Ending> {
    let mut lines = Lines::default();
    loop {
        let received = chunks.recv_timeout(interrupt::POLL);
        interrupt::check()?;
        match received {
            // Only an empty chunk is the end. A reader that died must not pass for one.
            Ok(Ok(chunk)) if chunk.is_empty() => {
                return lines.finish(|number, line| take(sink, number, line));
            }
            Ok(Ok(chunk)) => lines.feed(&chunk, |number, line| take(sink, number, line))?,
            Ok(Err(error)) => return Err(Error::new(format!("cannot read the input: {error}"))),
            Err(RecvTimeoutError::Timeout) => sink.flush()?,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::new("cannot read the input")),
        }
    }
}

#[inline]
fn push(sink: &mut impl Sink, number: u64, id: &[u8]) -> Result<()> {
    sink.push(id).map_err(|error| match error {
        Error::Rule(_) => stop(number, id, error),
        other => other,
    })
}

/// An error that names the line, what is on it, and the cause.
#[cold]
fn stop(number: u64, text: &[u8], cause: impl std::fmt::Display) -> Error {
    Error::new(format!("line {number}: {} {cause}", terminal::excerpt(text)))
}
