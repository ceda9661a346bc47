//! Seeded runs of commands in no sensible order, on a few keys that they fight over. Whatever they
//! are answered, the replica and the AOF must end with the primary's data.

use fastrand::Rng;
use testkit::cmd;
use testkit::{Client, Server, wait_until};

/// `k` is a key, `i` an item, `n` a small number, `b` the newest build id and `t` the newest token.
const COMMANDS: &str = "\
PBF.RESERVE k 0.01 n; PBF.RESERVE k 0.2 n NONSCALING; PBF.RESERVE k 1e-9 n EXPANSION 1;
PBF.RESERVE k 0.01 n SHARD 0 2; PBF.RESERVE k 0.01 1 EXPANSION 3000; PBF.ADD k i; PBF.ADD k i;
PBF.MADD k i i i i i i; PBF.INSERT k CAPACITY n ITEMS i i i; PBF.LOAD k ITEMS i i i i;
PBF.LOAD k BUILD b ITEMS i i i i; PBF.BEGIN k; PBF.BEGIN k CAPACITY n; PBF.COMMIT k b 0;
PBF.BEGIN k CAPACITY n SHARD 1 2; PBF.COMMIT k b n NOENFORCE; PBF.ABORT k b; PBF.DEL k i i i i i;
PBF.ENFORCE k; PBF.ENFORCE k FORCE; PBF.ENFORCE k OFF; PBF.MEXISTS k i i; PBF.INFO k;
PBF.RESERVE k 0.01 4 EXACT; PBF.TEST k ITEMS i i; PBF.TEST k LINES i;
PBF.BEGIN k CAPACITY n EXACT; PBF.APPLY k GROW LIVE PAGES n; PBF.APPLY k GROW LIVE BLOOM;
PBF.APPLY k PUT i; PBF.APPLY k GROW LIVE n n 1 1; PBF.APPLY k GROW BUILD n n 2 7;
PBF.APPLY k BEGIN n 0.1 2 n n 1 1; PBF.APPLY k CREATE ADD n 0.1 1 n n 1 1;
GUARD.GET k i k; GUARD.MGET k i k i k; GUARD.SET k i k t i; GUARD.NULL k i k t; GUARD.FAIL k i k t;
GUARD.ADD k i k; GUARD.CONFIG k hold-ms n lease-ms n; GUARD.CONFIG k item-format int item-max n;
GUARD.STATS k; GUARD.APPLY k NULL; GUARD.APPLY k PENDING PXAT n; INFO cacheguard; MEMORY USAGE k;
DEL k; UNLINK k; SET k i; PEXPIRE k n; PERSIST k; COPY k k REPLACE; RENAME k k; MOVE k 1;
SWAPDB 0 1; CONFIG SET cacheguard.max-deleted-items n; restore; chunks";

struct Monkey {
    rng: Rng,
    client: Client,
    build: String,
    token: String,
}

impl Monkey {
    fn word(&mut self, word: &str) -> String {
        match word {
            // Mostly the same one, so that a filter lives through many commands.
            "k" => ["a", "a", "a", "b", "c"][self.rng.usize(..5)].into(),
            // In an exact set some ids share a page, some do not, and some items are no ids.
            "i" => match self.rng.u64(..60) {
                id @ ..40 => id.to_string(),
                id @ ..55 => (id << 20).to_string(),
                id => format!("0{id}"),
            },
            "n" => self.rng.u8(1..9).to_string(),
            "b" => self.build.clone(),
            "t" => self.token.clone(),
            _ => word.into(),
        }
    }

    fn step(&mut self, template: &str) {
        let (from, to) = (self.word("k"), self.word("k"));
        match template {
            "restore" => {
                if let Some(dump) = self.client.get::<Option<Vec<u8>>>(&format!("DUMP {from}")) {
                    assert_eq!(
                        self.client.send(&cmd!("RESTORE", to, 0, dump, "REPLACE")).text(),
                        "OK"
                    );
                }
            }
            // Often only some of them, which leaves a filter half restored.
            "chunks" => {
                let mut cursor = 0;
                for _ in 0..self.rng.u8(1..4) {
                    let scan = cmd!("PBF.SCANDUMP", from, cursor);
                    let Ok((next, data)) = scan.query::<(u64, Vec<u8>)>(&mut self.client.0) else {
                        return;
                    };
                    self.client.send(&cmd!("PBF.LOADCHUNK", to, next, data));
                    cursor = next;
                }
            }
            _ => {
                let words: Vec<String> = template.split(' ').map(|word| self.word(word)).collect();
                let reply = self.client.send(&cmd!(words)).text();
                assert!(!reply.contains("internal error"), "{words:?}: {reply}");
                if let Some(token) = reply.strip_prefix("MISS ") {
                    self.token = token.into();
                } else if words[0] == "PBF.BEGIN" && reply.parse::<u64>().is_ok() {
                    self.build = reply;
                }
            }
        }
    }
}

fn replica_and_aof_agree(rounds: u64) {
    let primary =
        Server::with("--cacheguard.max-filter-bytes 1024 --cacheguard.default-capacity 4");
    // Its own defaults and limits are other ones, and must not matter.
    let replica = primary.replica("--appendonly yes --appendfsync no --aof-use-rdb-preamble no");
    let (mut monkey, mut on_replica) = (
        Monkey { rng: Rng::new(), client: primary.client(), build: "1".into(), token: "0".into() },
        replica.client(),
    );
    let templates: Vec<&str> = COMMANDS.split(';').map(str::trim).collect();
    for seed in 0..rounds {
        monkey.rng.seed(seed);
        for _ in 0..40 {
            let template = monkey.rng.choice(&templates).unwrap();
            monkey.step(template);
        }
        // The pause keeps keys from expiring between the two digests.
        monkey.client.ok("CLIENT PAUSE 60000 WRITE");
        replica.catch_up_with(&primary);
        let digest = monkey.client.run("DEBUG DIGEST");
        assert_eq!(on_replica.run("DEBUG DIGEST"), digest, "the replica, at seed {seed}");
        if seed % 50 == 49 {
            wait_until("the AOF is written", || {
                ["aof_rewrite_in_progress", "aof_rewrite_scheduled"]
                    .iter()
                    .all(|field| on_replica.info::<u8>("persistence", field) == 0)
            });
            on_replica.ok("DEBUG LOADAOF");
            assert_eq!(on_replica.run("DEBUG DIGEST"), digest, "the AOF, at seed {seed}");
            assert!(on_replica.run("BGREWRITEAOF").starts_with("Background"));
        }
        monkey.client.ok("CLIENT UNPAUSE");
    }
    assert_eq!(monkey.client.info::<u64>("stats", "sync_full"), 1, "no resync hid a difference");
}

#[test]
fn the_replica_and_the_aof_agree_after_random_commands() {
    replica_and_aof_agree(300);
}

#[test]
#[ignore = "large"]
fn the_replica_and_the_aof_agree_after_a_large_run_of_random_commands() {
    replica_and_aof_agree(10_000);
}
