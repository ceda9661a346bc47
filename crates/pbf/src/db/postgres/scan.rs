//! Reads every item of a table, with `COPY`.

use super::connection::Connection;
use super::table::{Column, MAX_VALUE_BYTES, Table, unhex};
use crate::db::item::Form;
use crate::db::size::Size;
use crate::error::{Error, Result};
use crate::input::Sink;
use serde_json::Value;
use std::io::{BufRead, Read};

/// Below this many rows a count is quick, and the planner's estimate often far out.
const COUNTED_ROWS: f64 = 200_000.0;

pub fn size(sql: &mut Connection, table: &Table) -> Result<Size> {
    let items = rows(sql, table)? * table.speller.most_items();
    if table.speller.forms() != [Form::Integer] {
        return Ok(Size { items, ids: None });
    }
    let ends =
        format!("SELECT json_build_array(min(id), max(id)) FROM ({}) ids (id)", table.select());
    let (least, most): (Value, Value) = sql.one(&ends, &[])?;
    Ok(Size { items, ids: least.as_u64().zip(most.as_u64()).map(|(least, most)| least..=most) })
}

fn rows(sql: &mut Connection, table: &Table) -> Result<u64> {
    let plan: Value = sql.one(&format!("EXPLAIN (FORMAT JSON) {}", table.select()), &[])?;
    match plan[0]["Plan"]["Plan Rows"].as_f64() {
        Some(rows) if rows >= COUNTED_ROWS => Ok(rows as u64),
        _ => sql.one(&format!("SELECT count(*) FROM ({}) items", table.select()), &[]),
    }
}

/// Keeps the table as it is until the session ends. `COPY` takes its snapshot before its lock, and
/// would find a table empty that was rewritten between the two.
pub fn lock(sql: &mut Connection, table: &Table) -> Result<()> {
    sql.run(&format!("BEGIN READ ONLY; {} LIMIT 0", table.select())).map(drop)
}

pub fn copy(sql: &mut Connection, mut table: Table, sink: &mut dyn Sink) -> Result<()> {
    sql.run(&format!("COPY ({}) TO STDOUT", table.select()))?;
    let is_hex: Vec<bool> = table.columns.iter().map(Column::is_hex).collect();
    let is_verbatim = table.speller.is_verbatim();
    let mut values = vec![Some(Vec::new()); is_hex.len()];
    let mut push = |line: &[u8]| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        if is_verbatim && !line.contains(&b'\\') {
            return sink.push(line);
        }
        let fields = line.split(|byte| *byte == b'\t');
        for ((field, value), is_hex) in fields.zip(&mut values).zip(&is_hex) {
            if field == br"\N" {
                return Ok(());
            }
            let value = value.get_or_insert_default();
            unescape(field, value);
            if *is_hex {
                unhex(value);
            }
        }
        table.speller.spell(&values, |item| sink.push(item))
    };

    // The server sends each row as a message of its own.
    let mut split_line = Vec::new();
    let failure = loop {
        let mut row = match sql.data() {
            Ok(Some(row)) => row,
            Ok(None) => return Ok(()),
            Err(error) => break error,
        };
        let length = row.limit() as usize;
        if length > MAX_VALUE_BYTES {
            let name = &table.members[0].name;
            return Err(Error::new(format!("a row of {name} has an item of over 1 MiB")));
        }
        if let Some(line) = row.get_ref().buffer().get(..length) {
            push(line)?;
            row.consume(length);
            continue;
        }
        split_line.resize(length, 0);
        match row.read_exact(&mut split_line) {
            Ok(()) => push(&split_line)?,
            Err(error) => break error,
        }
    };
    Err(sql.failed(&failure))
}

fn unescape(mut field: &[u8], value: &mut Vec<u8>) {
    value.clear();
    while let Some(at) = field.iter().position(|byte| *byte == b'\\') {
        let Some(&escaped) = field.get(at + 1) else { break };
        value.extend_from_slice(&field[..at]);
        value.push(match escaped {
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            other => other,
        });
        field = &field[at + 2..];
    }
    value.extend_from_slice(field);
}
