//! One private MySQL or MariaDB, stopped when it is dropped.

use super::{free_port, poll, root, wait_until};
use mysql::prelude::{FromRow, Queryable};
use mysql::{Conn, OptsBuilder};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// MySQL 8.4, or the program that `MYSQLD` names.
    MySql,
    /// The system's MariaDB, or the program that `MARIADBD` names.
    MariaDb,
}

impl Flavor {
    pub const BOTH: [Self; 2] = [Self::MySql, Self::MariaDb];

    /// The server's program. MySQL's clients are in the same folder.
    pub fn server(self) -> &'static Path {
        static MYSQL: LazyLock<PathBuf> = LazyLock::new(|| {
            std::env::var_os("MYSQLD").map(PathBuf::from).unwrap_or_else(|| {
                let path = succeed(Command::new(root().join(".ci/server")).arg("mysql-8.4"));
                path.trim_end().into()
            })
        });
        static MARIADB: LazyLock<PathBuf> = LazyLock::new(|| {
            std::env::var_os("MARIADBD").map(PathBuf::from).unwrap_or_else(|| {
                let path = std::env::var_os("PATH").unwrap_or_default();
                (std::env::split_paths(&path).chain(["/usr/sbin".into()]))
                    .map(|folder| folder.join("mariadbd"))
                    .find(|program| program.exists())
                    .expect("MariaDB is installed (.ci/install mariadb)")
            })
        });
        match self {
            Self::MySql => &MYSQL,
            Self::MariaDb => &MARIADB,
        }
    }

    /// Small files and no waiting for the disk.
    fn quick_options(self) -> &'static str {
        match self {
            Self::MySql => {
                "--innodb-redo-log-capacity=64M --innodb-doublewrite=OFF --innodb-flush-method=nosync"
            }
            Self::MariaDb => "--innodb-log-file-size=16M --innodb-doublewrite=0 --debug-no-sync",
        }
    }

    /// What the follower needs, and what only one flavor understands.
    fn own_options(self) -> &'static str {
        match self {
            Self::MySql => {
                "--gtid-mode=ON --enforce-gtid-consistency=ON --mysqlx=OFF --performance-schema=OFF"
            }
            Self::MariaDb => "--log-slave-updates --character-set-server=utf8mb4",
        }
    }

    /// A new server's data folder. It takes seconds to make, so it is made once for each version.
    fn template(self) -> PathBuf {
        static MAKING: Mutex<()> = Mutex::new(());
        let _making = MAKING.lock();
        let version = succeed(Command::new(self.server()).args(["--no-defaults", "--version"]));
        let servers = root().join("target/servers");
        let template = servers.join(format!("{self:?}-{:x}", crc32fast::hash(version.as_bytes())));
        if template.exists() {
            return template;
        }
        fs::create_dir_all(&servers).expect("a folder");
        let draft = tempfile::tempdir_in(&servers).expect("a folder");
        let (program, options) = match self {
            Self::MySql => (self.server(), "--initialize-insecure --innodb-redo-log-capacity=8M"),
            Self::MariaDb => (
                Path::new("mariadb-install-db"),
                "--auth-root-authentication-method=normal --skip-test-db --skip-name-resolve",
            ),
        };
        let data = draft.path().join("data");
        succeed(
            (Command::new(program).arg("--no-defaults").args(as_root()))
                .args(self.quick_options().split_whitespace().chain(options.split_whitespace()))
                .arg(format!("--datadir={}", data.display())),
        );
        // It holds the server's UUID, which each copy must make for itself.
        let _ = fs::remove_file(data.join("auto.cnf"));
        // Another process may have been quicker.
        let _ = fs::rename(data, &template);
        template
    }
}

/// Both servers refuse to run as root unless they are told to.
fn as_root() -> Option<&'static str> {
    (succeed(Command::new("id").arg("-u")).trim() == "0").then_some("--user=root")
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|e| panic!("cannot run {command:?}: {e}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    succeed(Command::new("cp").arg("-R").arg(from).arg(to));
}

pub struct MySql {
    pub flavor: Flavor,
    pub port: u16,
    /// More options, which [`MySql::restart`] uses again.
    pub options: String,
    id: u16,
    child: Option<Child>,
    pub dir: TempDir,
}

impl MySql {
    /// An empty database `shop` on a loopback port, open to `root`, with a binlog that can be followed.
    pub fn start(flavor: Flavor) -> Self {
        Self::with(flavor, "")
    }

    /// The same with more options, which override the usual ones: `"--binlog-format=MIXED"`.
    pub fn with(flavor: Flavor, options: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("cacheguard-my").tempdir().expect("a folder");
        copy(&flavor.template(), &dir.path().join("data"));
        let port = free_port();
        let mut server = Self { flavor, port, id: port, options: options.into(), child: None, dir };
        server.restart();
        let mut root = server.connect(None).expect("the server accepts us");
        root.query_drop("SET sql_log_bin = 0; CREATE DATABASE shop").expect("a database");
        server
    }

