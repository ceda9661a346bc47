//! One private PostgreSQL, stopped when it is dropped.

use super::{free_port, poll};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use tempfile::TempDir;

/// PostgreSQL refuses to run as root, so under root it runs as this user and group.
const NOBODY: u32 = 65534;

/// What `pbf follow` asks of a server.
pub const LOGICAL: &str = "-c wal_level=logical -c max_slot_wal_keep_size=10GB";

/// A new data folder. Copying it is quicker than `initdb`, so it is kept in `target/`.
static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(|| {
    let initdb = Postgres::program("initdb").metadata().expect("initdb is there");
    let dir = private_folder();
    let owner = dir.path().metadata().expect("the folder exists").uid();
    let name = format!("{}-{}-{owner}", initdb.len(), initdb.mtime());
    let template = crate::root().join("target/postgres-templates").join(name);
    if !template.exists() {
        run(dir.path(), "initdb", "-D data -U postgres -A trust -E UTF8 --no-locale -N");
        let parent = template.parent().expect("it is in a folder");
        fs::create_dir_all(parent).expect("target/ is writable");
        let unfinished = tempfile::tempdir_in(parent).expect("a folder");
        copy(&dir.path().join("data"), &unfinished.path().join("data"));
        // This fails if another process was first.
        let _ = fs::rename(unfinished.path().join("data"), &template);
    }
    template
});

pub struct Postgres {
    pub port: u16,
    /// For the next start: `"-c max_connections=300"`.
    pub options: String,
    child: Option<Child>,
    /// Holds `data`, the socket, and `postgres.log`.
    pub dir: TempDir,
}

impl Postgres {
    /// An empty database `postgres` on a loopback port, open to the user `postgres`.
    pub fn start() -> Self {
        Self::with("")
    }

    /// The same, ready to be followed.
    pub fn logical() -> Self {
        Self::with(LOGICAL)
    }

    pub fn with(options: &str) -> Self {
        let mut server = Self::unstarted(options);
        copy(&TEMPLATE, &server.data());
        server.restart();
        server
    }

    /// A streaming replica of this server.
    pub fn standby(&self) -> Self {
        let mut standby = Self::unstarted(&self.options);
        let args = format!("-D data -R -N -c fast -h 127.0.0.1 -U postgres -p {}", self.port);
        run(standby.dir.path(), "pg_basebackup", &args);
        standby.restart();
        standby
    }

    fn unstarted(options: &str) -> Self {
        Self { port: free_port(), options: options.into(), child: None, dir: private_folder() }
    }

    /// Starts it on the same files and port, after a crash if it is running.
    pub fn restart(&mut self) {
        self.kill();
        let (port, options, folder) = (self.port, &self.options, self.dir.path());
        let args = format!(
            "-D data -h 127.0.0.1 -p {port} -k {} -c fsync=off -c full_page_writes=off {options}",
            folder.display()
        );
        let child = self.child.insert(spawn(folder, "postgres", &args));
        let socket = format!("host={} port={port} user=postgres", folder.display());
        poll("PostgreSQL is up", || {
            let exited = child.try_wait().expect("its status").is_some();
            assert!(!exited, "PostgreSQL exited while starting:\n{}", log(folder));
            postgres::Client::connect(&socket, postgres::NoTls).ok()
        });
    }

    /// A fast shutdown, as `pg_ctl stop` does.
    pub fn stop(&mut self) {
        self.end("INT");
    }

    /// Ends it at once. Unlike SIGKILL, this takes the backends and shared memory along.
    pub fn kill(&mut self) {
        self.end("QUIT");
    }

    fn end(&mut self, signal: &str) {
        let Some(child) = &mut self.child else { return };
        if matches!(child.try_wait(), Ok(None)) {
            let kill = format!("kill -{signal} {}", child.id());
            let _ = Command::new("sh").args(["-c", &kill]).status();
        }
        poll("PostgreSQL has stopped", || child.try_wait().expect("its status"));
        self.child = None;
    }

    /// Stops it, copies its files with their slots, and starts it again.
    pub fn back_up(&mut self) {
        self.stop();
        copy(&self.data(), &self.dir.path().join("backup"));
        self.restart();
    }

    /// Takes it back to the last [`Self::back_up`].
    pub fn restore(&mut self) {
        self.kill();
        copy(&self.dir.path().join("backup"), &self.data());
        self.restart();
    }

    pub fn data(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    pub fn log(&self) -> String {
        log(self.dir.path())
    }

    /// One of PostgreSQL's programs, such as `psql`: from the PATH, or else from the newest version
    /// in Debian's place.
    pub fn program(name: &str) -> PathBuf {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let mut debian: Vec<PathBuf> = versions.map(|entry| entry.path().join("bin")).collect();
        debian.sort();
        let folders = std::env::split_paths(&path).chain(debian.into_iter().rev());
        let program = folders.map(|folder| folder.join(name)).find(|program| program.exists());
        program.expect("PostgreSQL is installed (.ci/install postgres)")
    }

    pub fn url(&self) -> String {
        format!("postgresql://postgres@127.0.0.1:{}/postgres", self.port)
    }

    #[track_caller]
    pub fn client(&self) -> postgres::Client {
        postgres::Client::connect(&self.url(), postgres::NoTls).expect("PostgreSQL accepts us")
    }

    /// Runs statements as the superuser, and gives the first value of each row as text.
    #[track_caller]
    pub fn run(&self, sql: &str) -> Vec<String> {
        let replies = self.client().simple_query(sql).unwrap_or_else(|e| panic!("{sql}: {e:?}"));
        let values = replies.iter().filter_map(|reply| match reply {
            postgres::SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or("NULL").into()),
            _ => None,
        });
        values.collect()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}

fn private_folder() -> TempDir {
    let dir = tempfile::Builder::new().prefix("cacheguard-pg").tempdir().expect("a folder");
    if dir.path().metadata().expect("the folder exists").uid() == 0 {
        chown(dir.path(), Some(NOBODY), Some(NOBODY)).expect("root gives the folder away");
    }
    dir
}

/// Runs a program in a folder, as the folder's owner.
fn spawn(folder: &Path, name: &str, args: &str) -> Child {
    let mut command = Command::new(Postgres::program(name));
    if folder.metadata().expect("the folder exists").uid() == NOBODY {
        command.uid(NOBODY).gid(NOBODY);
    }
    let log = File::options().create(true).append(true).open(folder.join("postgres.log"));
    (command.args(args.split_whitespace()).current_dir(folder))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log.expect("a log file"))
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {name}: {error}"))
}

fn run(folder: &Path, name: &str, args: &str) {
    let status = spawn(folder, name, args).wait().expect("the program ends");
    assert!(status.success(), "{name} failed:\n{}", log(folder));
}

fn log(folder: &Path) -> String {
    fs::read_to_string(folder.join("postgres.log")).unwrap_or_default()
}

/// Replaces the folder `to`, keeping owners and modes.
fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    let copied = Command::new("cp").arg("-a").args([from, to]).status();
    assert!(copied.expect("cp runs").success(), "cannot copy {}", from.display());
}
