//! One column of a CSV or TSV export.
//!
//! A stray quote makes any CSV parser swallow the rows that follow, and their ids with them. So
//! every row must have as many fields as the header, and every quote must close.

use super::lines::MAX_BYTES;
use super::screen::{self, Doubt};
use super::stop;
use crate::error::{Error, Result};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};

const DELIMITERS: [u8; 4] = *b"\t,;|";
const MAX_FIELDS: usize = 1 << 15;

/// An id, and the same with any padding, or in TSV any quotes, that it had.
type Spellings<'a> = [&'a [u8]; 2];

pub struct Table<'a> {
    column: &'a str,
    raw: bool,
    /// From a first line such as `sep=;`, which spreadsheets obey.
    declared: Option<u8>,
    header: Option<Header>,
    row: Row,
    /// The line on which the current row began.
    start: u64,
}

#[derive(Clone, Copy)]
struct Header {
    delimiter: u8,
    width: usize,
    index: usize,
}

impl<'a> Table<'a> {
    pub fn new(column: &'a str, raw: bool) -> Self {
        Self { column, raw, declared: None, header: None, row: Row::new(b','), start: 0 }
    }

    /// Takes the next line. If that completes a row, gives the row's first line number and its id.
    pub fn feed<'b>(
        &'b mut self,
        number: u64,
        line: &'b [u8],
    ) -> Result<Option<(u64, Spellings<'b>)>> {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if !self.row.open {
            self.start = number;
            if line.trim_ascii().is_empty() {
                return Ok(None);
            }
            if !self.raw && screen::is_frame(line.trim_ascii()) {
                return Err(stop(number, line, Doubt::Frame));
            }
        }
        let Some(header) = self.header else {
            return self.read_header(line).map(|()| None).map_err(|why| stop(number, line, why));
        };
        if self.row.open && !closes_cleanly(line, header.delimiter) {
            let cause = format!("has a stray quote, which runs on to line {number}");
            return Err(stop(self.start, self.row.text(), cause));
        }
        if !self.row.feed(line) {
            let cause = "starts a row of over 1 MiB, or has a quote that never closes";
            return Err(stop(self.start, self.row.text(), cause));
        }
        match (self.row.open, header.delimiter) {
            // COPY and mysql write quotes as they are; a spreadsheet would mean a line break.
            (true, b'\t') => {
                Err(stop(number, line, "has a quote that does not close; export as CSV"))
            }
            (true, _) => Ok(None),
            (false, _) => Ok(self.id(header, line)?.map(|id| (self.start, id))),
        }
    }

    pub fn finish(&self) -> Result<()> {
        if self.row.open {
            return Err(stop(self.start, self.row.text(), "has a quote that never closes"));
        }
        Ok(())
    }

    /// Takes the delimiter that splits the header into the most fields, one of them the column.
    fn read_header(&mut self, line: &[u8]) -> Result<()> {
        if let [b's', b'e', b'p', b'=', delimiter] = line {
            self.declared = Some(*delimiter);
            return Ok(());
        }
        if line.contains(&b'\r') {
            return Err(Error::new("has a carriage return inside; lines must end in LF or CRLF"));
        }
        let candidates = self.declared.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let mut best: Option<Header> = None;
        // A header of one name is CSV, so the comma goes first and wins a tie.
        for &delimiter in candidates.iter().filter(|d| **d == b',').chain(candidates) {
            let mut row = Row::new(delimiter);
            if row.feed(line)
                && !row.open
                && best.is_none_or(|best| row.fields > best.width)
                && let Some(index) = self.find_column(&row)?
            {
                best = Some(Header { delimiter, width: row.fields, index });
                self.row = row;
            }
        }
        self.header = Some(best.ok_or_else(|| {
            Error::new(format!("should be the header, but has no column `{}`", self.column))
        })?);
        Ok(())
    }

    /// The field that has the column's name: exactly, or else in another case.
    fn find_column(&self, header: &Row) -> Result<Option<usize>> {
        for same in [<[u8]>::eq, <[u8]>::eq_ignore_ascii_case] {
            let named =
                |&index: &usize| same(screen::trim(header.field(index)), self.column.as_bytes());
            match (0..header.fields).filter(named).collect::<Vec<_>>()[..] {
                [] => {}
                [index] => return Ok(Some(index)),
                _ => return Err(Error::new(format!("has more than one column `{}`", self.column))),
            }
        }
        Ok(None)
    }

    /// The id of the complete row, unless all its fields are blank.
    fn id<'b>(&'b self, header: Header, line: &'b [u8]) -> Result<Option<Spellings<'b>>> {
        let row = &self.row;
        if !self.raw && row.text().trim_ascii().is_empty() {
            return Ok(None);
        }
        if row.fields != header.width {
            let fields = crate::terminal::count(row.fields as u64, "field");
            return Err(stop(
                self.start,
                line,
                format!("has {fields}, but the header has {}", header.width),
            ));
        }
        let id = row.field(header.index);
        // COPY and mysql write quotes as they are, so in TSV they may be part of the id.
        let literal = line.split(|&byte| byte == b'\t').nth(header.index);
        let padded = literal.filter(|_| header.delimiter == b'\t').unwrap_or(id);
        if id.contains(&b'\n') {
            return Err(stop(self.start, id, "has a line break inside"));
        }
        if self.raw {
            return Ok(Some([id, padded]));
        }
        let id = screen::trim(id);
        if id.is_empty() {
            return Err(stop(
                self.start,
                line,
                format!("has nothing in the column `{}`", self.column),
            ));
        }
        // A header of one name does not show whether the rows are CSV.
        let single = header.width == 1;
        let doubt = match screen::field(id) {
            Ok(()) if (single || header.delimiter == b'\t') && id.contains(&b'\\') => {
                Doubt::Escaped
            }
            Ok(()) if single && id.iter().any(|byte| b"\t;".contains(byte)) => Doubt::Row,
            Ok(()) => return Ok(Some([id, padded])),
            Err(doubt) => doubt,
        };
        Err(stop(self.start, id, doubt))
    }
}

