//! Talks to a client example through its driver, a line at a time.
//!
//! A driver is started with `PORT PROTOCOL SHARDS` and reads calls of the form `VERB ITEM NUMBER`.
//! Where the example turns to the database, the driver prints `load` or `commit` and waits for a
//! row, `none` or `fail`. Then it prints the outcome: `found ROW`, `absent`, `later`, `done`,
//! `error ...` or a shard.

use cacheguard::{Error, GuardedCache, shard_of};
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write, pipe};
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

pub struct Driver {
    input: PipeWriter,
    output: Receiver<String>,
    child: Option<Child>,
}

impl Driver {
    /// Starts `program`, or without one the Rust example on a thread.
    pub fn start(program: Option<Command>, port: u16, protocol: u8, shards: u32) -> Self {
        let ((stdin, input), (printed, stdout)) = (pipe().unwrap(), pipe().unwrap());
        let child = if let Some(mut program) = program {
            program.args([port.to_string(), protocol.to_string(), shards.to_string()]);
            Some(program.stdin(stdin).stdout(stdout).spawn().expect("the driver is built"))
        } else {
            let url = format!("redis://127.0.0.1:{port}?protocol=resp{protocol}");
            thread::spawn(move || drive_rust(stdin, stdout, &url, shards));
            None
        };
        let (sender, output) = channel();
        let mut lines = BufReader::new(printed).lines().map_while(Result::ok);
        thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        Self { input, output, child }
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.input, "{line}").expect("the driver listens");
    }

    #[track_caller]
    pub fn receive(&mut self) -> String {
        self.output.recv_timeout(Duration::from_secs(30)).expect("the driver answers")
    }

    #[track_caller]
    pub fn expect(&mut self, line: &str, answer: &str) {
        self.send(line);
        assert_eq!(self.receive(), answer, "after {line}");
    }

    #[track_caller]
    pub fn expect_error(&mut self, line: &str, cause: &str) {
        self.send(line);
        let answer = self.receive();
        assert!(answer.starts_with("error") && answer.contains(cause), "after {line}: {answer}");
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

fn drive_rust(stdin: PipeReader, stdout: PipeWriter, url: &str, shards: u32) {
    let redis = &mut redis::Client::open(url).unwrap().get_connection().unwrap();
    let cache = GuardedCache { table: "users".into(), shards };
    let mut lines = BufReader::new(stdin).lines().map_while(Result::ok);
    while let Some(line) = lines.next() {
        let words: Vec<_> = line.split(' ').collect();
        let (item, number) = (words[1], words[2].parse::<u32>().unwrap());
        let mut ask = |question| {
            writeln!(&stdout, "{question}").unwrap();
            let answer = lines.next().filter(|answer| answer != "fail");
            answer.map(|row| (row != "none").then(|| row.into())).ok_or("the database is down")
        };
        let done = |()| "done".to_string();
        let outcome = match words[0] {
            "read" => {
                let timeout = Duration::from_millis(number.into());
                cache.read(redis, item, timeout, || ask("load")).map(|row| match row {
                    Some(row) => format!("found {}", String::from_utf8_lossy(&row)),
                    None => "absent".into(),
                })
            }
            "shard" => Ok(shard_of(item, number).to_string()),
            "insert" => cache.insert(redis, item, || ask("commit").map(drop)).map(done),
            "invalidate" => cache.invalidate(redis, item).map(done).map_err(Error::from),
            _ => cache.retire(redis, item).map(done).map_err(Error::from),
        };
        let outcome = outcome.unwrap_or_else(|error| match error {
            Error::TryLater(_) => "later".into(),
            error => format!("error {error}"),
        });
        writeln!(&stdout, "{outcome}").unwrap();
    }
}
