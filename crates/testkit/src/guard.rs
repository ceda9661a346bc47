//! A client that speaks the guard's commands for the filter `f`, where item `7` has the key `k:7`.

use super::{Client, Reply, Server, client::words, poll, wait_until};
use std::fmt::Display;
use std::ops::{Deref, DerefMut};

/// An id that [`Guard::enforcing`] leaves out. Its filter holds 0 to 999.
pub const ABSENT: u32 = 1_000_000;

/// Settings under which no lease lapses while a test runs.
pub const LONG_LEASE: &str = "lease-ms 600000";

pub struct Guard(pub Client);

impl Guard {
    /// One more connection; it creates nothing.
    pub fn on(server: &Server) -> Self {
        Self(server.client())
    }

    /// Creates a filter that refuses nothing, with the given settings.
    #[track_caller]
    pub fn warming(server: &Server, settings: &str) -> Self {
        let mut guard = Self::on(server);
        guard.ok("PBF.RESERVE f 0.000000001 2000");
        if !settings.is_empty() {
            guard.configure(settings);
        }
        guard
    }

    /// Creates an enforcing filter of the ids 0 to 999, too exact for a chance false positive.
    #[track_caller]
    pub fn enforcing(server: &Server, settings: &str) -> Self {
        let mut guard = Self::warming(server, settings);
        guard.load(0..1000);
        guard.ok("PBF.ENFORCE f");
        guard
    }

    #[track_caller]
    pub fn load(&mut self, ids: std::ops::Range<u32>) {
        let count = ids.len().to_string();
        let command = crate::cmd!("PBF.LOAD", "f", "ITEMS", ids.collect::<Vec<_>>());
        assert_eq!(self.send(&command).text(), count);
    }

    #[track_caller]
    pub fn configure(&mut self, settings: &str) {
        self.ok(&format!("GUARD.CONFIG f {settings}"));
    }

    /// The whole answer: `HIT a`, `NULL nil`.
    #[track_caller]
    pub fn read(&mut self, item: impl Display) -> String {
        self.run(&line("GET", item, ""))
    }

    /// The first word of the answer.
    #[track_caller]
    pub fn word(&mut self, item: impl Display) -> String {
        split(&self.read(item)).0.into()
    }

    /// A read that must be a `MISS`; gives the token.
    #[track_caller]
    pub fn miss(&mut self, item: impl Display) -> String {
        payload("MISS", &self.read(item)).into()
    }

    /// Reads until the answer is a `MISS`, with nothing but `meanwhile` before it.
    #[track_caller]
    pub fn miss_after(&mut self, meanwhile: &str, item: impl Display) -> String {
        poll("a load is granted", || {
            let answer = self.read(&item);
            (split(&answer).0 != meanwhile).then(|| payload("MISS", &answer).into())
        })
    }

    /// A read that must be `BUSY` or `SHED`, as `word` says; gives the wait in milliseconds.
    #[track_caller]
    pub fn wait(&mut self, word: &str, item: impl Display) -> u64 {
        payload(word, &self.read(item)).parse().expect("a wait is an integer")
    }

    /// The answers to pipelined reads.
    pub fn read_all(&mut self, items: impl IntoIterator<Item = impl Display>) -> Vec<String> {
        self.pipeline(items.into_iter().map(|item| line("GET", item, "")))
    }

    pub fn pipeline(&mut self, lines: impl IntoIterator<Item = String>) -> Vec<String> {
        let lines: Vec<String> = lines.into_iter().collect();
        if lines.is_empty() {
            return lines;
        }
        let packed = lines.iter().flat_map(|line| words(line).get_packed_command());
        self.0.0.send_packed_command(&packed.collect::<Vec<u8>>()).expect("the server reads");
        lines.iter().map(|_| self.receive()).collect()
    }

    /// Sends a line without waiting; [`Guard::receive`] gives its reply.
    pub fn post(&mut self, line: &str) {
        self.0.0.send_packed_command(&words(line).get_packed_command()).expect("the server reads");
    }

    #[track_caller]
    pub fn receive(&mut self) -> String {
        Reply(self.0.0.recv_response().expect("the server answers")).text()
    }

