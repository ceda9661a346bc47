//! One run: settings drawn from the seed, a storm of faults, and a calm.

use crate::Tally;
use crate::checkers::{Checkers, Limits, Rules};
use crate::database::{Database, IDS, Id, ROWS, Row};
use crate::operators::Operator;
use crate::readers::Reader;
use crate::redis::Redis;
use crate::writers::{WRITERS, Writer};
use cacheguard_core::guard::{Defaults, Setting};
use cacheguard_core::model::{Machine, Snapshot};
use fastrand::Rng;
use std::collections::HashMap;

/// The steps of one storm.
pub const STEPS: u64 = 20_000;
const READERS: usize = 24;
/// A suspect filter may allow one load a second, and every reader may need a few.
const CALM_MS: u64 = 5 * 1000 * (READERS + ROWS) as u64;

pub struct World {
    pub rng: Rng,
    pub database: Database,
    pub database_is_down: bool,
    pub is_calm: bool,
    pub primary: Redis,
    /// It lacks what is still in the primary's stream. A former primary still has its old leases.
    replica: Redis,
    /// After a restart or a failover it needs a full sync.
    replica_follows: bool,
    /// What the load behind each null had read, by its id and its deadline.
    pub nulls: HashMap<(Id, u64), Row>,
    /// The newest absence that a load has read and not been able to cache.
    pub refused_nulls: HashMap<Id, Row>,
    file: Snapshot,
    defaults: Defaults,
    pub rules: Rules,
    pub checkers: Checkers,
    tally: Tally,
}

fn pick(rng: &mut Rng, choices: &[u64]) -> u64 {
    choices[rng.usize(..choices.len())]
}

pub fn run(seed: u64) -> Tally {
    let world = &mut World::new(Rng::with_seed(seed));
    let mut readers = vec![Reader::Idle; READERS];
    let mut writers = [Writer::Idle; WRITERS];
    let mut operators = [Operator::Idle, Operator::Idle];
    let tick_ms = pick(&mut world.rng, &[1, 5, 40]);
    let disasters = pick(&mut world.rng, &[2, 10, 60]);

    for _ in 0..STEPS {
        match world.rng.u32(..100) {
            0..60 => {
                let reader = &mut readers[world.rng.usize(..READERS)];
                *reader = std::mem::replace(reader, Reader::Idle).step(world);
            }
            60..72 => {
                let number = world.rng.usize(..WRITERS);
                writers[number] = writers[number].step(number, world);
            }
            72..80 => {
                let number = world.rng.usize(..2);
                let operator = std::mem::replace(&mut operators[number], Operator::Idle);
                operators[number] = operator.step(number == 0, world);
            }
            80..96 => {
                let ms = world.rng.u64(1..=tick_ms);
                world.wait(ms);
            }
            _ if world.rng.u64(..200) < disasters => world.disaster(),
            _ => world.mishap(),
        }
        // For every row at once, so that a gap need not wait for a reader to find it.
        for id in world.primary.would_block(world.database.ids()) {
            world.checkers.blocked(id, &world.database);
        }
    }
    world.calm(readers);
    std::mem::take(&mut world.tally)
}

impl World {
    fn new(mut rng: Rng) -> Self {
        let mut limits = || Limits {
            load_rate: pick(&mut rng, &[0, 10, 100, 1000]),
            max_loads: pick(&mut rng, &[0, 2, 8, 100]),
        };
        let rules = Rules {
            module: limits(),
            filter: limits(),
            lease_ms: pick(&mut rng, &[20, 100, 600]),
            null_ttl_seconds: pick(&mut rng, &[1, 3]),
            jitter: pick(&mut rng, &[0, 20, 90]),
        };
        let mut defaults = Defaults::default();
        defaults[Setting::LeaseMs] = rules.lease_ms;
        defaults[Setting::NullTtl] = rules.null_ttl_seconds;
        defaults[Setting::Jitter] = rules.jitter;
        defaults[Setting::LoadRate] = rules.module.load_rate;
        defaults[Setting::MaxLoads] = rules.module.max_loads;
        defaults[Setting::ValueTtl] = pick(&mut rng, &[1, 10]);
        defaults[Setting::BreakerPercent] = pick(&mut rng, &[0, 0, 30, 70]);
        defaults[Setting::BreakerOpenMs] = pick(&mut rng, &[10, 500]);
        defaults[Setting::AuditRate] = pick(&mut rng, &[0, 0, 5]);
        defaults[Setting::StaleTtl] = pick(&mut rng, &[0, 5]);
        defaults[Setting::RecheckRate] = pick(&mut rng, &[0, 1, 5]);
        defaults[Setting::AdaptiveLoads] = pick(&mut rng, &[0, 1]);
        defaults[Setting::HoldMs] = pick(&mut rng, &[0, 0, 200]);

        let (database, file) = (Database::new(&mut rng), Snapshot::default());
        let machine = Machine { now_ms: 0, unix_ms: 1 << 40, memory_is_full: false };
        Self {
            checkers: Checkers::new(rules, &database),
            primary: Redis::boot(&file, defaults, machine, &mut rng),
            replica: Redis::boot(&file, defaults, machine, &mut rng),
            replica_follows: true,
            nulls: HashMap::new(),
            refused_nulls: HashMap::new(),
            database_is_down: false,
            is_calm: false,
            tally: Tally::new(),
            rng,
            database,
            file,
            defaults,
            rules,
        }
    }

