//! Cuts chunks at line feeds, copying only the lines that span two chunks.

use crate::error::{Error, Result};
use crate::terminal;
use std::io::{self, Read};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Newline,
    MidLine,
}

/// The longest line, and the longest row of a table.
pub const MAX_BYTES: usize = 1 << 20;

/// Cuts a chunk into the end of a line, whole lines, and the start of a line. Any may be empty.
pub fn split(chunk: &[u8]) -> [&[u8]; 3] {
    let after = |newline: Option<usize>| newline.map_or(0, |at| at + 1);
    let (first, last) = (after(memchr::memchr(b'\n', chunk)), after(memchr::memrchr(b'\n', chunk)));
    [&chunk[..first], &chunk[first..last], &chunk[last..]]
}

#[derive(Default)]
pub struct Lines {
    complete: u64,
    partial: Vec<u8>,
}

impl Lines {
    /// Calls `take` with the number and the bytes of each line that ends in `chunk`.
    #[inline]
    pub fn feed(
        &mut self,
        chunk: &[u8],
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            let mut line = &chunk[start..end];
            if !self.partial.is_empty() {
                self.keep(line)?;
                line = &self.partial;
            }
            take(self.complete + 1, line)?;
            self.partial.clear();
            self.complete += 1;
            start = end + 1;
        }
        self.keep(&chunk[start..])
    }

    /// The same for a last line that has no line feed.
    pub fn finish(self, take: impl FnOnce(u64, &[u8]) -> Result<()>) -> Result<Ending> {
        if self.partial.is_empty() {
            return Ok(Ending::Newline);
        }
        take(self.complete + 1, &self.partial).map(|()| Ending::MidLine)
    }

    pub fn is_between_lines(&self) -> bool {
        self.partial.is_empty()
    }

    /// Counts whole lines that were not fed.
    pub fn skip(&mut self, count: u64) {
        self.complete += count;
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<()> {
        self.partial.extend_from_slice(bytes);
        if self.partial.len() > MAX_BYTES {
            let cause = "is longer than 1 MiB; the input must have one id a line";
            return Err(stop(self.complete + 1, &self.partial, cause));
        }
        Ok(())
    }
}

/// Turns each CR into an LF if the first line ends in a CR alone, as spreadsheets on a Mac save it.
pub struct CrAsLf<R> {
    source: R,
    first_end: FirstEnd,
}

#[derive(Clone, Copy, PartialEq)]
enum FirstEnd {
    Ahead,
    /// A CR, which has become an LF, and what follows it is yet to be read.
    CrSoFar,
    Cr,
    Lf,
}

impl<R> CrAsLf<R> {
    pub fn new(source: R) -> Self {
        Self { source, first_end: FirstEnd::Ahead }
    }
}

impl<R: Read> Read for CrAsLf<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let bytes = &mut buffer[..length];
        let after_cr = |next: Option<&u8>| match next {
            None => FirstEnd::CrSoFar,
            Some(b'\n') => FirstEnd::Lf,
            Some(_) => FirstEnd::Cr,
        };
        self.first_end = match (self.first_end, memchr::memchr2(b'\r', b'\n', bytes)) {
            (FirstEnd::Ahead, Some(at)) if bytes[at] == b'\r' => after_cr(bytes.get(at + 1)),
            (FirstEnd::Ahead, Some(_)) => FirstEnd::Lf,
            (FirstEnd::CrSoFar, _) => after_cr(bytes.first()),
            (known, _) => known,
        };
        if matches!(self.first_end, FirstEnd::CrSoFar | FirstEnd::Cr) {
            bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(length)
    }
}

/// An error that names the line, what is on it, and the cause.
#[cold]
pub fn stop(number: u64, text: &[u8], cause: impl std::fmt::Display) -> Error {
    Error::new(format!("line {number}: {} {cause}", terminal::excerpt(text)))
}
