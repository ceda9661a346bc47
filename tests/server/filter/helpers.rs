//! Steps that the filter's tests share. An id is a number, sent in decimal.

use std::ops::Range;
use testkit::cmd;
use testkit::{Client, Reply, Server, wait_until};

/// A cursor and its bytes, as `PBF.SCANDUMP` gives them.
pub type Chunk = (i64, Vec<u8>);

/// Ids that no test adds.
pub fn strangers(count: u64) -> Range<u64> {
    1 << 40..(1 << 40) + count
}

/// The most false positives that `probes` lookups at `rate` may give: four standard deviations
/// above the mean, and a little more for a small mean, where the tail is longer than a normal one.
pub fn binomial_bound(probes: u64, rate: f64) -> u64 {
    let mean = probes as f64 * rate;
    (mean + 4.0 * (mean * (1.0 - rate)).sqrt() + 4.0) as u64
}

fn batches(ids: Range<u64>) -> impl Iterator<Item = Vec<u64>> {
    let end = ids.end;
    ids.step_by(10_000).map(move |first| (first..end.min(first + 10_000)).collect())
}

pub trait Steps {
    fn client(&mut self) -> &mut Client;

    /// Runs lines of the form `command => reply`. A reply that ends in `...` is a prefix.
    #[track_caller]
    fn play(&mut self, transcript: &str) {
        for line in transcript.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (command, expected) = line.split_once(" => ").expect("a command and a reply");
            let reply = self.client().run(command);
            match expected.strip_suffix("...") {
                Some(start) => assert!(reply.starts_with(start), "{line}, but got {reply}"),
                None => assert_eq!(reply, expected, "{command}"),
            }
        }
    }

    /// Runs a command that must fail with an error that contains `cause`.
    #[track_caller]
    fn refused(&mut self, line: &str, cause: &str) {
        let reply = self.client().send(&testkit::client::words(line));
        assert!(is_error(&reply), "{line} gave {}", reply.text());
        assert!(reply.text().contains(cause), "{line} gave {}, not {cause}", reply.text());
    }

    /// Sends the ids to `PBF.MADD` or `PBF.MEXISTS`, and counts the answers that are yes.
    #[track_caller]
    fn count_yes(&mut self, command: &str, key: &str, ids: Range<u64>) -> u64 {
        let mut yes = 0;
        for batch in batches(ids) {
            let answers: Vec<bool> = cmd!(command, key, batch).query(&mut self.client().0).unwrap();
            assert_eq!(answers.len(), batch.len());
            yes += answers.iter().filter(|&&answer| answer).count() as u64;
        }
        yes
    }

    /// Adds the ids, and says how many were new.
    #[track_caller]
    fn add(&mut self, key: &str, ids: Range<u64>) -> u64 {
        self.count_yes("PBF.MADD", key, ids)
    }

    #[track_caller]
    fn found(&mut self, key: &str, ids: Range<u64>) -> u64 {
        self.count_yes("PBF.MEXISTS", key, ids)
    }

    #[track_caller]
    fn holds(&mut self, key: &str, ids: Range<u64>) {
        assert_eq!(self.found(key, ids.clone()), ids.end - ids.start, "{key} holds {ids:?}");
    }

    /// Deletes the ids, and says how many were recorded.
    #[track_caller]
    fn delete(&mut self, key: &str, ids: Range<u64>) -> u64 {
        let delete = |batch| cmd!("PBF.DEL", key, batch).query::<u64>(&mut self.client().0);
        batches(ids).map(delete).sum::<Result<u64, _>>().unwrap()
    }

    /// `PBF.LOAD` into `target`: a key, or a key and `BUILD id`.
    #[track_caller]
    fn load(&mut self, target: &str, ids: Range<u64>) {
        let target: Vec<&str> = target.split(' ').collect();
        for batch in batches(ids) {
            let lines: String = batch.iter().map(|id| format!("{id}\n")).collect();
            let reply = self.client().send(&cmd!("PBF.LOAD", target, "LINES", lines));
            assert_eq!(reply.text(), batch.len().to_string());
        }
    }

    /// Makes an enforcing filter of the ids, at a rate so low that no test meets a false positive.
    #[track_caller]
    fn enforcing(&mut self, key: &str, ids: Range<u64>) {
        self.client().ok(&format!("PBF.RESERVE {key} 1e-9 1000"));
        self.add(key, ids);
        self.client().ok(&format!("PBF.ENFORCE {key}"));
    }

    /// The word with which the guard answers a read of `id` through a cold cache key.
    #[track_caller]
    fn answer(&mut self, filter: &str, id: u64) -> String {
        let client = self.client();
        let reply = client.run(&format!("GUARD.GET {filter} {id} cold:{id}"));
        client.run(&format!("DEL cold:{id}"));
        reply.split(' ').next().expect("a word").to_owned()
    }

    /// One field of `GUARD.STATS`.
    #[track_caller]
    fn stat(&mut self, key: &str, field: &str) -> String {
        self.client().map(&format!("GUARD.STATS {key}")).remove(field).expect("the field")
    }

    /// One field of `PBF.INFO`.
    #[track_caller]
    fn figure(&mut self, key: &str, field: &str) -> u64 {
        self.client().get::<(u64,)>(&format!("PBF.INFO {key} {field}")).0
    }

    #[track_caller]
    fn usage(&mut self, key: &str) -> u64 {
        self.client().get(&format!("MEMORY USAGE {key}"))
    }

    #[track_caller]
    fn used_memory(&mut self) -> u64 {
        self.client().info("memory", "used_memory")
    }

    #[track_caller]
    fn digest(&mut self) -> String {
        self.client().get("DEBUG DIGEST")
    }

    #[track_caller]
    fn digest_of(&mut self, key: &str) -> String {
        self.client().run(&format!("DEBUG DIGEST-VALUE {key}"))
    }

    /// The chunk after `cursor`, or the error.
    fn next_chunk(&mut self, key: &str, cursor: i64) -> redis::RedisResult<Chunk> {
        cmd!("PBF.SCANDUMP", key, cursor).query(&mut self.client().0)
    }

    /// A whole dump, without the pair that ends it.
    #[track_caller]
    fn chunks(&mut self, key: &str) -> Vec<Chunk> {
        self.chunks_while(key, |_| {}).expect("the dump succeeds")
    }

    /// A whole dump, with `meanwhile` called after each chunk.
    fn chunks_while(
        &mut self,
        key: &str,
        mut meanwhile: impl FnMut(&mut Client),
    ) -> redis::RedisResult<Vec<Chunk>> {
        let mut chunks: Vec<Chunk> = Vec::new();
        loop {
            let (cursor, data) = self.next_chunk(key, chunks.last().map_or(0, |last| last.0))?;
            if cursor == 0 {
                assert_eq!(data, b"", "a dump ends with an empty string");
                return Ok(chunks);
            }
            assert!(data.len() <= 16 << 20, "a chunk of {} bytes", data.len());
            chunks.push((cursor, data));
            meanwhile(self.client());
        }
    }

    fn load_chunk(&mut self, key: &str, (cursor, data): &Chunk) -> String {
        self.client().send(&cmd!("PBF.LOADCHUNK", key, cursor, data)).text()
    }

    #[track_caller]
    fn load_chunks(&mut self, key: &str, chunks: &[Chunk]) {
        for chunk in chunks {
            assert_eq!(self.load_chunk(key, chunk), "OK", "cursor {}", chunk.0);
        }
    }

    /// The `RESTORE` that puts back what `key` holds now, with its expiry.
    #[track_caller]
    fn restore_command(&mut self, key: &str) -> redis::Cmd {
        let payload: Vec<u8> = self.client().get(&format!("DUMP {key}"));
        let deadline = self.client().get::<i64>(&format!("PEXPIRETIME {key}")).max(0);
        cmd!("RESTORE", key, deadline, payload, "ABSTTL", "REPLACE")
    }

    #[track_caller]
    fn dump_and_restore(&mut self, key: &str) {
        let restore = self.restore_command(key);
        self.client().play(&format!("UNLINK {key} => 1"));
        assert_eq!(self.client().send(&restore).text(), "OK");
    }

    #[track_caller]
    fn rewrite_aof(&mut self) {
        let client = self.client();
        client.get::<String>("BGREWRITEAOF");
        wait_until("the AOF is rewritten", || {
            ["aof_rewrite_in_progress", "aof_rewrite_scheduled"]
                .iter()
                .all(|field| client.info::<u8>("persistence", field) == 0)
        });
        assert_eq!(client.info::<String>("persistence", "aof_last_bgrewrite_status"), "ok");
    }
}

impl Steps for Client {
    fn client(&mut self) -> &mut Client {
        self
    }
}

pub fn is_error(reply: &Reply) -> bool {
    matches!(reply.0, redis::Value::ServerError(_))
}

/// A server with more options, and a connection to it.
pub fn start(options: &str) -> (Server, Client) {
    let server = Server::with(options);
    let client = server.client();
    (server, client)
}

/// Kills the server, starts it on its files, and connects again.
#[track_caller]
pub fn restart(server: &mut Server) -> Client {
    server.restart();
    server.client()
}

/// Waits for the replica, and requires the same data on both.
#[track_caller]
pub fn assert_in_step(primary: &Server, replica: &Server) {
    replica.catch_up_with(primary);
    assert_eq!(replica.client().digest(), primary.client().digest());
}

/// Under `everysec` a slow fsync makes the server hold back writes that it has acknowledged, and
/// a kill loses them.
pub const AOF: &str = "--appendonly yes --appendfsync no";
pub const AOF_OF_COMMANDS: &str = "--appendonly yes --appendfsync no --aof-use-rdb-preamble no";
