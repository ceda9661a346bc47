//! One column of a CSV or TSV export.
//!
//! A stray quote makes any CSV parser swallow the rows that follow, and their ids with them. So
//! every row must have as many fields as the header, and every quote must close.

use super::lines::{MAX_BYTES, stop};
use super::quotes::overrun_fields;
use super::screen::{self, Doubt};
use crate::error::{Error, Result};
use crate::terminal;
use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};

const DELIMITERS: [u8; 4] = *b"\t,;|";
const MAX_FIELDS: usize = 1 << 15;

/// The most lines of titles and notes above the header.
const MAX_TITLES: usize = 20;

/// The id of a row.
pub struct Cell<'a> {
    /// The line on which the row began.
    pub number: u64,
    pub id: &'a [u8],
    /// The id with any padding that it had.
    pub padded: &'a [u8],
    /// The id with quotes that may be its own.
    pub quoted: Option<&'a [u8]>,
}

pub struct Table<'a> {
    column: &'a str,
    pub raw: bool,
    /// From a first line such as `sep=;`, which spreadsheets obey.
    declared: Option<u8>,
    /// The lines so far that are not the header, with their numbers.
    titles: Vec<(u64, Vec<u8>)>,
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
        Self {
            column,
            raw,
            declared: None,
            titles: Vec::new(),
            header: None,
            row: Row::new(b','),
            start: 0,
        }
    }

    /// Takes the next line. If that completes a row, gives its id.
    pub fn feed<'b>(&'b mut self, number: u64, line: &'b [u8]) -> Result<Option<Cell<'b>>> {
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
            return self.read_title_or_header(number, line).map(|()| None);
        };
        let overrun = overrun_fields(line, header.delimiter, self.row.open);
        if self.row.open && overrun.contains(&0) {
            let cause = format!("has a stray quote, which runs on to line {number}");
            return Err(stop(self.start, self.row.text(), cause));
        }
        let fields_before = if self.row.open { self.row.fields } else { 0 };
        let is_overrun = overrun.iter().any(|field| fields_before + field == header.index);
        if is_overrun && header.delimiter != b'\t' {
            let cause = "has text after the id's closing quote; in CSV, a quote that is part of an \
                id is doubled, and the whole id is quoted";
            return Err(stop(number, line, cause));
        }
        if !self.row.feed(line) {
            let cause = "starts a row of over 1 MiB, or has a quote that never closes";
            return Err(stop(self.start, self.row.text(), cause));
        }
        match (self.row.open, header.delimiter) {
            // COPY and mysql write quotes as they are; a spreadsheet would mean a line break.
            (true, b'\t') => Err(stop(
                number,
                line,
                "has a quote that does not close; export as CSV, or print the ids alone",
            )),
            (true, _) => Ok(None),
            (false, _) => self.id(header, line, is_overrun),
        }
    }

    pub fn finish(&self) -> Result<()> {
        if self.row.open {
            return Err(stop(self.start, self.row.text(), "has a quote that never closes"));
        }
        if self.header.is_none() && !self.titles.is_empty() {
            Err(self.no_header(0))
        } else {
            Ok(())
        }
    }

    fn no_header(&self, title: usize) -> Error {
        let (number, line) = &self.titles[title];
        stop(*number, line, format!("should be the header, but has no column `{}`", self.column))
    }

    fn read_title_or_header(&mut self, number: u64, line: &[u8]) -> Result<()> {
        if let [b's', b'e', b'p', b'=', delimiter] = line {
            self.declared = Some(*delimiter);
            return Ok(());
        }
        let Some(header) = self.find_header(line).map_err(|why| stop(number, line, why))? else {
            self.titles.push((number, line.into()));
            return if self.titles.len() > MAX_TITLES { Err(self.no_header(0)) } else { Ok(()) };
        };
        // A line that is as full as the header is the true header, or a row with an id in it.
        let mut row = Row::new(header.delimiter);
        let is_full = |(_, title): &(u64, Vec<u8>)| {
            row.feed(title);
            let filled =
                (0..row.fields).filter(|&index| !screen::trim(row.field(index)).is_empty());
            filled.count() >= header.width.max(2)
        };
        if let Some(title) = self.titles.iter().position(is_full) {
            return Err(self.no_header(title));
        }
        if !self.titles.is_empty() {
            terminal::warn(format!("line {number} is the header; the lines above it are left out"));
        }
        self.header = Some(header);
        Ok(())
    }

    /// Takes the delimiter that splits the header into the most fields, one of them the column.
    fn find_header(&mut self, line: &[u8]) -> Result<Option<Header>> {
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
        Ok(best)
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
    fn id<'b>(
        &'b self,
        header: Header,
        line: &'b [u8],
        is_overrun: bool,
    ) -> Result<Option<Cell<'b>>> {
        let row = &self.row;
        if !self.raw && row.text().trim_ascii().is_empty() {
            return Ok(None);
        }
        if row.fields != header.width {
            let fields = terminal::count(row.fields as u64, "field");
            return Err(stop(
                self.start,
                line,
                format!("has {fields}, but the header has {}", header.width),
            ));
        }
        // A header of one name does not show whether the rows are CSV.
        let (is_single, is_tsv) = (header.width == 1, header.delimiter == b'\t');
        // COPY and mysql write quotes as they are, so there they may be part of the id.
        let literal = line.split(|&byte| byte == b'\t').nth(header.index);
        let literal = literal.filter(|literal| (is_tsv || is_single) && literal.starts_with(b"\""));
        let padded = literal.filter(|_| is_overrun).unwrap_or(row.field(header.index));
        let id = if self.raw { padded } else { screen::trim(padded) };
        let quoted = literal.filter(|_| !is_overrun && !id.iter().all(u8::is_ascii_digit));
        let cell = Cell { number: self.start, id, padded, quoted };
        if padded.contains(&b'\n') {
            return Err(stop(self.start, padded, "has a line break inside"));
        }
        if self.raw {
            return Ok(Some(cell));
        }
        if id.is_empty() {
            let cause = format!("has nothing in the column `{}`", self.column);
            return Err(stop(self.start, line, cause));
        }
        let doubt = match screen::field(if is_overrun { &id[1..] } else { id }) {
            Ok(()) if (is_single || is_tsv) && id.contains(&b'\\') => Doubt::Escaped,
            Ok(()) if is_single && id.iter().any(|byte| b"\t;".contains(byte)) => {
                Doubt::RowUnderOneName
            }
            Ok(()) => return Ok(Some(cell)),
            Err(doubt) => doubt,
        };
        Err(stop(self.start, id, doubt))
    }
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
