//! Turns the binlog's text into UTF-8. The server does it, so that it agrees with a scan in every
//! character set.

use super::connection::{Connection, code, hex, quote};
use super::rows::{Cell, Cells};
use super::table::{Column, Verdict};
use crate::error::Result;
use mysql::prelude::Queryable;
use mysql::{Row, Value};

/// The character sets in which a byte below 128 may be something other than ASCII.
const NOT_ASCII: [&str; 5] = ["ucs2", "utf16", "utf16le", "utf32", "swe7"];

const VALUES_IN_A_QUERY: usize = 500;

/// Asks the server only about values that may differ from their UTF-8.
pub fn convert(sql: &mut Connection, columns: &[Column], of: &mut Cells) -> Result<Verdict<()>> {
    const INVALID_TEXT: u16 = 1300;
    let invalid =
        || Ok(Err("the binlog has text that is not in its column's character set".into()));
    let mut asked = Vec::new();
    for (index, (cell, column)) in of.cells.iter().zip(columns.iter().cycle()).enumerate() {
        let (Cell::Value(place), Some(charset)) = (cell, &column.charset) else { continue };
        let text = &of.bytes[place.clone()];
        if !text.is_ascii() || NOT_ASCII.contains(&&**charset) {
            asked.push((index, format!("CONVERT({} USING {}) AS v", hex(text), quote(charset))));
        }
    }
    for run in asked.chunks(VALUES_IN_A_QUERY) {
        let list: Vec<&str> = run.iter().map(|(_, text)| &**text).collect();
        let row: Row = match sql.conn.query_first(format!("SELECT {}", list.join(", "))) {
            Ok(row) => row.ok_or_else(|| sql.errors.unexpected())?,
            Err(error) if code(&error) == Some(INVALID_TEXT) => return invalid(),
            Err(error) => return Err(sql.errors.explain(&error)),
        };
        for ((index, _), value) in run.iter().zip(row.unwrap()) {
            let Value::Bytes(text) = value else { return invalid() };
            of.cells[*index] = Cell::Value(of.bytes.len()..of.bytes.len() + text.len());
            of.bytes.extend(text);
        }
    }
    Ok(Ok(()))
}
