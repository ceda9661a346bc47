//! One private PostgreSQL, stopped when it is dropped.

use super::{free_port, poll};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root, so under root it runs as this user and group.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub port: u16,
    child: Child,
    pub dir: TempDir,
}

impl Postgres {
    /// An empty database `postgres` on a loopback port, open to the user `postgres`.
    pub fn start() -> Self {
        Self::with("")
    }

    /// The same with more options: `"-c max_connections=300"`.
    pub fn with(options: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("cacheguard-pg").tempdir().expect("a folder");
        let root = dir.path().metadata().expect("the folder exists").uid() == 0;
        if root {
            chown(dir.path(), Some(NOBODY), Some(NOBODY)).expect("root gives the folder away");
        }
        let log_path = dir.path().join("postgres.log");
        let log = || fs::read_to_string(&log_path).unwrap_or_default();
        let spawn = |name: &str, args: &str| {
            let mut command = Command::new(Self::program(name));
            if root {
                command.uid(NOBODY).gid(NOBODY);
            }
            (command.args(args.split_whitespace()).current_dir(dir.path()))
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(File::create(&log_path).expect("a log file"))
                .spawn()
                .unwrap_or_else(|error| panic!("cannot run {name}: {error}"))
        };

        let made = spawn("initdb", "-D data -U postgres -A trust -E UTF8 --no-locale -N").wait();
        assert!(made.expect("initdb ends").success(), "initdb failed:\n{}", log());

        let port = free_port();
        let args = format!(
            "-D data -h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off \
             -c full_page_writes=off {options}"
        );
        let mut server = Self { port, child: spawn("postgres", &args), dir };
        poll("PostgreSQL is up", || {
            let exited = server.child.try_wait().expect("its status").is_some();
            assert!(!exited, "PostgreSQL exited while starting:\n{}", log());
            postgres::Client::connect(&server.url(), postgres::NoTls).ok()
        });
        server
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
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // SIGQUIT ends it at once. Unlike SIGKILL, it takes the backends and shared memory along.
        let _ =
            Command::new("sh").arg("-c").arg(format!("kill -QUIT {}", self.child.id())).status();
        let _ = self.child.wait();
    }
}
