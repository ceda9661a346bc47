//! A table as the catalog has it, and whether the binlog would show all of its changes.

use super::connection::{Connection, code, quote};
use super::server::text;
use crate::db::config::FilterSpec;
use crate::db::item::{self, Kind, Speller};
use crate::error::Result;
use mysql::Row;
use mysql::prelude::Queryable;

/// Something about one table, or what is wrong with it and how to mend that.
pub type Verdict<T> = std::result::Result<T, String>;

#[derive(Clone)]
pub struct Table {
    pub name: Name,
    /// The columns of the item, as the speller takes them.
    pub columns: Vec<Column>,
    /// The names of the columns that items may depend on.
    pub sources: Vec<String>,
    pub speller: Speller,
    /// What [`Name::definition`] gave.
    pub definition: String,
    kind: String,
    engine: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub schema: String,
    pub table: String,
    /// Whether the server's names of tables compare without case.
    pub is_caseless: bool,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// Such as `bigint unsigned`.
    declared: String,
    pub is_unsigned: bool,
    is_generated: bool,
    /// The character set, if its bytes may not be UTF-8.
    pub charset: Option<String>,
}

impl Name {
    /// `users` or `shop.users`, either part perhaps in backquotes.
    fn parse(written: &str, database: &str) -> Self {
        let mut is_quoted = false;
        let dot = written.find(|c| {
            is_quoted ^= c == '`';
            c == '.' && !is_quoted
        });
        let bare = |part: &str| match part.strip_prefix('`').and_then(|p| p.strip_suffix('`')) {
            Some(quoted) => quoted.replace("``", "`"),
            None => part.to_owned(),
        };
        let (schema, table) = match dot {
            Some(dot) => (bare(&written[..dot]), bare(&written[dot + 1..])),
            None => (database.into(), bare(written)),
        };
        Self { schema, table, is_caseless: false }
    }

    /// Whether the binlog means this table.
    pub fn is(&self, schema: &[u8], table: &[u8]) -> bool {
        let same = |ours: &str, theirs: &[u8]| {
            ours.as_bytes() == theirs
                || self.is_caseless
                    && ours.to_lowercase() == String::from_utf8_lossy(theirs).to_lowercase()
        };
        same(&self.table, table) && same(&self.schema, schema)
    }

    /// The statement that would create the table, without the counter that every insert moves.
    pub fn definition(&self, sql: &mut Connection) -> Result<Verdict<String>> {
        const NO_SUCH_TABLE: [u16; 5] = [1049, 1059, 1102, 1103, 1146];
        const DENIED: [u16; 2] = [1044, 1142];
        let row = match sql.conn.query_first::<Row, _>(format!("SHOW CREATE TABLE {self}")) {
            Ok(row) => row.ok_or_else(|| sql.errors.unexpected())?,
            Err(error) if code(&error).is_some_and(|code| NO_SUCH_TABLE.contains(&code)) => {
                return Ok(Err(format!("there is no table {self}")));
            }
            Err(error) if code(&error).is_some_and(|code| DENIED.contains(&code)) => {
                let account = &sql.errors.account;
                return Ok(Err(format!(
                    "this account sees no table {self}; if there is one, run GRANT SELECT ON {self} \
                     TO {account}"
                )));
            }
            Err(error) => return Err(sql.errors.explain(&error)),
        };
        let statement =
            String::from_utf8_lossy(&row.get::<Vec<u8>, _>(1).unwrap_or_default()).into_owned();
        let words = statement.split(' ').filter(|word| !word.starts_with("AUTO_INCREMENT="));
        Ok(Ok(words.collect::<Vec<_>>().join(" ")))
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}.{}", quote(&self.schema), quote(&self.table))
    }
}

