//! What a statement in the binlog may have done to a table.
//!
//! Only a statement's first words are parsed. Its rest is searched for words, inside strings and
//! comments too, so that a misreading can cost a needless rebuild and nothing worse.

use super::table::Name;

#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    Emptied,
    /// Rows may have come, gone or changed, for this reason.
    Unknown(String),
}

/// Statements that change no row, by their first word.
const HARMLESS: [&str; 12] = [
    "analyze",
    "optimize",
    "flush",
    "grant",
    "revoke",
    "savepoint",
    "release",
    "rollback",
    "set",
    "install",
    "uninstall",
    "xa",
];

/// Words that come between `CREATE`, `ALTER` or `DROP` and the kind of thing.
const MODIFIERS: [&str; 5] = ["or", "replace", "online", "ignore", "temporary"];

/// Words of an `ALTER TABLE` that can bring, drop or change rows whichever columns it names.
const DRASTIC: [&str; 9] = [
    "partition",
    "tablespace",
    "convert",
    "ignore",
    "engine",
    "references",
    "versioning",
    "modify",
    "change",
];

/// Words of an `ALTER TABLE` that can respell the columns that it names.
const CHANGING: [&str; 2] = ["drop", "rename"];

pub struct Statement {
    /// In lower case.
    text: String,
    /// The session's default database.
    schema: String,
}

impl Statement {
    pub fn new(schema: &[u8], text: &[u8]) -> Self {
        let lower = |bytes| String::from_utf8_lossy(bytes).to_lowercase();
        Self { text: lower(text), schema: lower(schema) }
    }

    /// `columns` are those that the table's items depend on.
    pub fn effect(&self, name: &Name, columns: &[String]) -> Effect {
        let mut words = Words(&self.text).peekable();
        let mut verb = words.next().unwrap_or_default();
        // MariaDB's SET STATEMENT a = b FOR ...
        if verb == "set" && words.next_if_eq("statement").is_some() {
            verb = words.by_ref().skip_while(|word| word != "for").nth(1).unwrap_or_default();
        }
        while words.next_if(|word| MODIFIERS.contains(&&**word)).is_some() {}
        let kind = words.next_if(|word| ["table", "tables", "into", "from"].contains(&&**word));
        let is_on_table = kind.is_some_and(|kind| kind.starts_with("table"));
        while words.next_if(|word| ["if", "not", "exists"].contains(&&**word)).is_some() {}
        let (schema, table) = match (words.next().unwrap_or_default(), words.next_if_eq(".")) {
            (schema, Some(_)) => (schema, words.next().unwrap_or_default()),
            (table, None) => (self.schema.clone(), table),
        };
        let is_target = may_be(&name.schema, &schema) && may_be(&name.table, &table);
        let is_named = self.names(&name.table)
            && (self.names(&name.schema) || may_be(&name.schema, &self.schema));
        let has = |words: &[&str]| words.iter().any(|word| self.names(word));

        let is_affected = match &*verb {
            "truncate" if is_target => return Effect::Emptied,
            "truncate" => false,
            "alter" if is_on_table && is_target => {
                let has_columns = columns.iter().any(|column| self.names(column));
                has(&DRASTIC) || has(&CHANGING) && has_columns || self.renames_table()
            }
            "alter" => is_on_table && is_named && has(&["rename", "exchange", "convert"]),
            "create" if is_on_table && has(&["select"]) => return logged(),
            // Otherwise a DROP or a RENAME came first, or the table was there and stays.
            "create" if is_on_table => is_target && has(&["replace"]),
            "create" | "drop" if ["database", "schema"].contains(&&*table) => {
                self.names(&name.schema) && (verb == "drop" || has(&["replace"]))
            }
            "create" => false,
            "drop" | "rename" | "repair" => is_on_table && is_named,
            _ if HARMLESS.contains(&&*verb) => false,
            // Hosted servers keep a heartbeat in this way. No trigger can be put on these tables.
            "insert" | "delete" if schema == "mysql" && !self.names(&name.table) => false,
            // Through a view, a trigger or a function, it may have written to any table.
            _ => return logged(),
        };
        match is_affected {
            true => Effect::Unknown(format!("{} was run on {name}", verb.to_uppercase())),
            false => Effect::None,
        }
    }

    /// Whether some `RENAME` in it is not that of a column or an index.
    fn renames_table(&self) -> bool {
        self.places("rename").any(|end| {
            let next = Words(&self.text[end..]).next().unwrap_or_default();
            !["column", "index", "key"].contains(&&*next)
        })
    }

    /// Whether `name` may stand in it as a word.
    fn names(&self, name: &str) -> bool {
        if !name.is_ascii() || name.contains(['`', '"']) {
            return !self.text.is_ascii() || name.is_ascii();
        }
        self.places(&name.to_lowercase()).next().is_some()
    }

    /// Where `word` ends, wherever it stands alone. A comment's version may touch it.
    fn places(&self, word: &str) -> impl Iterator<Item = usize> {
        self.text.match_indices(word).filter_map(|(start, word)| {
            let (before, after) = (&self.text[..start], &self.text[start + word.len()..]);
            let before = before.trim_end_matches(|c: char| c.is_ascii_digit());
            (!before.ends_with(is_in_word) && !after.starts_with(is_in_word))
                .then_some(start + word.len())
        })
    }
}

fn logged() -> Effect {
    Effect::Unknown(
        "a session logged a statement in place of its rows; set binlog_format = ROW for it".into(),
    )
}