    /// Kills the server if it runs, and starts it on the same files and port.
    pub fn restart(&mut self) {
        self.kill();
        let (dir, port, id) = (self.dir.path(), self.port, self.id);
        let options = format!(
            "--bind-address=127.0.0.1 --port={port} --server-id={id} --log-bin=binlog \
             --relay-log=relay --binlog-format=ROW --binlog-row-metadata=FULL --sync-binlog=0 \
             --innodb-flush-log-at-trx-commit=2 {} {} {}",
            self.flavor.quick_options(),
            self.flavor.own_options(),
            self.options
        );
        let log = File::options().create(true).append(true).open(dir.join("server.log"));
        let paths = [("datadir", "data"), ("socket", "socket"), ("tmpdir", ".")];
        let child = (Command::new(self.flavor.server()).arg("--no-defaults").args(as_root()))
            .args(paths.map(|(option, name)| format!("--{option}={}", dir.join(name).display())))
            .args(options.split_whitespace())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log.expect("a log file"))
            .spawn();
        self.child = Some(child.expect("the server runs"));
        wait_until("the database is up", || {
            let exited = self.child.as_mut().is_some_and(|c| !matches!(c.try_wait(), Ok(None)));
            assert!(!exited, "{:?} exited while starting:\n{}", self.flavor, self.log());
            self.connect(None).is_ok()
        });
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// A clean shutdown. [`MySql::restart`] starts it again.
    pub fn stop(&mut self) {
        self.run("SHUTDOWN");
        let mut child = self.child.take().expect("the server runs");
        poll("the database has stopped", || child.try_wait().expect("its status"));
    }

    /// Copies the server's files, as a snapshot of its disk would, and starts it again.
    pub fn back_up(&mut self) {
        self.kill();
        copy(&self.dir.path().join("data"), &self.dir.path().join("backup"));
        self.restart();
    }

    /// Starts the server from the files of [`MySql::back_up`].
    pub fn restore(&mut self) {
        self.kill();
        copy(&self.dir.path().join("backup"), &self.dir.path().join("data"));
        self.restart();
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("the server runs").id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("server.log")).unwrap_or_default()
    }

    pub fn url(&self) -> String {
        format!("mysql://root@127.0.0.1:{}/shop", self.port)
    }

    fn connect(&self, database: Option<&str>) -> mysql::Result<Conn> {
        let options = OptsBuilder::new().ip_or_hostname(Some("127.0.0.1")).tcp_port(self.port);
        Conn::new(options.user(Some("root")).db_name(database).prefer_socket(false))
    }

    /// A connection, unless the server is down.
    pub fn try_client(&self) -> mysql::Result<Conn> {
        self.connect(Some("shop"))
    }

    #[track_caller]
    pub fn client(&self) -> Conn {
        self.try_client().expect("the database accepts us")
    }

    /// Runs statements, separated by `;`, in a session of their own.
    #[track_caller]
    pub fn run(&self, sql: &str) {
        run(&mut self.client(), sql);
    }

    /// Whether one statement succeeds.
    pub fn try_run(&self, sql: &str) -> bool {
        self.client().query_drop(sql).is_ok()
    }

    /// Deletes all of the binlog so far, once nobody reads it.
    pub fn purge(&self) {
        let mut client = self.client();
        run(&mut client, "FLUSH BINARY LOGS");
        wait_until("the binlog is purged", || {
            let name = |row: mysql::Row| row.get::<String, _>(0).expect("a name");
            let files = client.query_map("SHOW BINARY LOGS", name).expect("the binlog's files");
            let newest = files.last().expect("a file");
            run(&mut client, &format!("PURGE BINARY LOGS TO '{newest}'"));
            files.len() == 1
        });
    }

    /// The first row of a query.
    #[track_caller]
    pub fn one<T: FromRow>(&self, sql: &str) -> T {
        self.client().query_first(sql).expect(sql).expect("a row")
    }

    /// A new replica of this server, once it is in sync. The binlog must reach back to the start.
    pub fn replica(&self, options: &str) -> Self {
        let replica = Self::with(self.flavor, &format!("--read-only {options}"));
        let port = self.port;
        replica.run(&match self.flavor {
            Flavor::MySql => format!(
                "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, \
                 SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1; START REPLICA"
            ),
            Flavor::MariaDb => format!(
                "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, \
                 MASTER_USER = 'root', MASTER_USE_GTID = slave_pos; START REPLICA"
            ),
        });
        replica.catch_up_with(self);
        replica
    }

    /// Waits until this replica has applied all that `primary` has committed.
    pub fn catch_up_with(&self, primary: &Self) {
        let (position, wait) = match self.flavor {
            Flavor::MySql => ("@@gtid_executed", "WAIT_FOR_EXECUTED_GTID_SET"),
            Flavor::MariaDb => ("@@gtid_binlog_pos", "MASTER_GTID_WAIT"),
        };
        let position: String = primary.one(&format!("SELECT {position}"));
        let waited: i64 = self.one(&format!("SELECT {wait}('{position}', 60)"));
        assert_eq!(waited, 0, "the replica catches up:\n{}", self.log());
    }

    /// Makes this replica a primary.
    pub fn promote(&mut self) {
        self.run("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF");
        self.options = self.options.replace("--read-only", "");
    }
}

/// Runs statements, separated by `;`. Unlike `query_drop`, it notices a failure after the first.
#[track_caller]
pub fn run(conn: &mut Conn, sql: &str) {
    let mut results = conn.query_iter(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    while let Some(rows) = results.iter() {
        for row in rows {
            if let Err(error) = row {
                panic!("{sql}: {error}");
            }
        }
    }
}

/// Makes the table that [`numbers`] reads.
pub const DIGITS: &str = "CREATE TABLE digits (n int PRIMARY KEY);
    INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)";

/// A query for ten to the power of `digits` numbers, from `first` on.
pub fn numbers(first: u64, digits: u32) -> String {
    let terms = (0..digits).map(|place| format!(" + d{place}.n * {}", 10_u64.pow(place)));
    let tables: Vec<String> = (0..digits).map(|place| format!("digits d{place}")).collect();
    format!(
        "SELECT {first}{} AS n FROM {} ORDER BY n",
        terms.collect::<String>(),
        tables.join(", ")
    )
}

impl Drop for MySql {
    fn drop(&mut self) {
        self.kill();
    }
}
