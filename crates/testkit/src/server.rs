//! One private server process, stopped when it is dropped.

use super::{Client, poll, wait_until};
use std::env;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use tempfile::TempDir;

/// The module under test: `CACHEGUARD_MODULE`, or else a release build that is brought up to date.
pub fn module_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        env::var_os("CACHEGUARD_MODULE").map(PathBuf::from).unwrap_or_else(|| {
            let root = crate::root();
            let make = Command::new("make").args(["-s", "module"]).current_dir(root).status();
            assert!(make.expect("make runs").success(), "the module builds");
            root.join("target/release/libcacheguard.so")
        })
    });
    &PATH
}

/// A loopback port that nothing holds. Ports come from below the range that the kernel hands to
/// outgoing connections, so none is taken between this call and the server's start.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    poll("a port is free", || {
        let offset = std::process::id().wrapping_mul(997) + TRIED.fetch_add(1, Ordering::Relaxed);
        let port = 10_000 + (offset % 20_000) as u16;
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
    })
}

pub struct Server {
    pub dir: TempDir,
    pub port: u16,
    /// The program and its arguments, which [`Server::restart`] uses again.
    pub command: Vec<String>,
    child: Option<Child>,
}

impl Server {
    /// A server with the module loaded.
    pub fn start() -> Self {
        Self::with("")
    }

    /// A server with the module loaded and more options: `"--maxmemory 20mb"`.
    pub fn with(options: &str) -> Self {
        let mut server = Self::prepare("");
        server.command.extend(["--loadmodule".into(), module_path().display().to_string()]);
        server.command.extend(options.split_whitespace().map(String::from));
        server.restart();
        server
    }

    /// A server without the module.
    pub fn bare(options: &str) -> Self {
        let mut server = Self::prepare(options);
        server.restart();
        server
    }

    /// A server without the module that is not running yet; [`Server::restart`] starts it.
    /// The program is `REDIS_SERVER`, or else `redis-server` from the PATH, run under the words of
    /// `REDIS_WRAPPER` (valgrind, say).
    pub fn prepare(options: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("cacheguard").tempdir().expect("a folder");
        let port = free_port();
        let wrapper = env::var("REDIS_WRAPPER").unwrap_or_default();
        let program = env::var("REDIS_SERVER").unwrap_or_else(|_| "redis-server".into());
        let common = format!(
            "--bind 127.0.0.1 --port {port} --unixsocket redis.sock --logfile redis.log \
             --enable-debug-command yes --enable-module-command yes --repl-diskless-sync-delay 0 \
             {options}"
        );
        let command = (wrapper.split_whitespace().chain([&*program, "--save", ""]))
            .chain(common.split_whitespace())
            .map(String::from)
            .collect();
        Self { dir, port, command, child: None }
    }

    /// Kills the server if it runs, starts it on the same files, and waits until it has loaded them.
    #[track_caller]
    pub fn restart(&mut self) {
        if let Err(log) = self.try_restart() {
            panic!("the server exited while starting:\n{log}");
        }
    }

    /// Like [`Server::restart`], but gives the log if the server exits.
    pub fn try_restart(&mut self) -> Result<(), String> {
        self.kill();
        let child = Command::new(&self.command[0])
            .args(&self.command[1..])
            .current_dir(self.dir.path())
            .stdin(Stdio::null())
            .spawn();
        self.child = Some(child.unwrap_or_else(|e| panic!("cannot run {}: {e}", self.command[0])));
        poll("the server is up", || {
            if !self.is_running() {
                return Some(Err(self.log()));
            }
            let mut connection = redis::Client::open(self.url()).ok()?.get_connection().ok()?;
            match redis::cmd("PING").exec(&mut connection) {
                Err(error) if error.code() != Some("NOAUTH") => None,
                _ => Some(Ok(())),
            }
        })
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Compiles a module of one C file into the server's folder, and gives its path.
    pub fn build_module(&self, source: &Path) -> PathBuf {
        let module = self.dir.path().join(source.file_name().expect("a file")).with_extension("so");
        let status =
            Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&module, source]).status();
        assert!(status.expect("cc runs").success(), "{} compiles", source.display());
        module
    }

    pub fn is_running(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("the server runs").id()
    }

    pub fn socket(&self) -> PathBuf {
        self.dir.path().join("redis.sock")
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.socket().display())
    }

    pub fn log(&self) -> String {
        let log = std::fs::read(self.dir.path().join("redis.log")).unwrap_or_default();
        String::from_utf8_lossy(&log).into_owned()
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Self::connect(self.url())
    }

    #[track_caller]
    pub fn client_resp3(&self) -> Client {
        Self::connect(format!("{}?protocol=resp3", self.url()))
    }

    #[track_caller]
    fn connect(url: String) -> Client {
        let connection = redis::Client::open(url).and_then(|c| c.get_connection());
        // A read with a timeout would fail whenever the SIGCHLD of another test's child hit it.
        Client(connection.expect("the server accepts connections"))
    }

    /// A new replica of this server, with more options, once it is in sync.
    pub fn replica(&self, options: &str) -> Self {
        let replica = Self::with(&format!("--replicaof 127.0.0.1 {} {options}", self.port));
        replica.catch_up_with(self);
        replica
    }

    /// Waits until this replica has applied all that `primary` has written.
    pub fn catch_up_with(&self, primary: &Server) {
        let (mut replica, mut primary) = (self.client(), primary.client());
        wait_until("the replica has caught up", || {
            replica.info::<String>("replication", "master_link_status") == "up"
                && replica.info::<i64>("replication", "slave_repl_offset")
                    == primary.info::<i64>("replication", "master_repl_offset")
        });
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if std::thread::panicking() {
            // The harness shows this only at its end, and a run that is cut short loses it.
            let test = std::thread::current().name().unwrap_or("test").replace("::", "-");
            let path = crate::root().join(format!("target/failed/{test}-{}.log", self.port));
            let _ = std::fs::create_dir_all(crate::root().join("target/failed"));
            let _ = std::fs::write(&path, &log);
            eprintln!("--- log of the server, kept in {} ---\n{log}", path.display());
        } else {
            // A crash, or an error that a replica met in its primary's stream.
            let faulty = log.contains("BUG REPORT") || log.contains("== CRITICAL ==");
            assert!(!faulty, "the server reported a fault:\n{log}");
        }
    }
}