/// A statement is in its session's character set, so beyond ASCII one name may be any other.
fn may_be(ours: &str, word: &str) -> bool {
    ours.eq_ignore_ascii_case(word) || !ours.is_ascii() && !word.is_ascii()
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

/// Words, names without their quotes, and single marks. Comments are skipped, but for those that
/// the server runs.
struct Words<'a>(&'a str);

impl Iterator for Words<'_> {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        loop {
            let text = self.0.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '\x0b');
            let after = |end| text.split_once(end).map_or("", |(_, rest)| rest);
            self.0 = match (
                text.strip_prefix("/*!").or(text.strip_prefix("/*m!")),
                text.chars().next()?,
            ) {
                (Some(code), _) => code.trim_start_matches(|c: char| c.is_ascii_digit()),
                _ if text.starts_with("/*") => {
                    text[2..].split_once("*/").map_or("", |(_, rest)| rest)
                }
                _ if text.starts_with("*/") => &text[2..],
                _ if text.starts_with('#') || text.starts_with("--") => after("\n"),
                (_, quote @ ('`' | '"')) => {
                    let (mut name, mut rest) = (String::new(), text);
                    while let Some((part, tail)) =
                        rest.strip_prefix(quote).and_then(|r| r.split_once(quote))
                    {
                        name.extend(
                            (rest.len() < text.len())
                                .then_some(quote)
                                .into_iter()
                                .chain(part.chars()),
                        );
                        rest = tail;
                    }
                    self.0 = if rest.len() < text.len() { rest } else { "" };
                    return Some(name);
                }
                (_, first) => {
                    let length = text.find(|c| !is_in_word(c)).unwrap_or(text.len());
                    let (word, rest) = text.split_at(length.max(first.len_utf8()));
                    self.0 = rest;
                    return Some(word.into());
                }
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect(table: &str, sql: &[u8]) -> Effect {
        let name = Name { schema: "shop".into(), table: table.into(), is_caseless: false };
        Statement::new(b"shop", sql).effect(&name, &["id".into()])
    }

    #[test]
    fn statements_that_leave_the_items_alone() {
        for sql in [
            "ALTER TABLE users ADD COLUMN age int AFTER id",
            "ALTER TABLE users ADD INDEX (id, name)",
            "ALTER TABLE users DROP COLUMN user_id",
            "ALTER TABLE users RENAME COLUMN name TO title",
            "ALTER TABLE orders ADD FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE",
            "ALTER TABLE other.users DROP PARTITION p0",
            "CREATE TABLE _users_new LIKE users",
            "CREATE DEFINER=`root`@`%` TRIGGER t AFTER INSERT ON users FOR EACH ROW DELETE FROM x",
            "CREATE TABLE IF NOT EXISTS users (id int)",
            "CREATE INDEX i ON users (name)",
            "CREATE DATABASE IF NOT EXISTS shop",
            "DROP TABLE `_users_old` /* generated by server */",
            "DROP INDEX i ON users",
            "DROP DATABASE shop_test",
            "TRUNCATE users_archive",
            "TRUNCATE other.users",
            "OPTIMIZE TABLE users",
            "GRANT SELECT ON shop.users TO a",
            "RENAME USER users TO b",
            "ROLLBACK TO `a`",
            "INSERT INTO mysql.rds_heartbeat2(id, value) values (1,5) ON DUPLICATE KEY UPDATE value = 5",
        ] {
            assert_eq!(effect("users", sql.as_bytes()), Effect::None, "{sql}");
        }
    }

    #[test]
    fn statements_that_may_not() {
        for sql in [
            "ALTER TABLE users MODIFY id bigint",
            "ALTER TABLE users MODIFY price int",
            "alter online ignore table `shop` . `users` add unique (name)",
            "ALTER TABLE users DROP PARTITION p0",
            "ALTER TABLE users /*!50100TRUNCATE PARTITION p0*/",
            "ALTER TABLE users IMPORT TABLESPACE",
            "ALTER TABLE users ADD COLUMN a int, RENAME TO b",
            "ALTER TABLE fresh RENAME users",
            "ALTER TABLE archive EXCHANGE PARTITION p WITH TABLE users",
            "/* app */ RENAME /* tool */ TABLE users TO old, new TO users",
            "-- why\nDROP TABLE IF EXISTS a, \"users\"",
            "/*!40000 DROP DATABASE IF EXISTS `shop`*/",
            "CREATE OR REPLACE DATABASE shop",
            "CREATE OR REPLACE TABLE users (id int)",
            "CREATE TABLE t SELECT f()",
            "SET STATEMENT lock_wait_timeout=1 FOR ALTER TABLE users CHANGE id k int",
            "INSERT INTO other VALUES (1)",
            "SELECT `shop`.`f`()",
            "WITH a AS (SELECT 1) DELETE FROM b",
            "`",
            "",
        ] {
            assert!(matches!(effect("users", sql.as_bytes()), Effect::Unknown(_)), "{sql}");
        }
    }

    #[test]
    fn odd_names_are_recognized() {
        assert_eq!(effect("Users", b"truncate table shop.Users"), Effect::Emptied);
        assert_eq!(effect("a`b c", b"TRUNCATE `a``b c`"), Effect::Emptied);
        assert_eq!(effect("caf\u{e9}", b"TRUNCATE caf\xe9"), Effect::Emptied);
        assert_ne!(effect("caf\u{e9}", b"DROP TABLE caf\xe9"), Effect::None);
        assert_ne!(effect("a`b", b"DROP TABLE `a``b`"), Effect::None);
    }
}
