//! Decodes version 1 of `pgoutput`, in which each committed transaction comes whole and in order.
//! Values that are no part of an item are passed over, so a row of any size takes no memory.

use super::connection::{malformed, skip, take};
use super::place::{PREFIX, Stamp};
use super::table::{MAX_VALUE_BYTES, Table, Verdict, unhex};
use crate::follow::source::{Change, Event, Rows};
use std::collections::HashMap;
use std::io::{self, BufRead};

/// What a message was, beside the rows and events that it gave.
pub enum Decoded {
    Begin {
        commit_lsn: u64,
        xid: u32,
    },
    /// Of one of our tables.
    Change,
    Mark(Stamp),
    Commit,
    Other,
}

pub struct Decoder {
    tables: Vec<Verdict<Table>>,
    relations: HashMap<u32, Relation>,
    /// The tables whose gap in this transaction has been told.
    gaps: Vec<usize>,
    old: Vec<Value>,
    new: Vec<Value>,
    pub rows: Rows,
    /// What follows `rows`.
    pub events: Vec<Event>,
}

/// A table or partition, with the columns that it had at this place in the log.
struct Relation {
    columns: Vec<Wanted>,
    targets: Vec<Target>,
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    No,
    Text,
    Hex,
}

/// A filter that holds a relation's items.
struct Target {
    table: usize,
    /// Where the item's columns are, unless one is missing or of another type.
    places: Option<Vec<usize>>,
    has_old_values: bool,
}

#[derive(Clone, Default)]
struct Value {
    state: State,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Null,
    Sent,
    /// It is stored out of line, and was not changed.
    Unchanged,
    TooLong,
}

impl Decoder {
    pub fn new(tables: Vec<Verdict<Table>>) -> Self {
        let (relations, gaps, old, new, rows, events) = Default::default();
        Self { tables, relations, gaps, old, new, rows, events }
    }

    /// May leave the end of the message unread.
    pub fn decode(&mut self, input: &mut impl BufRead) -> io::Result<Decoded> {
        match byte(input)? {
            b'B' => {
                self.gaps.clear();
                let (commit_lsn, _time) = (u64::from_be_bytes(take(input)?), take::<8>(input)?);
                Ok(Decoded::Begin { commit_lsn, xid: number(input)? })
            }
            b'C' => Ok(Decoded::Commit),
            b'R' => self.relation(input).map(|()| Decoded::Other),
            action @ (b'I' | b'U' | b'D') => self.row(action, input),
            b'T' => self.truncate(input),
            b'M' => message(input),
            b'O' | b'Y' => Ok(Decoded::Other),
            _ => Err(malformed()),
        }
    }

    fn relation(&mut self, input: &mut impl BufRead) -> io::Result<()> {
        let (id, _schema, _name, _identity) =
            (number(input)?, string(input)?, string(input)?, byte(input)?);
        let mut sent = Vec::new();
        for _ in 0..u16::from_be_bytes(take(input)?) {
            let (is_key, name, type_id, _modifier) =
                (byte(input)? & 1 == 1, string(input)?, number(input)?, number(input)?);
            sent.push((name, type_id, is_key));
        }

        let mut relation = Relation { columns: vec![Wanted::No; sent.len()], targets: Vec::new() };
        for (index, table) in self.tables.iter().enumerate() {
            // A partition that is new to us has changed its table's identity.
            let Some(table) = table.iter().find(|table| table.members.iter().any(|m| m.id == id))
            else {
                continue;
            };
            let places = table.columns.iter().map(|column| {
                let place = sent.iter().position(|(name, type_id, _)| {
                    name == column.name.as_bytes() && *type_id == column.type_id
                })?;
                relation.columns[place] = if column.is_hex() { Wanted::Hex } else { Wanted::Text };
                Some(place)
            });
            let places: Option<Vec<usize>> = places.collect();
            let has_old_values = places.iter().flatten().all(|place| sent[*place].2);
            relation.targets.push(Target { table: index, places, has_old_values });
        }
        for values in [&mut self.old, &mut self.new] {
            values.resize(values.len().max(sent.len()), Value::default());
        }
        self.relations.insert(id, relation);
        Ok(())
    }