impl Table {
    /// Finds the table, and refuses it unless its items have a spelling.
    pub fn read(sql: &mut Connection, spec: &FilterSpec) -> Result<Verdict<Self>> {
        let mut name = Name::parse(&spec.table, &sql.url().database);
        let about = "WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?";
        let tables = format!(
            "SELECT TABLE_TYPE, IFNULL(ENGINE, ''), @@lower_case_table_names > 0 \
             FROM information_schema.TABLES {about}"
        );
        let found: Option<(String, String, bool)> =
            sql.all_with(&tables, (&name.schema, &name.table))?.pop();
        // A view's definition is of no use here, and takes a right of its own.
        let is_view = found.as_ref().is_some_and(|(kind, ..)| kind == "VIEW");
        let definition = if is_view { Ok(String::new()) } else { name.definition(sql)? };
        let (definition, (kind, engine, is_caseless)) = match (definition, found) {
            (Ok(definition), Some(found)) => (definition, found),
            (Ok(_), None) => return Ok(Err(format!("there is no table {name}"))),
            (Err(refusal), _) => return Ok(Err(refusal)),
        };
        name.is_caseless = is_caseless;
        let columns = format!(
            "SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, \
             CAST(CHARACTER_MAXIMUM_LENGTH AS CHAR), CAST(NUMERIC_SCALE AS CHAR), \
             GENERATION_EXPRESSION \
             FROM information_schema.COLUMNS {about} ORDER BY ORDINAL_POSITION"
        );
        let columns: Vec<Column> =
            sql.all_with(&columns, (&name.schema, &name.table))?.iter().map(Column::new).collect();
        let keys: Vec<Row> = sql.all(&format!("SHOW KEYS FROM {name}"))?;
        let primary_key = keys.iter().filter(|key| text(key, "Key_name") == "PRIMARY");
        let primary_key: Vec<String> = primary_key.map(|key| text(key, "Column_name")).collect();

        let kinds =
            columns.iter().map(|c| item::Column { name: c.name.clone(), kind: c.kind.clone() });
        let kinds: Vec<item::Column> = kinds.collect();
        let speller = Speller::new(&name.to_string(), spec.item.as_ref(), &kinds, &primary_key);
        Ok(speller.map_err(|error| error.to_string()).map(|speller| {
            let used: Vec<Column> =
                speller.columns().iter().map(|index| columns[*index].clone()).collect();
            let sources =
                if used.iter().any(|column| column.is_generated) { &columns } else { &used };
            let sources = sources.iter().map(|column| column.name.clone()).collect();
            Self { name, columns: used, sources, speller, definition, kind, engine }
        }))
    }

    /// The query for the values of every item.
    pub fn select(&self) -> String {
        let values = self.columns.iter().map(|column| match column.declared.contains("zerofill") {
            true => format!("{} + 0", quote(&column.name)),
            false => quote(&column.name),
        });
        format!("SELECT {} FROM {}", values.collect::<Vec<_>>().join(", "), self.name)
    }

    /// Refuses a table whose rows can change unseen by the binlog.
    pub fn check_log(&self) -> Verdict<()> {
        let Self { name, kind, engine, .. } = self;
        if kind != "BASE TABLE" {
            let kind = kind.to_lowercase();
            return Err(format!("{name} is no plain table ({kind}), so it cannot be followed"));
        }
        if engine != "InnoDB" {
            return Err(format!(
                "{name} is a {engine} table, which may differ from the binlog; run ALTER TABLE \
                 {name} ENGINE = InnoDB"
            ));
        }
        let keys = self.definition.lines().filter_map(|line| line.strip_prefix("  CONSTRAINT "));
        for (key, rest) in keys.filter_map(|line| line.split_once(" FOREIGN KEY (")) {
            let rules = rest.rsplit_once(')').map_or(rest, |(_, rules)| rules);
            if rules.contains("CASCADE") || rules.contains("SET ") {
                return Err(format!(
                    "the foreign key {key} of {name} has{}, which changes rows unseen by the \
                     binlog; make it RESTRICT, or use pbf rebuild --watch",
                    rules.trim_end_matches(',')
                ));
            }
        }
        Ok(())
    }

    /// What decides how rows are spelled. The binlog itself tells of whatever else befalls a table.
    pub fn identity(&self) -> Vec<u8> {
        let columns = self.columns.iter().map(|Column { kind, is_unsigned, charset, .. }| {
            let kind = match kind {
                Kind::Text { padded_to, .. } => format!("text({})", padded_to.unwrap_or(0)),
                Kind::Binary { width } => format!("binary({})", width.unwrap_or(0)),
                Kind::Uuid => "uuid".into(),
                _ => if *is_unsigned { "unsigned" } else { "signed" }.into(),
            };
            format!(" {kind} {}", charset.as_deref().unwrap_or_default())
        });
        format!("mysql {} {}{}", self.name, self.speller.template(), columns.collect::<String>())
            .into()
    }
}

impl Column {
    fn new(row: &Row) -> Self {
        let [name, data_type, declared, charset, collation, length, scale, expression] =
            std::array::from_fn(|field| text(row, field));
        let text = |padded_to| Kind::Text { caseless: collation.contains("_ci"), padded_to };
        let kind = match &*data_type {
            _ if declared.contains("COMPRESSED") => Kind::Other(format!("compressed {data_type}")),
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Kind::Integer,
            "decimal" if scale == "0" => Kind::Integer,
            "uuid" => Kind::Uuid,
            "char" => text(length.parse().ok()),
            "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => text(None),
            "binary" => Kind::Binary { width: length.parse().ok() },
            "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
                Kind::Binary { width: None }
            }
            _ => Kind::Other(data_type),
        };
        let charset = Some(charset).filter(|name| !name.is_empty() && !name.starts_with("utf8"));
        let (is_unsigned, is_generated) = (declared.contains("unsigned"), !expression.is_empty());
        Self { name, kind, declared, is_unsigned, is_generated, charset }
    }
}
