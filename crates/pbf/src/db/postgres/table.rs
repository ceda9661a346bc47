//! A table as the catalog has it, and whether a scan and the log would show all of its rows.

use super::connection::Connection;
use crate::db::config::FilterSpec;
use crate::db::item::{self, Kind, Speller};
use crate::error::Result;
use postgres_protocol::escape::escape_identifier;
use serde::Deserialize;

/// The longest value that an item may be made from, as the server sends it.
pub const MAX_VALUE_BYTES: usize = 1 << 20;

/// The first version that can publish a generated column, and that must if it is in the key.
pub const PUBLISHES_GENERATED: u32 = 18;

/// Something about one table, or what is wrong with it and how to mend that.
pub type Verdict<T> = std::result::Result<T, String>;

pub struct Table {
    /// The table itself, then its partitions and the tables that inherit from it.
    pub members: Vec<Member>,
    /// The columns of the item, as the speller takes them.
    pub columns: Vec<Column>,
    pub speller: Speller,
    virtual_columns: Vec<String>,
}

#[derive(Deserialize)]
struct Description {
    has_row_security: bool,
    primary_key: Vec<String>,
    columns: Vec<Column>,
    members: Vec<Member>,
}

#[derive(Clone, Deserialize)]
pub struct Column {
    pub name: String,
    /// Changes with every `ALTER` of the column, which may rewrite its values unseen by the log.
    version: String,
    pub type_id: u32,
    /// Beneath any domains.
    base_type: String,
    modifier: i32,
    labels: Option<Vec<String>>,
    ignores_case: bool,
    /// `s` for stored, `v` for virtual, or empty.
    generated: String,
    is_readable: bool,
}

#[derive(Deserialize)]
pub struct Member {
    pub id: u32,
    /// With its schema, and quoted.
    pub name: String,
    kind: char,
    is_logged: bool,
    /// A partition is published with its parent.
    pub is_partition: bool,
    pub is_owned: bool,
    /// Changes when it is attached or renamed, even back to where it was.
    version: String,
    file: u32,
    sends_whole_rows: bool,
    /// The columns whose old values are logged, unless all are.
    replica_key: Vec<String>,
    /// Its entry in the publication.
    pub entry: Option<u32>,
    pub is_published_in_part: bool,
}

impl Table {
    /// Finds the table, and refuses it unless a scan would give all of its items.
    pub fn read(
        sql: &mut Connection,
        role: &str,
        spec: &FilterSpec,
        publication: &str,
    ) -> Result<Verdict<Self>> {
        match sql.json(include_str!("table.sql"), &[&quoted(&spec.table), publication])? {
            Some(description) => Ok(Self::new(description, &escape_identifier(role), spec)),
            None => not_found(sql, &spec.table).map(Err),
        }
    }

    fn new(table: Description, role: &str, spec: &FilterSpec) -> Verdict<Self> {
        let Member { name, kind, .. } = &table.members[0];
        if !"rpvmf".contains(*kind) {
            return Err(format!("{name} is not a table"));
        }
        if table.has_row_security {
            return Err(format!(
                "row security shows this role only a part of {name}; run ALTER ROLE {role} BYPASSRLS"
            ));
        }
        let kinds =
            table.columns.iter().map(|c| item::Column { name: c.name.clone(), kind: c.kind() });
        let kinds: Vec<item::Column> = kinds.collect();
        let speller = Speller::new(name, spec.item.as_ref(), &kinds, &table.primary_key)
            .map_err(|error| error.to_string())?;
        let columns: Vec<Column> =
            speller.columns().iter().map(|index| table.columns[*index].clone()).collect();
        if columns.iter().any(|column| !column.is_readable) {
            let list = list(&columns);
            return Err(format!(
                "this role may not read {name}; run GRANT SELECT ({list}) ON {name} TO {role}"
            ));
        }
        let virtual_columns = table.columns.into_iter().filter(|column| column.generated == "v");
        let virtual_columns = virtual_columns.map(|column| column.name).collect();
        Ok(Self { members: table.members, columns, speller, virtual_columns })
    }

    pub fn name(&self) -> &str {
        &self.members[0].name
    }

    /// The query for the values of every item.
    pub fn select(&self) -> String {
        format!("SELECT {} FROM {}", list(&self.columns), self.name())
    }

    /// Refuses a table whose changes the log would not tell, or whose writers would fail once it is
    /// published.
    pub fn check_log(&self, version: u32) -> Verdict<()> {
        let is_sent = |column: &&Column| match &*column.generated {
            "s" => version >= PUBLISHES_GENERATED,
            generated => generated.is_empty(),
        };
        if let Some(Column { name, .. }) = self.columns.iter().find(|column| !is_sent(column)) {
            return Err(format!(
                "column `{name}` of {} is generated, and the log leaves it out; give --item with \
                 the columns that it is made from",
                self.name()
            ));
        }
        let mut members = self.members.iter().filter(|member| member.kind != 'p');
        members.try_for_each(|member| self.check_member(member))
    }

