//! One run: settings drawn from the seed, a storm of faults, and a calm.

use super::checkers;
use super::database::{Database, Files, Id, ROWS, Version};
use super::process::Process;
use crate::Tally;
use cacheguard_core::filter::Shard;
use cacheguard_core::follow::Limits;
use cacheguard_core::guard::{Entry, Placeholder, Setting};
use cacheguard_core::model::{Machine, Server, Snapshot, Words};
use cacheguard_core::protocol::Error;
use fastrand::Rng;

/// The steps of one storm.
pub const STEPS: u64 = 20_000;

pub struct World {
    pub rng: Rng,
    pub now_ms: u64,
    pub shards: u16,
    pub limits: Limits,
    pub database: Database,
    /// Commands that were given up for lost, and may yet arrive.
    pub late: Vec<Words>,
    max_lag_ms: u64,
    primary: Server,
    /// It lacks what is still in the primary's stream.
    replica: Server,
    file: Snapshot,
    copy: Option<Files>,
    /// Loads that were granted: the row, the token, and the version once it has been read.
    loads: Vec<(Id, String, Option<Version>)>,
    is_calm: bool,
    tally: Tally,
}

pub fn words(line: &str) -> Words {
    line.split(' ').map(Vec::from).collect()
}

pub fn number(word: &[u8]) -> u64 {
    str::from_utf8(word).ok().and_then(|text| text.parse().ok()).expect("a number")
}

pub fn filter_key(shard: u16) -> String {
    format!("rows:shard:{shard}")
}

pub fn cache_key(id: Id) -> String {
    format!("row:{id}")
}

pub fn shard_of(id: Id, shards: u16) -> u16 {
    Shard::of(id.to_string().as_bytes(), shards)
}

pub fn run(seed: u64) -> Tally {
    let world = &mut World::new(Rng::with_seed(seed));
    let mut processes: Vec<_> = (0..world.rng.u8(1..=2)).map(|_| Process::new(world)).collect();
    let faults = world.rng.choice([3, 10, 40]).unwrap();
    for _ in 0..STEPS {
        if world.rng.u32(..10_000) < faults {
            world.disaster(&mut processes);
        }
        world.step(&mut processes);
    }

    // The faults stop, and nobody repairs anything.
    (world.is_calm, world.primary.machine.memory_is_full) = (true, false);
    let calm_at_ms = world.now_ms;
    while !(0..world.shards).all(|shard| world.check(shard).is_some_and(|at_ms| at_ms > calm_at_ms))
    {
        checkers::unhealed(world.now_ms - calm_at_ms);
        (0..20).for_each(|_| world.step(&mut processes));
    }
    world.replicate(usize::MAX);
    for shard in (0..world.shards).map(filter_key) {
        let followed = |server: &mut Server| {
            server.filters.get_mut(shard.as_bytes())?.ready()?.filter.followed().cloned()
        };
        let is_same = followed(&mut world.primary) == followed(&mut world.replica);
        assert!(is_same, "promise 5 is broken: the replica has another position");
    }
    std::mem::take(&mut world.tally)
}

impl World {
    fn new(mut rng: Rng) -> Self {
        let max_lag_ms = rng.choice([400, 1000]).unwrap();
        let log_bytes = rng.choice([600, 4000, 1 << 20]).unwrap();
        let file = Snapshot::default();
        Self {
            now_ms: 0,
            shards: rng.u16(1..=3),
            limits: Limits { log_bytes, keep_ms: rng.choice([2000, 60_000]).unwrap() },
            database: Database::new(),
            late: Vec::new(),
            primary: boot(&file, max_lag_ms, 0, &mut rng),
            replica: boot(&file, max_lag_ms, 0, &mut rng),
            copy: None,
            loads: Vec::new(),
            is_calm: false,
            tally: Tally::new(),
            max_lag_ms,
            file,
            rng,
        }
    }

    /// True once in so many times, until the calm.
    pub fn fault(&mut self, one_in: u32) -> bool {
        !self.is_calm && self.rng.u32(..one_in) == 0
    }

