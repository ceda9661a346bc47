//! The ids that a line may stand for under `--raw`.
//!
//! Nothing says whether `a\\b` was escaped by the program that printed it, or whether a CR ends the
//! line or the id. One item too many is harmless and one too few hides a row, so each reading goes in.

use super::{Sink, screen};
use crate::error::{Error, Result};

pub fn push(text: &[u8], sink: &mut impl Sink) -> Result<()> {
    let trimmed = screen::trim(text);
    if trimmed.len() == text.len() && memchr::memchr(b'\\', text).is_none() {
        return sink.push_line(text);
    }
    let unended = text.strip_suffix(b"\r").unwrap_or(text);
    let mut readings: Vec<Vec<u8>> = Vec::new();
    for literal in [text, unended, trimmed] {
        for reading in unescape(literal).into_iter().chain([literal.into()]) {
            if !readings.contains(&reading) && (readings.is_empty() || !reading.is_empty()) {
                readings.push(reading);
            }
        }
    }
    // The filter's format rule has to allow only one of them.
    let mut readings = readings.iter();
    while let Some(id) = readings.next() {
        match sink.push(id) {
            Err(Error::Rule(_)) if readings.len() > 0 => {}
            pushed => return pushed.and_then(|()| readings.try_for_each(|id| sink.push_also(id))),
        }
    }
    Ok(())
}

/// Undoes the escapes of `COPY` and `mysql -B`, unless neither can have written `text`.
fn unescape(text: &[u8]) -> Option<Vec<u8>> {
    let (mut bytes, mut plain) = (text.iter(), Vec::with_capacity(text.len()));
    while let Some(&byte) = bytes.next() {
        plain.push(match byte {
            b'\\' => match bytes.next()? {
                b'\\' => b'\\',
                b'0' => 0,
                b'b' => 8,
                b't' => b'\t',
                b'n' => b'\n',
                b'v' => 11,
                b'f' => 12,
                b'r' => b'\r',
                _ => return None,
            },
            _ => byte,
        });
    }
    Some(plain)
}

/// Tells UTF-16, whose line feeds are two bytes, from binary ids that start like its mark.
#[derive(Default)]
pub struct Utf16Check {
    starts_little_endian: bool,
}

impl Utf16Check {
    #[inline]
    pub fn finds(&mut self, number: u64, line: &[u8]) -> bool {
        if number == 1 {
            self.starts_little_endian = line.starts_with(b"\xff\xfe");
        }
        match (number, line) {
            (1, [0xfe, 0xff, .., 0]) => true,
            (2, [0, ..]) => self.starts_little_endian,
            _ => false,
        }
    }
}