    fn check_member(&self, member: &Member) -> Verdict<()> {
        let name = &member.name;
        let mend = match &self.virtual_columns[..] {
            [] => format!("run ALTER TABLE {name} REPLICA IDENTITY FULL"),
            _ => format!(
                "make a unique index with ({}), and run ALTER TABLE {name} REPLICA IDENTITY USING \
                 INDEX with its name",
                list(&self.columns)
            ),
        };
        let unsent = self.columns.iter().find(|column| !member.replica_key.contains(&column.name));
        Err(match (unsent, self.virtual_columns.first()) {
            _ if member.kind != 'r' => {
                format!("{name} is a view or a foreign table, whose rows are not in the log")
            }
            _ if !member.is_logged => {
                format!("{name} is unlogged; run ALTER TABLE {name} SET LOGGED")
            }
            (_, Some(column)) if member.sends_whole_rows => format!(
                "{name} has the virtual column `{column}` and REPLICA IDENTITY FULL, so publishing \
                 it would make its UPDATEs fail; {mend}"
            ),
            _ if member.sends_whole_rows => return Ok(()),
            _ if member.replica_key.is_empty() => format!(
                "{name} has no replica identity, so publishing it would make its UPDATEs fail; {mend}"
            ),
            (Some(column), _) => format!(
                "the log lacks the old value of column `{}` of {name}, so a row's old cache key \
                 could not be dropped; {mend}",
                column.name
            ),
            (None, _) => return Ok(()),
        })
    }

    /// Changes whenever rows may have come, gone or changed unseen by the log.
    pub fn fingerprint(&self) -> String {
        let mut text = self.speller.template().to_string();
        for Column { version, type_id, labels, .. } in &self.columns {
            text += &format!(" column {version} {type_id}");
            text.extend(labels.iter().flatten().map(|label| escape_identifier(label)));
        }
        for Member { id, version, file, entry, .. } in &self.members {
            // A new file is the only trace of a rewrite of other columns, or of a time unlogged.
            text += &format!(" member {id} {version} {file} {}", entry.unwrap_or_default());
        }
        text
    }
}

impl Column {
    pub fn kind(&self) -> Kind {
        /// What a type's modifier is counted from.
        const HEADER: i32 = 4;
        let text = |caseless, padded_to| Kind::Text { caseless, padded_to };
        match &*self.base_type {
            _ if self.labels.is_some() => text(false, None),
            "int2" | "int4" | "int8" | "oid" => Kind::Integer,
            "numeric" if self.modifier > 0 && (self.modifier - HEADER) & 0xffff == 0 => {
                Kind::Integer
            }
            "uuid" => Kind::Uuid,
            "text" | "varchar" | "name" => text(self.ignores_case, None),
            "bpchar" => text(self.ignores_case, Some((self.modifier - HEADER).max(0) as usize)),
            "citext" => text(true, None),
            "bytea" => Kind::Binary { width: None },
            other => Kind::Other(other.into()),
        }
    }

    /// Whether its values must go through [`unhex`].
    pub fn is_hex(&self) -> bool {
        matches!(self.kind(), Kind::Binary { .. })
    }
}

/// Turns `\x6162`, which is how the server sends `bytea`, into `ab`.
pub fn unhex(value: &mut Vec<u8>) {
    let digit = |digit: u8| (digit & 15) + 9 * (digit >> 6);
    let length = value.len().saturating_sub(2) / 2;
    for index in 0..length {
        value[index] = digit(value[2 * index + 2]) << 4 | digit(value[2 * index + 3]);
    }
    value.truncate(length);
}

fn list(columns: &[Column]) -> String {
    columns.iter().map(|column| escape_identifier(&column.name)).collect::<Vec<_>>().join(", ")
}

/// A name counts as it is written, case included, unless it has SQL's own quotes.
fn quoted(name: &str) -> String {
    if name.contains('"') {
        return name.into();
    }
    name.splitn(2, '.').map(escape_identifier).collect::<Vec<_>>().join(".")
}

fn not_found(sql: &mut Connection, name: &str) -> Result<String> {
    let similar =
        "SELECT concat(relnamespace::regnamespace, '.', quote_ident(relname)) FROM pg_class
        WHERE relkind IN ('r', 'p') AND lower(relname) = lower($1) ORDER BY 1 LIMIT 1";
    let bare = name.rsplit('.').next().unwrap_or(name).trim_matches('"');
    Ok(match sql.query(similar, &[bare])?.pop() {
        Some(other) => format!("there is no table `{name}`, but there is {other}"),
        None => format!("there is no table `{name}`"),
    })
}
