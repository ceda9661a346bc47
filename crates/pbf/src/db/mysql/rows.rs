//! Takes an item's values out of the binlog's row images, and steps over all other columns.
//!
//! The driver's own decoder allocates for each value, and fails on a column that it does not know.

use super::table::{Column, Verdict};
use crate::db::item::Kind;
use std::io::Write;
use std::ops::Range;

const DAMAGED: &str = "the binlog has an event that is cut short";

/// The unread rest of an event.
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Verdict<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| DAMAGED.into())
    }

    /// Little-endian.
    #[inline]
    pub fn number(&mut self, length: usize) -> Verdict<u64> {
        Ok(self.take(length)?.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    /// A number whose first byte tells its length.
    pub fn packed(&mut self) -> Verdict<usize> {
        Ok(match self.number(1)? {
            252 => self.number(2)?,
            253 => self.number(3)?,
            254 => self.number(8)?,
            small => small,
        } as usize)
    }

    /// Bytes that follow their length, which takes `prefix` bytes.
    #[inline]
    pub fn counted(&mut self, prefix: usize) -> Verdict<&'a [u8]> {
        let length = self.number(prefix)?;
        self.take(length as usize)
    }

    fn packed_run(&mut self) -> Verdict<&'a [u8]> {
        let length = self.packed()?;
        self.take(length)
    }
}

/// How a column's values are stored.
#[derive(Clone, Copy)]
enum Storage {
    Integer(usize),
    /// Without a fraction.
    Decimal {
        digits: usize,
    },
    /// After its length, which takes so many bytes.
    String(usize),
    Json(usize),
    /// Anything else of a fixed size.
    Opaque(usize),
}

impl Storage {
    /// Reads a column's share of a table map's metadata.
    fn new(code: u8, metadata: &mut Bytes) -> Verdict<Self> {
        let mut byte = || metadata.number(1).map(|byte| byte as usize);
        let string = |longest| Self::String(if longest > 255 { 2 } else { 1 });
        Ok(match code {
            1 => Self::Integer(1),
            2 => Self::Integer(2),
            9 => Self::Integer(3),
            3 => Self::Integer(4),
            8 => Self::Integer(8),
            // FLOAT and DOUBLE, YEAR, DATE, then TIMESTAMP, DATETIME and TIME.
            4 | 5 => Self::Opaque(byte()?),
            13 => Self::Opaque(1),
            10 | 14 => Self::Opaque(3),
            17 => Self::Opaque(4 + byte()?.div_ceil(2)),
            18 => Self::Opaque(5 + byte()?.div_ceil(2)),
            19 => Self::Opaque(3 + byte()?.div_ceil(2)),
            // BIT.
            16 => Self::Opaque(byte()?.div_ceil(8) + byte()?),
            246 => match (byte()?, byte()?) {
                (digits, 0) => Self::Decimal { digits },
                (digits, scale) => {
                    Self::Opaque(decimal_bytes(digits.saturating_sub(scale)) + decimal_bytes(scale))
                }
            },
            // VARCHAR and BLOB, each also compressed by MariaDB, VECTOR and GEOMETRY.
            15 | 141 => string(byte()? | byte()? << 8),
            252 | 140 | 242 | 255 => Self::String(byte()?),
            245 => Self::Json(byte()?),
            // ENUM and SET, then CHAR, whose length borrows two bits from its type.
            254 => match (byte()?, byte()?) {
                (247 | 248, size) => Self::Opaque(size),
                (code, low) => string((!code & 0x30) << 4 | low),
            },
            // The times of before MySQL 5.6 are among these, since the map omits their size.
            _ => {
                return Err(format!(
                    "the table has a column of type {code}, whose size is unknown; if it is a \
                     time in an old format, ALTER TABLE ... FORCE renews it"
                ));
            }
        })
    }

    #[inline]
    fn take<'a>(self, image: &mut Bytes<'a>) -> Verdict<&'a [u8]> {
        match self {
            Self::Integer(size) | Self::Opaque(size) => image.take(size),
            Self::Decimal { digits } => image.take(decimal_bytes(digits)),
            Self::String(prefix) | Self::Json(prefix) => image.counted(prefix),
        }
    }

    /// Writes a value in the form that its [`Kind`] asks for, but text in its own character set.
    #[inline]
    fn write(self, value: &[u8], column: &Column, out: &mut Vec<u8>) -> Verdict<()> {
        match (self, &column.kind) {
            (Self::Integer(size), Kind::Integer) => {
                let (bits, unused) = (Bytes(value).number(size)?, 64 - 8 * size);
                let mut digits = itoa::Buffer::new();
                out.extend_from_slice(match column.is_unsigned {
                    true => digits.format(bits).as_bytes(),
                    false => digits.format((bits << unused) as i64 >> unused).as_bytes(),
                });
            }
            (Self::Decimal { .. }, Kind::Integer) => write_decimal(value, out),
            (Self::String(_), Kind::Text { .. }) => out.extend_from_slice(value),
            // The binlog leaves out the zero bytes at the end of a BINARY(n) or a UUID.
            (Self::String(_), Kind::Binary { width }) => {
                out.extend_from_slice(value);
                out.resize(out.len() + width.unwrap_or(0).saturating_sub(value.len()), 0);
            }
            (Self::String(_), Kind::Uuid) => {
                for index in 0..16 {
                    let dash = if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" };
                    let _ = write!(out, "{dash}{:02x}", value.get(index).unwrap_or(&0));
                }
            }
            _ => return Err(format!("column `{}` has another type in the binlog", column.name)),
        }
        Ok(())
    }
}

