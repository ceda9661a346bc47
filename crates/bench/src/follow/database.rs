//! The little in which the databases differ here.

use mysql::prelude::Queryable;
use std::ops::RangeInclusive;
use std::process::Command;
use testkit::{Flavor, MySql, Postgres};

pub enum Database {
    Postgres(Postgres),
    MySql(MySql),
}

/// Runs one statement.
pub type Session = Box<dyn FnMut(&str)>;

impl Database {
    pub fn postgres() -> Self {
        let options = "-c shared_buffers=512MB -c max_wal_size=4GB -c autovacuum=off";
        Self::Postgres(Postgres::with(&format!("{} {options}", testkit::postgres::LOGICAL)))
    }

    pub fn mysql(flavor: Flavor) -> Self {
        let redo = match flavor {
            Flavor::MySql => "--innodb-redo-log-capacity=1G",
            Flavor::MariaDb => "--innodb-log-file-size=1G",
        };
        let server = MySql::with(flavor, &format!("--innodb-buffer-pool-size=512M {redo}"));
        server.run(testkit::mysql::DIGITS);
        Self::MySql(server)
    }

    /// With its version.
    pub fn name(&self) -> String {
        let (name, version) = match self {
            Self::Postgres(server) => ("PostgreSQL", server.run("SHOW server_version").concat()),
            Self::MySql(server) if server.flavor == Flavor::MySql => {
                ("MySQL", server.one("SELECT @@version"))
            }
            Self::MySql(server) => ("MariaDB", server.one("SELECT @@version")),
        };
        format!("{name} {}", version.split([' ', '-']).next().unwrap_or_default())
    }

    pub fn url(&self) -> String {
        match self {
            Self::Postgres(server) => server.url(),
            Self::MySql(server) => format!("{}?sslmode=disable", server.url()),
        }
    }

    pub fn session(&self) -> Session {
        match self {
            Self::Postgres(server) => {
                let mut client = server.client();
                Box::new(move |sql| client.batch_execute(sql).expect(sql))
            }
            Self::MySql(server) => {
                let mut client = server.client();
                Box::new(move |sql| client.query_drop(sql).expect(sql))
            }
        }
    }

    /// Makes a table anew, with the ids from 1 to `rows`.
    pub fn create(&self, table: &str, rows: u64) {
        let mut run = self.session();
        run(&format!("DROP TABLE IF EXISTS {table}"));
        run(&format!("CREATE TABLE {table} (id bigint PRIMARY KEY, name varchar(50) NOT NULL)"));
        run(&self.insert(table, 1..=rows));
    }

    /// The statement that inserts `ids`, whose number is a power of ten.
    pub fn insert(&self, table: &str, ids: RangeInclusive<u64>) -> String {
        let (first, last) = ids.into_inner();
        let numbers = match self {
            Self::Postgres(_) => format!("SELECT generate_series({first}, {last}) AS n"),
            Self::MySql(_) => testkit::mysql::numbers(first, (last - first + 1).ilog10()),
        };
        format!("INSERT INTO {table} SELECT n, CONCAT('user ', n) FROM ({numbers}) ids")
    }

    /// Drops what earlier readers have left, so that the next starts at the present.
    pub fn forget_readers(&self) {
        match self {
            Self::Postgres(server) => testkit::wait_until("the slots are free", || {
                let drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots";
                server.client().batch_execute(drop).is_ok()
            }),
            Self::MySql(server) => server.purge(),
        }
    }

    /// The name of the server's own reader of its log, if there is one at hand.
    pub fn own_reader(&self) -> Option<&'static str> {
        match self {
            Self::Postgres(_) => Some("pg_recvlogical"),
            Self::MySql(server) if server.flavor == Flavor::MySql => Some("mysqlbinlog"),
            Self::MySql(_) => Command::new("mariadb-binlog")
                .arg("--version")
                .output()
                .ok()
                .map(|_| "mariadb-binlog"),
        }
    }

    /// That reader, set to print the rows of `users`.
    pub fn own_command(&self, name: &str) -> Command {
        let (program, words) = match self {
            Self::Postgres(server) => {
                server
                    .run("DROP PUBLICATION IF EXISTS own; CREATE PUBLICATION own FOR TABLE users");
                server.run("SELECT pg_create_logical_replication_slot('own', 'pgoutput')::text");
                let options = "-o proto_version=1 -o publication_names=own";
                (
                    Postgres::program(name),
                    format!("-d {} -S own --start -F 0 -f - {options}", server.url()),
                )
            }
            Self::MySql(server) => {
                let file: mysql::Row = server.one("SHOW BINARY LOGS");
                let words = format!(
                    "--no-defaults -R -h 127.0.0.1 -P {} -u root --stop-never -v \
                     --base64-output=DECODE-ROWS {} {}",
                    server.port,
                    if server.flavor == Flavor::MySql {
                        "--ssl-mode=DISABLED"
                    } else {
                        "--skip-ssl"
                    },
                    file.get::<String, _>(0).expect("a name")
                );
                let beside = server.flavor.server().with_file_name(name);
                (if beside.exists() { beside } else { name.into() }, words)
            }
        };
        let mut command = Command::new(program);
        command.args(words.split_whitespace());
        command
    }

    /// What Debezium must be told.
    pub fn debezium_properties(&self) -> String {
        match self {
            Self::Postgres(server) => format!(
                "connector.class=io.debezium.connector.postgresql.PostgresConnector \
                 database.port={} database.user=postgres database.dbname=postgres \
                 plugin.name=pgoutput table.include.list=public.users",
                server.port
            ),
            Self::MySql(server) => format!(
                "connector.class=io.debezium.connector.{} database.port={} database.user=root \
                 database.password= database.ssl.mode={} database.server.id=7 \
                 table.include.list=shop.users",
                if server.flavor == Flavor::MySql {
                    "mysql.MySqlConnector"
                } else {
                    "mariadb.MariaDbConnector"
                },
                server.port,
                if server.flavor == Flavor::MySql { "disabled" } else { "disable" },
            ),
        }
    }
}