    fn row(&mut self, action: u8, input: &mut impl BufRead) -> io::Result<Decoded> {
        let relation = self.relations.get(&number(input)?).ok_or_else(malformed)?;
        if relation.targets.is_empty() {
            return Ok(Decoded::Other);
        }
        // An update has no old row if its key is as it was.
        let has_old = byte(input)? != b'N';
        if has_old {
            tuple(input, &relation.columns, &mut self.old)?;
        }
        if action != b'D' {
            skip(input, has_old.into())?;
            tuple(input, &relation.columns, &mut self.new)?;
        }

        let (old, new) = (has_old.then_some(&self.old[..]), &self.new[..]);
        for target in &relation.targets {
            let (table, rows) = (target.table, &mut self.rows);
            let Ok(Table { speller, .. }) = &mut self.tables[table] else { continue };
            let mut push = |change, values: &[Option<&[u8]>]| {
                let _ = speller.spell(values, |item| {
                    rows.push(table, change, item);
                    Ok(())
                });
            };
            let pushed = match &target.places {
                None => Err("rows were written while the item's columns were different"),
                Some(_) if action != b'I' && !target.has_old_values => {
                    Err("rows were changed while the replica identity lacked the item's columns")
                }
                Some(places) => (|| {
                    let before = old.map(|old| values(places, old, None)).transpose()?;
                    let after = (action != b'D').then(|| values(places, new, old)).transpose()?;
                    if let Some(before) = before.filter(|before| Some(before) != after.as_ref()) {
                        push(Change::Deleted, &before);
                    }
                    after.inspect(|after| push(Change::Written, after));
                    Ok(())
                })(),
            };
            if let Err(cause) = pushed
                && !self.gaps.contains(&table)
            {
                self.gaps.push(table);
                self.events.push(Event::Gap { table, cause: cause.into() });
            }
        }
        Ok(Decoded::Change)
    }

    fn truncate(&mut self, input: &mut impl BufRead) -> io::Result<Decoded> {
        let (count, _options) = (number(input)?, byte(input)?);
        let mut emptied = HashMap::<usize, usize>::new();
        for _ in 0..count {
            for target in &self.relations.get(&number(input)?).ok_or_else(malformed)?.targets {
                *emptied.entry(target.table).or_default() += 1;
            }
        }
        for (table, members) in emptied {
            let all = self.tables[table].as_ref().map_or(0, |table| table.members.len());
            self.events.push(match members {
                _ if members == all => Event::Truncated { table },
                _ => Event::Gap { table, cause: "a partition was truncated".into() },
            });
        }
        Ok(if self.events.is_empty() { Decoded::Other } else { Decoded::Change })
    }
}

/// An item's values in `row`, with those that an update left alone from the `old` row.
fn values<'a>(
    places: &[usize],
    row: &'a [Value],
    old: Option<&'a [Value]>,
) -> Result<Vec<Option<&'a [u8]>>, &'static str> {
    let value = |&place: &usize| {
        let value = &old.filter(|_| row[place].state == State::Unchanged).unwrap_or(row)[place];
        match value.state {
            State::Null => Ok(None),
            State::Sent => Ok(Some(&value.bytes[..])),
            State::Unchanged => Err("the log left out a long item that was not changed"),
            State::TooLong => Err("a row has an item of over 1 MiB"),
        }
    };
    places.iter().map(value).collect()
}

fn tuple(input: &mut impl BufRead, columns: &[Wanted], values: &mut [Value]) -> io::Result<()> {
    if usize::from(u16::from_be_bytes(take(input)?)) != columns.len() {
        return Err(malformed());
    }
    for (wanted, value) in columns.iter().zip(values) {
        value.state = match byte(input)? {
            b'n' => State::Null,
            b'u' => State::Unchanged,
            b't' => match number(input)? as usize {
                length if *wanted == Wanted::No || length > MAX_VALUE_BYTES => {
                    skip(input, length)?;
                    State::TooLong
                }
                length => {
                    value.bytes.resize(length, 0);
                    input.read_exact(&mut value.bytes)?;
                    if *wanted == Wanted::Hex {
                        unhex(&mut value.bytes);
                    }
                    State::Sent
                }
            },
            _ => return Err(malformed()),
        };
    }
    Ok(())
}

/// Any session may write a message, of any size.
fn message(input: &mut impl BufRead) -> io::Result<Decoded> {
    let (is_transactional, _lsn) = (byte(input)? & 1 == 1, take::<8>(input)?);
    for expected in PREFIX.bytes().chain([0]) {
        if byte(input)? != expected {
            return Ok(Decoded::Other);
        }
    }
    if !is_transactional || number(input)? as usize != Stamp::TEXT_BYTES {
        return Ok(Decoded::Other);
    }
    Ok(Stamp::parse(&take::<{ Stamp::TEXT_BYTES }>(input)?).map_or(Decoded::Other, Decoded::Mark))
}

fn byte(input: &mut impl BufRead) -> io::Result<u8> {
    take(input).map(u8::from_be_bytes)
}

fn number(input: &mut impl BufRead) -> io::Result<u32> {
    take(input).map(u32::from_be_bytes)
}

fn string(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.read_until(0, &mut bytes)?;
    bytes.pop().map(|_| bytes).ok_or_else(malformed)
}