    /// True once in so many times, until the calm.
    pub fn fault(&mut self, one_in: u32) -> bool {
        !self.is_calm && self.rng.u32(..one_in) == 0
    }

    pub fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn machine(&mut self) -> &mut Machine {
        &mut self.primary.server.machine
    }

    pub fn now_ms(&self) -> u64 {
        self.primary.server.machine.now_ms
    }

    /// A capacity and an expansion that are small enough to grow, or to fill up.
    pub fn sizes(&mut self) -> (u64, u64) {
        (pick(&mut self.rng, &[4, 30, 60]), pick(&mut self.rng, &[0, 1, 2, 2]))
    }

    fn wait(&mut self, ms: u64) {
        self.machine().now_ms += ms;
        self.machine().unix_ms += ms;
        if self.rng.u64(..100) < ms {
            self.primary.server.tidy();
        }
    }

    /// What happens to a healthy server all day.
    fn mishap(&mut self) {
        match self.rng.u32(..40) {
            0 => self.file = self.primary.server.save(),
            1 | 2 => self.replicate(),
            3..7 => (self.machine().memory_is_full, self.database_is_down) = (false, false),
            7..30 => self.primary.delete(self.rng.usize(..ROWS)),
            _ => self.primary.delete(self.rng.usize(..IDS)),
        }
    }

    /// The replica takes some of the stream, or all of it, after which it must be the primary's equal.
    fn replicate(&mut self) {
        self.replica.server.machine = *self.machine();
        let stream = &mut self.primary.server.stream;
        if std::mem::replace(&mut self.replica_follows, true) {
            let count =
                if self.rng.bool() { stream.len() } else { self.rng.usize(..=stream.len()) };
            stream.drain(..count).for_each(|command| self.replica.replay(&command));
        } else {
            stream.clear();
            self.replica.load(&self.primary.server.save());
        }
        self.replica.server.stream.clear();
        if self.primary.server.stream.is_empty() {
            self.note("replica compared");
            let is_equal = self.replica.digest() == self.primary.digest();
            assert!(is_equal, "promise 5 is broken: a replica differs from its primary");
        }
    }

    fn disaster(&mut self) {
        match self.rng.u32(..8) {
            0 => {
                self.note("filter evicted");
                self.primary.evict_filter();
            }
            1 => {
                self.note("restart");
                let machine = *self.machine();
                self.primary = Redis::boot(&self.file, self.defaults, machine, &mut self.rng);
                self.replica_follows = false;
                self.checkers.tenure += 1;
            }
            2 | 3 => {
                self.note("failover");
                self.replica.server.machine = *self.machine();
                std::mem::swap(&mut self.primary, &mut self.replica);
                self.primary.server.change_role();
                self.replica.server.change_role();
                self.replica_follows = false;
                self.checkers.tenure += 1;
            }
            4 => {
                self.note("clock step");
                let unix_ms = self.machine().unix_ms - 5000 + self.rng.u64(..=10_000);
                self.machine().unix_ms = unix_ms;
            }
            5 => {
                let stall_ms = self.rng.u64(..3000);
                self.wait(stall_ms);
            }
            6 => self.machine().memory_is_full = true,
            _ => self.database_is_down = true,
        }
    }

    /// The faults stop, and nobody repairs anything. Every waiting reader, and a new one for each
    /// row, must get an answer from the cache or the filter.
    fn calm(&mut self, mut readers: Vec<Reader>) {
        (self.is_calm, self.machine().memory_is_full) = (true, false);
        readers.extend((0..ROWS).map(|id| Reader::Asking { id, at_ms: 0, began: None }));
        let deadline_ms = self.now_ms() + CALM_MS;
        while !readers.is_empty() {
            assert!(self.now_ms() < deadline_ms, "liveness is broken: readers still wait");
            readers
                .iter_mut()
                .for_each(|reader| *reader = std::mem::replace(reader, Reader::Idle).step(self));
            readers.retain(|reader| !matches!(reader, Reader::Idle));
            let due_ms = readers.iter().map(|reader| match *reader {
                Reader::Asking { at_ms, .. } | Reader::Reporting { at_ms, .. } => at_ms,
                _ => 0,
            });
            self.wait(due_ms.min().unwrap_or(0).saturating_sub(self.now_ms()).max(1));
        }
        self.wait(self.rules.lease_ms);
        let in_flight = self.primary.stat("loads_in_flight");
        assert_eq!(in_flight, "0", "liveness is broken: loads in flight have leaked");
    }
}