    /// `GUARD.SET`; `rest` is the value and any options.
    #[track_caller]
    pub fn set(&mut self, item: impl Display, token: &str, rest: &str) -> String {
        self.run(&line("SET", item, &format!("{token} {rest}")))
    }

    #[track_caller]
    pub fn null(&mut self, item: impl Display, token: &str) -> String {
        self.run(&line("NULL", item, token))
    }

    #[track_caller]
    pub fn fail(&mut self, item: impl Display, token: &str) -> String {
        self.run(&line("FAIL", item, token))
    }

    #[track_caller]
    pub fn add(&mut self, item: impl Display) -> String {
        self.run(&line("ADD", item, ""))
    }

    /// A miss and the fill with `value`.
    #[track_caller]
    pub fn cache(&mut self, item: impl Display, value: &str) {
        let token = self.miss(&item);
        assert_eq!(self.set(item, &token, value), "1");
    }

    /// A miss and the confirmation that there is no row.
    #[track_caller]
    pub fn cache_null(&mut self, item: impl Display) {
        let token = self.miss(&item);
        assert_eq!(self.null(item, &token), "1");
    }

    /// Confirms a null for each id, in two round trips.
    #[track_caller]
    pub fn cache_nulls(&mut self, ids: std::ops::Range<u32>) {
        let answers = self.read_all(ids.clone());
        let nulls = ids.zip(&answers).map(|(id, answer)| line("NULL", id, payload("MISS", answer)));
        assert!(self.pipeline(nulls).iter().all(|reply| reply == "1"));
    }

    #[track_caller]
    pub fn ttl_ms(&mut self, item: impl Display) -> i64 {
        self.get(&format!("PTTL k:{item}"))
    }

    /// One field of `GUARD.STATS`.
    #[track_caller]
    pub fn stat(&mut self, field: &str) -> String {
        self.map("GUARD.STATS f").remove(field).unwrap_or_else(|| panic!("STATS has no {field}"))
    }

    #[track_caller]
    pub fn count(&mut self, field: &str) -> u64 {
        self.stat(field).parse().expect("a counter")
    }

    /// One counter of `INFO cacheguard`, named without its prefix.
    #[track_caller]
    pub fn total(&mut self, field: &str) -> u64 {
        self.info("cacheguard", &format!("cacheguard_{field}"))
    }

    /// The server's clock, in Unix milliseconds.
    pub fn now_ms(&mut self) -> i64 {
        let (seconds, micros): (i64, i64) = self.get("TIME");
        seconds * 1000 + micros / 1000
    }

    /// Waits until the server's clock has moved on, for tests whose subject is time itself.
    pub fn let_pass(&mut self, ms: i64) {
        let end = self.now_ms() + ms;
        wait_until("the time has passed", || self.now_ms() > end);
    }

    /// What any write would change: the digest of the data and the count of changes.
    pub fn fingerprint(&mut self) -> (String, u64) {
        (self.run("DEBUG DIGEST"), self.info("persistence", "rdb_changes_since_last_save"))
    }
}

impl Deref for Guard {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.0
    }
}

/// `GUARD.<verb> f item k:item rest`.
pub fn line(verb: &str, item: impl Display, rest: &str) -> String {
    format!("GUARD.{verb} f {item} k:{item} {rest}")
}

/// An answer's word and payload.
#[track_caller]
pub fn split(answer: &str) -> (&str, &str) {
    answer.split_once(' ').expect("an answer has two parts")
}

/// The payload of an answer that must start with `word`.
#[track_caller]
pub fn payload<'a>(word: &str, answer: &'a str) -> &'a str {
    assert_eq!(split(answer).0, word, "{answer}");
    split(answer).1
}

/// How many of the answers start with `word`.
pub fn tally(answers: &[String], word: &str) -> usize {
    answers.iter().filter(|answer| split(answer).0 == word).count()
}

/// A random UUID in its canonical spelling.
pub fn uuid(rng: &mut fastrand::Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text:?}");
}

#[track_caller]
pub fn assert_within<T: PartialOrd + std::fmt::Debug>(
    value: T,
    range: std::ops::RangeInclusive<T>,
) {
    assert!(range.contains(&value), "{value:?} is outside {range:?}");
}
