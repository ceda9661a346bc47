//! Runs the tool, always against the test's own server.

use std::fs::File;
use std::io::Write;
use std::ops::RangeInclusive;
use std::process::{Child, Command, Stdio};
use tempfile::NamedTempFile;
use testkit::cmd;
use testkit::{Client, Reply, Server, poll, wait_until};

/// `pbf --url URL WORDS...`, with no password from the environment.
pub fn command(url: &str, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pbf"));
    command.args(["--url", url]).args(words.split_whitespace());
    command.env_remove("REDISCLI_AUTH").env_remove("VALKEYCLI_AUTH");
    command
}

/// Runs the tool to its end, with no input.
pub fn pbf(server: &Server, words: &str) -> Ended {
    pbf_with(server, words, "")
}

pub fn pbf_with(server: &Server, words: &str, input: impl AsRef<[u8]>) -> Ended {
    let mut running = Running::start(&mut command(&server.url(), words));
    running.write(input);
    running.end()
}

/// A rebuild whose COMMAND prints what the test writes, and ends when the test lets it.
pub fn rebuild(url: &str, words: &str) -> Running {
    Running::start(&mut command(url, &format!("rebuild {words} --grace 0 -- cat")))
}

pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a file"));
        let open = |file: &NamedTempFile| -> File { file.reopen().expect("the file opens") };
        let child =
            command.stdin(Stdio::piped()).stdout(open(&stdout)).stderr(open(&stderr)).spawn();
        Self { child: child.expect("pbf starts"), stdout, stderr }
    }

    /// The tool may have stopped reading, which its exit status then shows.
    pub fn write(&mut self, input: impl AsRef<[u8]>) {
        let _ = self.child.stdin.as_mut().expect("the input is open").write_all(input.as_ref());
    }

    /// Writes ids and waits until the server has loaded the last of them.
    pub fn load(&mut self, range: RangeInclusive<u64>, server: &Server) {
        let mut monitor = server.client();
        monitor.ok("MONITOR");
        let last = format!("{}\\n\"", range.end());
        self.write(ids(range));
        while !Reply(monitor.0.recv_response().expect("a command")).text().ends_with(&last) {}
    }

    /// Writes ids and waits until `node`, which gets only some of them, has run a `PBF.LOAD`.
    pub fn start_loading(&mut self, range: RangeInclusive<u64>, node: &Server) {
        let mut client = node.client();
        let before = loads(&mut client);
        self.write(ids(range));
        wait_until("a batch has arrived", || loads(&mut client) > before);
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        signal(name, self.pid().into());
    }

    pub fn stdout(&self) -> String {
        std::fs::read_to_string(&self.stdout).expect("the output is text")
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).expect("the messages are text")
    }

    /// Closes the input and waits for the exit.
    pub fn end(mut self) -> Ended {
        drop(self.child.stdin.take());
        self.wait()
    }

    /// Waits for the exit with the input still open.
    pub fn wait(mut self) -> Ended {
        let status = poll("pbf exits", || self.child.try_wait().expect("its status"));
        Ended { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    /// Asserts the exit status, and that each phrase is in the output or the messages.
    #[track_caller]
    pub fn is(self, code: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        for phrase in phrases {
            assert!(self.says(phrase), "expected {phrase:?} in {self:#?}");
        }
        self
    }

    pub fn says(&self, phrase: &str) -> bool {
        self.stdout.contains(phrase) || self.stderr.contains(phrase)
    }
}

/// Signals a process, or with a negative id its group.
pub fn signal(name: &str, id: i64) {
    let kill = Command::new("sh").arg("-c").arg(format!("kill -s {name} -- {id}")).status();
    assert!(kill.expect("sh runs").success());
}

/// The number of `PBF.LOAD` commands that a server has run.
fn loads(client: &mut Client) -> u64 {
    let stats = client.run("INFO commandstats").to_lowercase();
    let calls = stats.split_once("pbf.load:calls=").and_then(|(_, rest)| rest.split_once(','));
    calls.map_or(0, |(calls, _)| calls.parse().expect("a number"))
}

/// One id a line.
pub fn ids(range: RangeInclusive<u64>) -> String {
    range.map(|id| format!("{id}\n")).collect()
}

/// How many of the ids a filter holds.
pub fn held(client: &mut Client, key: &str, range: RangeInclusive<u64>) -> usize {
    let answers = client.send(&cmd!("PBF.MEXISTS", key, range.collect::<Vec<_>>())).text();
    answers.split(' ').filter(|answer| *answer == "1").count()
}

/// A server whose filter `users` enforces the ids 1 to 1,000, with next to no false positives.
pub fn server_with_users() -> (Server, Client) {
    let server = Server::start();
    let mut client = server.client();
    client.ok("PBF.RESERVE users 1e-9 1000");
    client.send(&cmd!("PBF.LOAD", "users", "LINES", ids(1..=1000)));
    client.ok("PBF.ENFORCE users");
    (server, client)
}

/// Asserts that `users` is as [`server_with_users`] made it, and has no build.
#[track_caller]
pub fn assert_wholly_old(client: &mut Client) {
    assert_eq!(held(client, "users", 1..=1000), 1000);
    let stats = client.map("GUARD.STATS users");
    assert_eq!(
        [&*stats["state"], &*stats["items"], &*stats["build"]],
        ["enforcing", "1000", "nil"]
    );
}

/// The key of the shard of `users` that holds `id`, worked out as an application would.
pub fn shard_key(id: u64, shards: u32) -> String {
    format!("{{users:{}}}", crc32fast::hash(id.to_string().as_bytes()) % shards)
}