    pub fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn run(&mut self, words: &Words) -> Result<Words, Error> {
        self.primary.run(words)
    }

    fn step(&mut self, processes: &mut [Process]) {
        match self.rng.u32(..100) {
            0..62 => processes[self.rng.usize(..processes.len())].step(self),
            62..72 => self.read(),
            72..74 => self.database.commit(self.rng.usize(..ROWS), self.rng.u8(..3) > 0),
            74..78 => self.database.reveal(&mut self.rng, self.now_ms),
            78..81 => {
                let shard = self.rng.u16(..self.shards);
                self.check(shard);
            }
            81..83 => self.mishap(),
            _ => {
                self.now_ms += self.rng.u64(1..8);
                for server in [&mut self.primary, &mut self.replica] {
                    server.machine =
                        Machine { now_ms: self.now_ms, unix_ms: self.now_ms, ..server.machine };
                }
            }
        }
    }

    /// Asks for a row, or takes a load one step on.
    fn read(&mut self) {
        let at = self.rng.usize(..self.loads.len() + 1);
        let (id, token, version) = match at < self.loads.len() {
            true => self.loads.swap_remove(at),
            false => (self.rng.usize(..ROWS), String::new(), None),
        };
        let keys = format!("{} {id} {}", filter_key(shard_of(id, self.shards)), cache_key(id));
        let line = match version {
            None if token.is_empty() => format!("GUARD.GET {keys}"),
            None => return self.loads.push((id, token, Some(self.database.files.rows[id]))),
            Some(0) => format!("GUARD.NULL {keys} {token}"),
            Some(version) => format!("GUARD.SET {keys} {token} {version}"),
        };
        let reply = self.run(&words(&line)).unwrap_or_default();
        match reply.first().map(Vec::as_slice) {
            Some(b"MISS") => self.loads.push((id, String::from_utf8_lossy(&reply[1]).into(), None)),
            Some(b"BLOCKED") => {
                self.note("blocked");
                checkers::blocked(&self.database, id, self.max_lag_ms, self.now_ms);
            }
            Some(b"1") => self.note("fill stored"),
            Some(b"0") => self.note("fill refused"),
            _ => {}
        }
    }

    /// Promise 6 for every row of a shard, so that a fault need not wait for a reader to find it.
    /// Gives the time as of which the shard is complete, if it is enforcing and current.
    fn check(&mut self, shard: u16) -> Option<u64> {
        let (filter, shards) = (filter_key(shard), self.shards);
        let stats = self.run(&words(&format!("GUARD.STATS {filter}"))).unwrap();
        let stat =
            |name: &str| &stats.chunks(2).find(|pair| pair[0] == name.as_bytes()).unwrap()[1];
        let is_enforcing = stat("state") == b"enforcing";
        let lag_ms = (stat("follower") == b"current").then(|| number(stat("lag_ms")));
        for id in (0..ROWS).filter(|&id| shard_of(id, shards) == shard) {
            if is_enforcing
                && self.run(&words(&format!("PBF.EXISTS {filter} {id}"))).unwrap()[0] == b"0"
            {
                checkers::blocked(&self.database, id, self.max_lag_ms, self.now_ms);
            }
            let cached =
                self.primary.key(cache_key(id).as_bytes()).and_then(|key| match key.entry {
                    Entry::Value => Some(number(&key.value)),
                    Entry::Placeholder(Placeholder::Null) => Some(0),
                    _ => None,
                });
            if let Some((version, lag_ms)) = cached.zip(lag_ms) {
                checkers::cached(&self.database, id, version, lag_ms, self.now_ms);
            }
        }
        lag_ms
            .inspect(|_| self.note("current"))
            .filter(|_| is_enforcing)
            .map(|lag_ms| self.now_ms - lag_ms)
    }

