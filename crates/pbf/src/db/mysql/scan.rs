//! Reads every item of a table.

use super::connection::{Connection, quote};
use super::server::text;
use super::table::Table;
use crate::db::item::Form;
use crate::db::size::Size;
use crate::error::Result;
use crate::input::Sink;
use mysql::prelude::Queryable;
use mysql::{Row, Value};

/// Below this many rows a count is quick, and InnoDB's estimate often far out.
const COUNTED_ROWS: u64 = 200_000;

pub fn size(sql: &mut Connection, table: &Table) -> Result<Size> {
    let plan: Row = sql.one(&format!("EXPLAIN FORMAT=TRADITIONAL {}", table.select()))?;
    let rows = match text(&plan, "rows").parse::<u64>() {
        Ok(rows) if rows >= COUNTED_ROWS => rows,
        _ => sql.one(&format!("SELECT COUNT(*) FROM {}", table.name))?,
    };
    let items = rows * table.speller.most_items();
    if table.speller.forms() != [Form::Integer] {
        return Ok(Size { items, ids: None });
    }
    let id = quote(&table.columns[0].name);
    let ends: Row = sql.one(&format!("SELECT MIN({id}), MAX({id}) FROM {}", table.name))?;
    let [least, most] = [0, 1].map(|end| text(&ends, end).parse().ok());
    Ok(Size { items, ids: least.zip(most).map(|(least, most)| least..=most) })
}

/// Keeps the table's definition as it is until the session ends.
pub fn lock(sql: &mut Connection, table: &Table) -> Result<()> {
    sql.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")?;
    sql.run("START TRANSACTION READ ONLY")?;
    sql.run(&format!("{} LIMIT 0", table.select()))
}

pub fn read(mut sql: Connection, mut table: Table, sink: &mut dyn Sink) -> Result<()> {
    let Connection { conn, errors, .. } = &mut sql;
    let mut rows = conn.query_iter(table.select()).map_err(|error| errors.explain(&error))?;
    let mut values = Vec::new();
    let outcome = rows.by_ref().try_for_each(|row| {
        let row = row.map_err(|error| errors.explain(&error))?.unwrap().into_iter();
        values.clear();
        values.extend(
            row.map(|value| if let Value::Bytes(bytes) = value { Some(bytes) } else { None }),
        );
        table.speller.spell(&values, |item| sink.push(item))
    });
    if outcome.is_err() {
        // Dropping them would read the rest of the table.
        std::mem::forget(rows);
    }
    outcome
}