/// Nine digits take four bytes.
fn decimal_bytes(digits: usize) -> usize {
    digits / 9 * 4 + (digits % 9).div_ceil(2)
}

/// The groups are big-endian, with the shortest first. The top bit is set unless the number is
/// negative, and then all bits are flipped.
fn write_decimal(value: &[u8], out: &mut Vec<u8>) {
    let is_negative = value.first().is_some_and(|first| first & 0x80 == 0);
    let flip = if is_negative { 0xff } else { 0 };
    let mut bytes: Vec<u8> = value.iter().map(|byte| byte ^ flip).collect();
    bytes.iter_mut().take(1).for_each(|first| *first ^= 0x80);
    let group = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | u32::from(*byte));
    let digits: String =
        bytes.rchunks(4).rev().map(|bytes| format!("{:09}", group(bytes))).collect();
    let _ = match digits.trim_start_matches('0') {
        "" => write!(out, "0"),
        digits => write!(out, "{}{digits}", if is_negative { "-" } else { "" }),
    };
}

/// One of an item's values in one row image.
#[derive(Clone)]
pub enum Cell {
    /// The session logs only some columns.
    Absent,
    Null,
    /// A place in [`Cells::bytes`].
    Value(Range<usize>),
}

/// The values of some row images, one image after the other.
#[derive(Default)]
pub struct Cells {
    pub cells: Vec<Cell>,
    pub bytes: Vec<u8>,
}

/// A table's columns, as a table map tells them.
pub struct Layout {
    /// Each with its place among the item's values, if it has one.
    columns: Vec<(Storage, Option<usize>)>,
}

impl Layout {
    /// `map` is what follows the table's name.
    pub fn new(mut map: Bytes, wanted: &[Column]) -> Verdict<Self> {
        const COLUMN_NAMES: u64 = 4;
        let codes = map.packed_run()?;
        let mut metadata = Bytes(map.packed_run()?);
        let columns = codes.iter().map(|code| Ok((Storage::new(*code, &mut metadata)?, None)));
        let mut columns = columns.collect::<Verdict<Vec<_>>>()?;
        map.take(codes.len().div_ceil(8))?;
        let mut names = loop {
            if map.0.is_empty() {
                return Err(
                    "the binlog has rows without column names; set binlog_row_metadata = FULL"
                        .into(),
                );
            }
            if let (COLUMN_NAMES, names) = (map.number(1)?, map.packed_run()?) {
                break Bytes(names);
            }
        };
        for (_, place) in &mut columns {
            let name = names.packed_run()?;
            *place = wanted.iter().position(|column| column.name.as_bytes() == name);
        }
        let is_logged = |index| columns.iter().any(|(_, place)| *place == Some(index));
        match (0..wanted.len()).find(|index| !is_logged(*index)) {
            Some(index) => Err(format!("the binlog has no column `{}`", wanted[index].name)),
            None => Ok(Self { columns }),
        }
    }

    /// The columns that an event's images have, by its bitmap.
    pub fn only(&self, present: &[u8]) -> Self {
        let columns = self.columns.iter().enumerate().filter(|(index, _)| bit(present, *index));
        Self { columns: columns.map(|(_, column)| *column).collect() }
    }

    /// Steps over what precedes an image in which JSON values may be differences.
    pub fn skip_json_options(&self, images: &mut Bytes) -> Verdict<()> {
        let json = self.columns.iter().filter(|(storage, _)| matches!(storage, Storage::Json(_)));
        if images.packed()? & 1 == 1 {
            images.take(json.count().div_ceil(8))?;
        }
        Ok(())
    }

    /// Reads one image, and adds a cell for each of `wanted`.
    #[inline]
    pub fn read(&self, images: &mut Bytes, wanted: &[Column], into: &mut Cells) -> Verdict<()> {
        let nulls = images.take(self.columns.len().div_ceil(8))?;
        let first = into.cells.len();
        into.cells.resize(first + wanted.len(), Cell::Absent);
        for (index, (storage, place)) in self.columns.iter().enumerate() {
            let value = if bit(nulls, index) { None } else { Some(storage.take(images)?) };
            let Some(place) = *place else { continue };
            let start = into.bytes.len();
            into.cells[first + place] = match value {
                None => Cell::Null,
                Some(value) => {
                    storage.write(value, &wanted[place], &mut into.bytes)?;
                    Cell::Value(start..into.bytes.len())
                }
            };
        }
        Ok(())
    }
}

#[inline]
fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}