    fn replicate(&mut self, at_most: usize) {
        let count = at_most.min(self.primary.stream.len());
        for words in self.primary.stream.drain(..count) {
            let reply = self.replica.replay(&words);
            assert!(reply.is_ok(), "promise 5 is broken: the replica says {reply:?}");
        }
        self.replica.stream.clear();
    }

    /// What happens to healthy servers all day.
    fn mishap(&mut self) {
        match self.rng.u32(..40) {
            0 => self.file = self.primary.save(),
            1 => self.primary.machine.memory_is_full = false,
            2 if self.copy.is_none() => self.copy = Some(self.database.files.clone()),
            3..6 => self.replicate(usize::MAX),
            6..20 => self.replicate(3),
            20..26 if !self.late.is_empty() => {
                self.note("late batch");
                let words = self.late.swap_remove(self.rng.usize(..self.late.len()));
                let _ = self.run(&words);
            }
            _ => _ = self.primary.delete(cache_key(self.rng.usize(..ROWS)).as_bytes()),
        }
    }

    fn disaster(&mut self, processes: &mut [Process]) {
        let (id, now_ms) = (self.rng.usize(..ROWS), self.now_ms);
        let process = &mut processes[self.rng.usize(..processes.len())];
        let filter = filter_key(self.rng.u16(..self.shards));
        let what = match self.rng.u32(..22) {
            0 | 1 => {
                process.abandon(self);
                *process = Process::new(self);
                "follower killed"
            }
            2..5 => {
                process.wakes_at_ms = now_ms + self.rng.u64(..4000);
                "follower paused"
            }
            5..8 => {
                self.primary = boot(&self.file, self.max_lag_ms, now_ms, &mut self.rng);
                self.replica.load(&self.file);
                "restart"
            }
            8..12 => {
                std::mem::swap(&mut self.primary, &mut self.replica);
                self.primary.change_role();
                self.replica.change_role();
                self.replica.load(&self.primary.save());
                "failover"
            }
            12 => {
                self.primary.delete(filter.as_bytes());
                "filter evicted"
            }
            13 => {
                let names = (0..ROWS).map(cache_key).chain((0..self.shards).map(filter_key));
                names.for_each(|name| _ = self.primary.delete(name.as_bytes()));
                "flush"
            }
            14 => {
                self.database.lose_log();
                "log lost"
            }
            15 => return self.restore_database(),
            16 => {
                self.database.truncate(now_ms);
                "truncate"
            }
            17 => {
                self.database.write_unlogged(id, self.rng.bool(), now_ms);
                "gap"
            }
            18 => {
                self.database.streams += 1;
                "database restarted"
            }
            19 => {
                self.primary.machine.memory_is_full = true;
                "memory full"
            }
            _ => {
                let _ = self.run(&words(&format!("PBF.FOLLOW {filter} REBUILD")));
                "rebuild asked for"
            }
        };
        self.note(what);
    }

    /// Only where the promise holds: every position that Redis can come up with is newer than the
    /// copy. No follower can know of commits that came after its last mark and were then lost.
    fn restore_database(&mut self) {
        let Some(copy) = self.copy.take() else { return };
        self.replicate(usize::MAX);
        let is_newer = |shard: u16| {
            let key = self.primary.filters.get_mut(filter_key(shard).as_bytes());
            let followed = key.and_then(|key| key.ready()?.filter.followed().cloned());
            followed
                .and_then(|it| it.position.ok())
                .is_some_and(|stored| copy.ends_before(&stored[8..]))
        };
        if (0..self.shards).all(is_newer) {
            self.note("database restored");
            self.file = self.primary.save();
            self.database.restore(&copy, self.now_ms);
        }
    }
}

fn boot(file: &Snapshot, max_lag_ms: u64, now_ms: u64, rng: &mut Rng) -> Server {
    let mut server =
        Server::start(Machine { now_ms, unix_ms: now_ms, memory_is_full: false }, rng.u64(..));
    server.state.node.shared.defaults[Setting::MaxLagMs] = max_lag_ms;
    server.state.node.shared.defaults[Setting::LeaseMs] = 200;
    server.load(file);
    server
}
