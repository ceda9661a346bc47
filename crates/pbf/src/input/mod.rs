//! From a stream of bytes to ids, in constant memory.
//!
//! A misread id hides a real row for good. So the forms that have one meaning (line ends, byte-order
//! marks, padding, CSV quotes) are undone, and anything that has two stops the run.

mod lines;
mod quotes;
mod raw;
mod screen;
mod table;

use crate::args::Format;
use crate::error::{Error, Result};
use crate::interrupt;
use encoding_rs_io::DecodeReaderBytesBuilder;
pub use lines::Ending;
use lines::{CrAsLf, Lines, stop};
use std::io::{self, Read};
use std::mem::replace;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use table::{Cell, Table};

const CHUNK_BYTES: usize = 64 << 10;

/// The most that is pushed at once, which is by how much a batch can overshoot.
const RUN_BYTES: usize = 8 << 10;

pub trait Sink {
    /// Takes one id, of any bytes.
    fn push(&mut self, id: &[u8]) -> Result<()>;

    /// The same for an id that is known to have no line feed.
    fn push_line(&mut self, id: &[u8]) -> Result<()> {
        self.push(id)
    }

    /// Takes another reading of an id, which is not counted and may break the format rule.
    fn push_also(&mut self, id: &[u8]) -> Result<()>;

    /// Hears how a text id stood before its padding was trimmed. A database key can have a stray
    /// space of its own, and one item too many is harmless.
    fn push_padded(&mut self, id: &[u8]) -> Result<()>;

    /// Whether it needs no look at each id, so that [`Sink::push_run`] may be used.
    fn takes_runs(&self) -> bool;

    /// Takes `count` ids, each followed by a line feed. None is empty or ends in a CR.
    fn push_run(&mut self, lines: &[u8], count: u64) -> Result<()>;

    /// Delivers the ids so far. Called when the input pauses, and at its end.
    fn flush(&mut self) -> Result<()>;
}

pub fn read(
    source: impl Read + Send + 'static,
    format: &Format,
    sink: &mut impl Sink,
) -> Result<Ending> {
    let decode =
        |source| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let chunks = match format {
        Format { column: Some(_), .. } => read_ahead(CrAsLf::new(decode(source))),
        Format { raw: true, .. } => read_ahead(source),
        _ => read_ahead(decode(source)),
    };
    let mut lines = Lines::default();
    let mut parser = match &format.column {
        Some(column) => Parser::Table(Box::new(Table::new(column, format.raw))),
        None if format.raw => Parser::Raw(raw::Utf16Check::default()),
        None => Parser::List { started: false },
    };
    while let Some(chunk) = next_chunk(&chunks, sink)? {
        for part in chunk.chunks(RUN_BYTES).flat_map(lines::split) {
            if lines.is_between_lines()
                && let Some(count) = parser.take_run(part, sink)?
            {
                lines.skip(count);
            } else {
                lines.feed(part, |number, line| parser.take_line(number, line, sink))?;
            }
        }
    }
    let ending = lines.finish(|number, line| parser.take_line(number, line, sink))?;
    if let Parser::Table(table) = parser {
        table.finish()?;
    }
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

/// Waits for more input, or for its end.
fn next_chunk(
    chunks: &Receiver<io::Result<Vec<u8>>>,
    sink: &mut impl Sink,
) -> Result<Option<Vec<u8>>> {
    loop {
        let received = chunks.recv_timeout(interrupt::POLL);
        interrupt::check()?;
        match received {
            // Only an empty chunk is the end. A reader that died must not pass for one.
            Ok(Ok(chunk)) => return Ok(Some(chunk).filter(|chunk| !chunk.is_empty())),
            Ok(Err(error)) => return Err(Error::new(format!("cannot read the input: {error}"))),
            Err(RecvTimeoutError::Timeout) => sink.flush()?,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::new("cannot read the input")),
        }
    }
}

enum Parser<'a> {
    List { started: bool },
    Raw(raw::Utf16Check),
    Table(Box<Table<'a>>),
}

impl Parser<'_> {
    /// The shortcut for what a database prints: many lines that can go on as they are.
    /// Gives their number if it took them.
    fn take_run(&self, run: &[u8], sink: &mut impl Sink) -> Result<Option<u64>> {
        let midway = matches!(self, Self::List { started: true });
        if !(midway && sink.takes_runs() && screen::is_plain_run(run)) {
            return Ok(None);
        }
        let count = memchr::memchr_iter(b'\n', run).count() as u64;
        sink.push_run(run, count).map(|()| Some(count))
    }

    #[inline]
    fn take_line(&mut self, number: u64, line: &[u8], sink: &mut impl Sink) -> Result<()> {
        let (number, id, pushed) = match self {
            Self::List { started } => {
                let id = screen::trim(line);
                if id.is_empty() {
                    return Ok(());
                }
                screen::line(id, !replace(started, true)).map_err(|why| stop(number, id, why))?;
                (number, id, push_trimmed(id, line.strip_suffix(b"\r").unwrap_or(line), sink))
            }
            Self::Raw(utf16) => {
                if utf16.finds(number, line) {
                    return Err(stop(number, line, "is UTF-16; for --raw, convert it to UTF-8"));
                }
                (number, line, raw::push(line, sink))
            }
            Self::Table(table) => {
                let is_raw = table.raw;
                let Some(Cell { number, id, padded, quoted }) = table.feed(number, line)? else {
                    return Ok(());
                };
                quoted.map_or(Ok(()), |quoted| sink.push_also(quoted))?;
                (
                    number,
                    id,
                    if is_raw { raw::push(id, sink) } else { push_trimmed(id, padded, sink) },
                )
            }
        };
        pushed.map_err(|error| match error {
            Error::Rule(_) => stop(number, id, error),
            other => other,
        })
    }
}

#[inline(always)]
fn push_trimmed(id: &[u8], padded: &[u8], sink: &mut impl Sink) -> Result<()> {
    if padded.len() > id.len() && !id.iter().all(u8::is_ascii_digit) {
        sink.push_padded(padded)?;
    }
    sink.push_line(id)
}
