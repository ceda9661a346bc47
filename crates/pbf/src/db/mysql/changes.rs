//! Turns one table's row events into changed items.

use super::charset;
use super::connection::Connection;
use super::events::{Action, RowsEvent};
use super::rows::{Bytes, Cell, Cells, Layout};
use super::table::{Table, Verdict};
use crate::error::Result;
use crate::follow::source::{Change, Rows};

/// An event may hold any number of rows, and is worked through in runs of so many values.
const RUN_CELLS: usize = 4096;

pub struct Followed {
    /// Its number among the filters.
    pub index: usize,
    pub table: Table,
    /// The id under which the binlog last described it, and how.
    pub map: Option<(u64, Verdict<Layout>)>,
}

impl Followed {
    /// Gives `take` the items of an event, if that is about this table.
    pub fn decode(
        &mut self,
        event: &RowsEvent,
        sql: &mut Connection,
        mut take: impl FnMut(Rows),
    ) -> Result<Verdict<()>> {
        let Some((_, layout)) = self.map.as_ref().filter(|(id, _)| *id == event.table_id) else {
            return Ok(Ok(()));
        };
        let (layout, images) = match (layout, event.images()) {
            (Ok(layout), Ok(images)) => (layout, images),
            (Err(cause), _) => return Ok(Err(cause.clone())),
            (_, Err(cause)) => return Ok(Err(cause)),
        };
        let (mut images, columns) = (Bytes(&images), &self.table.columns);
        let [first, second] = event.present.map(|present| layout.only(present));
        let read_row = |images: &mut Bytes, into: &mut Cells| {
            first.read(images, columns, into)?;
            if event.has_json_options {
                layout.skip_json_options(images)?;
            }
            if event.action == Action::Update {
                second.read(images, columns, into)?;
            }
            // What an update leaves out, it has not changed.
            let row = into.cells.len()
                - columns.len() * if event.action == Action::Update { 2 } else { 1 };
            for index in row..into.cells.len() {
                if matches!(into.cells[index], Cell::Absent) {
                    if index < row + columns.len() {
                        return Err("a session logged a row without its item; set binlog_row_image = FULL for it".to_owned());
                    }
                    into.cells[index] = into.cells[index - columns.len()].clone();
                }
            }
            Ok(())
        };

        while !images.0.is_empty() {
            let mut run = Cells::default();
            while !images.0.is_empty() && run.cells.len() < RUN_CELLS {
                if let Err(cause) = read_row(&mut images, &mut run) {
                    return Ok(Err(cause));
                }
            }
            if let Err(cause) = charset::convert(sql, columns, &mut run)? {
                return Ok(Err(cause));
            }
            let values = run.cells.iter().map(|cell| match cell {
                Cell::Value(place) => Some(&run.bytes[place.clone()]),
                _ => None,
            });
            let (values, mut rows) = (values.collect::<Vec<_>>(), Rows::default());
            let mut push = |values: &[Option<&[u8]>], change| {
                self.table.speller.spell(values, |item| {
                    rows.push(self.index, change, item);
                    Ok(())
                })
            };
            let width = columns.len();
            match event.action {
                Action::Insert => {
                    values.chunks(width).try_for_each(|row| push(row, Change::Written))?
                }
                Action::Delete => {
                    values.chunks(width).try_for_each(|row| push(row, Change::Deleted))?
                }
                Action::Update => {
                    for (old, new) in values.chunks(2 * width).map(|row| row.split_at(width)) {
                        if old != new {
                            push(old, Change::Deleted)?;
                        }
                        push(new, Change::Written)?;
                    }
                }
            }
            if !rows.is_empty() {
                take(rows);
            }
        }
        Ok(Ok(()))
    }
}
