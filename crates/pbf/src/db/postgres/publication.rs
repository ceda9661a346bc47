//! The publication, which says whose changes are sent. It has no column list and no row filter,
//! either of which can make the application's writes fail, and sends each partition under its own
//! name, since a `TRUNCATE` of one is otherwise left out.

use super::connection::Connection;
use super::table::{Member, PUBLISHES_GENERATED, Table, Verdict};
use crate::db::config::Config;
use crate::error::Result;
use postgres_protocol::escape::escape_identifier;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

const FIND: &str = "SELECT json_build_object(
        'id', oid::int8,
        'version', xmin::text,
        'is_owned', pg_has_role(pubowner, 'USAGE'),
        'has_all_tables', puballtables,
        'sends_all', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot
            AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's',
        'tables', ARRAY(
            SELECT concat(relnamespace::regnamespace, '.', quote_ident(relname))
            FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid WHERE prpubid = p.oid))
    FROM pg_publication p WHERE pubname = $1";

const MAY_CREATE: &str = "SELECT to_json(has_database_privilege(current_database(), 'CREATE'))";

#[derive(Deserialize)]
pub struct Publication {
    id: u64,
    version: String,
    is_owned: bool,
    has_all_tables: bool,
    sends_all: bool,
    tables: Vec<String>,
}

/// What the catalog says of the publication and of each filter's table.
pub struct Catalog {
    /// Of the publication, and of the slot. It needs no quotes.
    pub name: String,
    pub publication: Option<Publication>,
    /// Those that are published, or that this role can publish.
    pub tables: Vec<Verdict<Table>>,
    options: &'static str,
}

impl Catalog {
    pub fn read(sql: &mut Connection, config: &Config, name: &str) -> Result<Self> {
        let options = match sql.version {
            ..PUBLISHES_GENERATED => "",
            _ => ", publish_generated_columns = stored",
        };
        let publication = Publication::find(sql, name)?;
        let mut catalog = Self { name: name.into(), publication, tables: Vec::new(), options };
        for spec in &config.filters {
            let table = Table::read(sql, &config.db.user, spec, name)?.and_then(|table| {
                table.check_log(sql.version)?;
                catalog.check_entries(&table).map(|()| table)
            });
            catalog.tables.push(table);
        }
        if catalog.publication.is_none()
            && !(catalog.wanted().all(|member| member.is_owned) && sql.one(MAY_CREATE, &[])?)
        {
            let refusal = format!(
                "making a publication takes the tables' owner, with CREATE on database {}; as such \
                 a role, run {}",
                escape_identifier(&config.db.database),
                catalog.changes().concat()
            );
            catalog.tables.iter_mut().filter(|table| table.is_ok()).for_each(|table| {
                *table = Err(refusal.clone());
            });
        }
        Ok(catalog)
    }

    /// Zero if there is none.
    pub fn publication_id(&self) -> u64 {
        self.publication.as_ref().map_or(0, |found| found.id)
    }

    fn check_entries(&self, table: &Table) -> Verdict<()> {
        let Some(publication) = &self.publication else { return Ok(()) };
        let alter = format!("ALTER PUBLICATION {}", self.name);
        if !publication.sends_all {
            return Err(format!(
                "the publication leaves out some changes; run {alter} SET (publish = 'insert, \
                 update, delete, truncate', publish_via_partition_root = false{})",
                self.options
            ));
        }
        table.members.iter().try_for_each(|member| {
            let name = &member.name;
            if member.is_published_in_part {
                Err(format!(
                    "{name} is published with a column list or a row filter; run {alter} DROP \
                     TABLE ONLY {name}; {alter} ADD TABLE ONLY {name}"
                ))
            } else if publication.lacks(member) && !(publication.is_owned && member.is_owned) {
                Err(format!(
                    "{name} is not published; as its owner, run {alter} ADD TABLE ONLY {name}"
                ))
            } else {
                Ok(())
            }
        })
    }

    fn wanted(&self) -> impl Iterator<Item = &Member> {
        let members = self.tables.iter().flatten().flat_map(|table| &table.members);
        members.filter(|member| !member.is_partition)
    }

    /// The statements after which just these tables are published. One that can no longer be
    /// followed is taken out, so that its writers do not fail for want of a replica identity.
    pub fn changes(&self) -> Vec<String> {
        let (name, mut changes) = (&self.name, Vec::new());
        let Some(publication) = &self.publication else {
            let create = only(self.wanted().map(|member| &member.name)).map(|tables| {
                let options = format!("publish_via_partition_root = false{}", self.options);
                format!("CREATE PUBLICATION {name} FOR TABLE {tables} WITH ({options})")
            });
            return create.into_iter().collect();
        };
        let lacking = self.wanted().filter(|member| publication.lacks(member));
        let needless = (publication.tables.iter())
            .filter(|table| publication.is_owned && self.wanted().all(|m| m.name != **table));
        for (verb, tables) in [("ADD", only(lacking.map(|m| &m.name))), ("DROP", only(needless))] {
            changes
                .extend(tables.map(|list| format!("ALTER PUBLICATION {name} {verb} TABLE {list}")));
        }
        changes
    }

    /// A hash for each table, which differs once its rows may have changed unseen by the log.
    pub fn identities(&self, system: &str) -> Vec<Verdict<u64>> {
        let id = self.publication_id();
        let version = self.publication.as_ref().map_or("", |found| &found.version);
        let identity = |table: &Table| {
            xxh3_64(format!("{system} {id} {version} {}", table.fingerprint()).as_bytes())
        };
        self.tables.iter().map(|table| table.as_ref().map(identity).map_err(Clone::clone)).collect()
    }
}

impl Publication {
    pub fn find(sql: &mut Connection, name: &str) -> Result<Option<Self>> {
        sql.json(FIND, &[name])
    }

    fn lacks(&self, member: &Member) -> bool {
        !self.has_all_tables && !member.is_partition && member.entry.is_none()
    }

    /// Whether it was there, and only its owner may drop it.
    pub fn drop_if_owned(sql: &mut Connection, name: &str) -> Result<bool> {
        match Self::find(sql, name)? {
            Some(found) if found.is_owned => {
                sql.run(&format!("DROP PUBLICATION {name}")).map(|_| false)
            }
            found => Ok(found.is_some()),
        }
    }
}

/// `ONLY a, ONLY b`, with each table once.
fn only<'a>(tables: impl Iterator<Item = &'a String>) -> Option<String> {
    let mut tables: Vec<String> = tables.map(|name| format!("ONLY {name}")).collect();
    tables.sort();
    tables.dedup();
    (!tables.is_empty()).then(|| tables.join(", "))
}