/// For a line that starts inside quotes: whether they stay open, or close where a field ends.
fn closes_cleanly(mut line: &[u8], delimiter: u8) -> bool {
    while let Some(quote) = memchr::memchr(b'"', line) {
        match &line[quote + 1..] {
            [b'"', rest @ ..] => line = rest,
            rest => return rest.first().is_none_or(|next| *next == delimiter),
        }
    }
    true
}

/// The fields of one row, in buffers of a fixed size.
struct Row {
    parser: Reader,
    bytes: Vec<u8>,
    length: usize,
    ends: Vec<usize>,
    fields: usize,
    /// Whether the last line ended inside quotes.
    open: bool,
}

impl Row {
    fn new(delimiter: u8) -> Self {
        let parser =
            ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build();
        let (bytes, ends) = (vec![0; MAX_BYTES + 1], vec![0; MAX_FIELDS]);
        Self { parser, bytes, length: 0, ends, fields: 0, open: false }
    }

    /// Parses one line, which starts a new row unless this one is open. False if it does not fit.
    fn feed(&mut self, line: &[u8]) -> bool {
        if !self.open {
            (self.length, self.fields) = (0, 0);
        }
        // To the parser, empty input is the end of the file.
        for input in [line, b"\n"].into_iter().filter(|input| !input.is_empty()) {
            let (result, _, length, fields) = self.parser.read_record(
                input,
                &mut self.bytes[self.length..],
                &mut self.ends[self.fields..],
            );
            self.length += length;
            self.fields += fields;
            self.open = result != ReadRecordResult::Record;
            if matches!(result, ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull) {
                return false;
            }
        }
        true
    }

    /// All fields, with nothing between them.
    fn text(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    fn field(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }
}
