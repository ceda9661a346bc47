//! One server that holds cacheguard, the floor and the peer, and the filters that sections share.

use crate::option;
use crate::wire::{Input, Pipe, lines};
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use testkit::{Client, Server, module_path, wait_until};

/// The error rate of every timed filter.
pub const RATE: f64 = 0.001;

/// The prefixes of the two command families. A filter's key starts with its family's prefix.
pub const OURS: &str = "PBF";
pub const PEER: &str = "BF";

pub fn has_peer() -> bool {
    option("PEER_MODULE").is_some()
}

/// The families that the server has.
pub fn families() -> &'static [&'static str] {
    if has_peer() { &[OURS, PEER] } else { &[OURS] }
}

/// The server options that load the floor and the peer.
fn other_modules() -> String {
    static FLOOR: LazyLock<PathBuf> = LazyLock::new(|| {
        let module = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("floor.so");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/floor.c");
        let mut cc = Command::new(option("CC").unwrap_or_else(|| "cc".into()));
        let built = cc.args(["-O2", "-shared", "-fPIC", source, "-o"]).arg(&module).status();
        assert!(built.expect("a C compiler").success(), "the floor module builds");
        module
    });
    let peer = option("PEER_MODULE").map(|path| {
        let path = std::fs::canonicalize(path).expect("PEER_MODULE names a file");
        format!("--loadmodule {}", path.display())
    });
    format!("--loadmodule {} {}", FLOOR.display(), peer.unwrap_or_default())
}

pub struct Rig {
    pub client: Client,
    pub pipe: Pipe,
    pub server: Server,
    /// By capacity, how many ids the shared filters hold.
    held: HashMap<u64, u64>,
}

impl Rig {
    pub fn start(options: &str) -> Self {
        Self::with_module(module_path(), options)
    }

    pub fn with_module(module: &Path, options: &str) -> Self {
        let modules = format!("--loadmodule {} {}", module.display(), other_modules());
        let server = Server::bare(&format!("{modules} {options}"));
        Self { client: server.client(), pipe: Pipe::open(&server), server, held: HashMap::new() }
    }

    /// A server whose `used_memory` moves only with its data.
    pub fn for_memory() -> Self {
        let mut rig = Self::start("--latency-tracking no --slowlog-log-slower-than -1");
        rig.client.ok("DEBUG REPLYBUFFER RESIZING 0");
        for family in families() {
            rig.add(family, family, 0..10_000);
        }
        rig
    }

    /// Makes an empty filter in place of whatever `key` held.
    pub fn reserve(&mut self, family: &str, key: &str, rate: f64, capacity: u64) {
        self.client.run(&format!("DEL {key}"));
        self.client.ok(&format!("{family}.RESERVE {key} {rate} {capacity}"));
    }

    /// Adds `ids` to a filter.
    pub fn add(&mut self, family: &str, key: &str, ids: Range<u64>) {
        self.each_batch(&format!("{family}.MADD"), key, ids);
    }

    /// Adds `ids` to one of our filters the quick way.
    pub fn load(&mut self, key: &str, ids: Range<u64>) {
        for ids in steps(ids, 1_000_000) {
            let load = |input: &mut Input, ids| {
                input.command::<&[u8]>(&[b"PBF.LOAD", key.as_bytes(), b"LINES", &lines(ids)]);
            };
            self.pipe.send(&Input::each(steps(ids, 50_000), load));
        }
    }

    /// For how many of `ids` a filter answers yes.
    pub fn count_present(&mut self, family: &str, key: &str, ids: Range<u64>) -> usize {
        self.each_batch(&format!("{family}.MEXISTS"), key, ids)
    }

    /// Sends `ids` in large batches, and counts the replies that are 1.
    fn each_batch(&mut self, command: &str, key: &str, ids: Range<u64>) -> usize {
        let inputs = steps(ids, 1_000_000)
            .map(|ids| Input::batches(command, key, &ids.collect::<Vec<_>>(), 1000));
        inputs.map(|input| self.pipe.send(&input).count(":1")).sum()
    }

    /// The user and system time of the server so far, its background threads included.
    pub fn cpu_ns(&mut self) -> f64 {
        let info: redis::InfoDict = self.client.get("INFO cpu");
        let seconds = |field: &str| info.get::<f64>(field).expect("INFO cpu has the field");
        1e9 * (seconds("used_cpu_user") + seconds("used_cpu_sys"))
    }

    /// `used_memory`, without the buffers of earlier connections or a table that is being replaced.
    pub fn used_memory(&mut self) -> f64 {
        self.pipe = Pipe::open(&self.server);
        self.client = self.server.client();
        self.client.ok("CONFIG SET hz 500");
        wait_until("the old connections and hash tables are gone", || {
            self.client.info::<u32>("clients", "connected_clients") == 2
                && !self.client.run("DEBUG HTSTATS 0").contains("rehashing target")
        });
        self.client.ok("CONFIG SET hz 10");
        self.client.info("memory", "used_memory")
    }

    /// Brings each family's shared filter of this capacity to at least `ids` ids, counted from 0,
    /// and gives how many they hold.
    pub fn fill(&mut self, capacity: u64, ids: u64) -> u64 {
        let held = self.held.get(&capacity).copied();
        if let Some(held) = held.filter(|&held| held >= ids) {
            return held;
        }
        for family in families() {
            let key = filter_key(family, capacity);
            if held.is_none() {
                self.reserve(family, &key, RATE, capacity);
            }
            self.add(family, &key, held.unwrap_or(0)..ids);
        }
        self.held.insert(capacity, ids);
        settle();
        ids
    }

    /// Hands out the next `count` ids, which the caller adds to the shared filters itself.
    pub fn take_room(&mut self, capacity: u64, count: u64) -> Range<u64> {
        let held = self.held.get_mut(&capacity).expect("the filters exist");
        *held += count;
        assert!(*held <= capacity, "the filters have room");
        *held - count..*held
    }
}

/// The key of a family's shared filter.
pub fn filter_key(family: &str, capacity: u64) -> String {
    format!("{family:_<3}:{}", capacity / 100_000)
}

/// Lets background work on freshly filled filters end, such as the move to huge pages.
pub fn settle() {
    std::thread::sleep(Duration::from_millis(1500));
}

/// `count` ids from `range`, the same for the same seed.
pub fn draw(range: Range<u64>, count: usize, seed: u64) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| rng.u64(range.clone())).collect()
}

/// `range` in pieces of at most `step`.
pub fn steps(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(step as usize).map(move |start| start..range.end.min(start + step))
}
