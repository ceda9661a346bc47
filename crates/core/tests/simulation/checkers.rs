//! Promises 1 to 4, from the words of docs/promises.md. The checkers keep books of their own on
//! what clients sent and heard, and call nothing in the core.

use crate::database::{Database, IDS, Id, ROWS, Row};
use crate::redis::Scope;
use std::collections::{BTreeMap, VecDeque};

#[derive(Clone, Copy)]
pub struct Limits {
    pub load_rate: u64,
    pub max_loads: u64,
}

/// The settings, as the operator gave them.
#[derive(Clone, Copy)]
pub struct Rules {
    pub lease_ms: u64,
    pub null_ttl_seconds: u64,
    pub jitter: u64,
    pub module: Limits,
    pub filter: Limits,
}

/// One `MISS`.
#[derive(Clone, Copy)]
pub struct Load {
    pub id: Id,
    /// Loads are numbered in the order that they begin.
    number: u64,
    /// The number of its command's first load.
    query: u64,
    scope: Scope,
}

#[derive(Clone, Copy, Default)]
struct Invalidation {
    /// The first load that began after it.
    next_load: u64,
    version: u64,
    tenure: u64,
}

/// The newest version whose invalidation had been acknowledged at some time, and by which primary.
#[derive(Clone, Copy)]
pub struct Freshness {
    version: u64,
    tenure: u64,
}

#[derive(Clone, Copy)]
struct Lease {
    placeholder: u64,
    load: u64,
    until_ms: u64,
    tenure: u64,
}

#[derive(Default)]
struct Budget {
    last_second_ms: VecDeque<u64>,
    /// With their deadlines.
    in_flight: Vec<(Load, u64)>,
}

pub struct Checkers {
    rules: Rules,
    /// Rises when another process, or another state, becomes the primary.
    pub tenure: u64,
    /// Whether an add of the row, as it now exists, was acknowledged.
    pub acknowledged: [bool; ROWS],
    invalidations: Vec<Invalidation>,
    leases: Vec<Option<Lease>>,
    budgets: BTreeMap<Scope, Budget>,
    next_load: u64,
}

impl Checkers {
    pub fn new(rules: Rules, database: &Database) -> Self {
        Self {
            rules,
            tenure: 0,
            acknowledged: std::array::from_fn(|id| database.rows[id].exists),
            invalidations: vec![Invalidation::default(); IDS],
            leases: vec![None; IDS],
            budgets: BTreeMap::new(),
            next_load: 0,
        }
    }

    /// Promise 1.
    pub fn blocked(&self, id: Id, database: &Database) {
        let is_owed = database.rows[id].exists && self.acknowledged[id];
        assert!(!is_owed, "promise 1 is broken: row {id} exists and is blocked");
    }

    /// A DEL or a GUARD.ADD was acknowledged, after the commit of `row`.
    pub fn invalidated(&mut self, id: Id, row: Row) {
        self.invalidations[id] =
            Invalidation { next_load: self.next_load, version: row.version, tenure: self.tenure };
    }

    /// Promise 2, even if a failover has lost the invalidation.
    pub fn stored(&self, load: Load, row: Row, ttl_ms: u64) {
        assert!(
            load.number >= self.invalidations[load.id].next_load,
            "promise 2 is broken: a load of {} began before an invalidation and landed after it",
            load.id
        );
        if !row.exists {
            self.placeholder_written(ttl_ms);
        }
    }

    pub fn freshness(&self, id: Id) -> Freshness {
        let Invalidation { version, tenure, .. } = self.invalidations[id];
        Freshness { version, tenure }
    }

    /// Promise 2 as a reader sees it. Says whether the row is stale in the one way that it may be.
    pub fn served(&self, id: Id, row: Row, Freshness { version, tenure }: Freshness) -> bool {
        let is_stale = row.version < version;
        assert!(!is_stale || tenure < self.tenure, "promise 2 is broken: row {id} is served stale");
        is_stale
    }

    /// Promises 3 and 4. Also says whether the load takes over from an earlier one. A refresh
    /// writes no placeholder, and so has no TTL.
    pub fn granted(
        &mut self,
        id: Id,
        placeholder: u64,
        ttl_ms: Option<u64>,
        query: Option<Load>,
        scope: Scope,
        now_ms: u64,
    ) -> (Load, bool) {
        let (load, until_ms) = (self.next_load, now_ms + self.rules.lease_ms);
        self.next_load += 1;
        let earlier = self.leases[id]
            .replace(Lease { placeholder, load, until_ms, tenure: self.tenure })
            .filter(|lease| (lease.placeholder, lease.tenure) == (placeholder, self.tenure));
        assert!(
            earlier.is_none_or(|lease| lease.until_ms <= now_ms),
            "promise 3 is broken: a second caller is told to load {id} within one lease"
        );
        let outlives_key = ttl_ms.is_some_and(|ttl_ms| ttl_ms < self.rules.lease_ms);
        assert!(!outlives_key, "promise 3 is broken: the lease outlives its key");
        let load =
            Load { id, number: load, query: query.map_or(load, |first| first.number), scope };

        let limits = if scope.configured { self.rules.filter } else { self.rules.module };
        let Budget { last_second_ms, in_flight } = self.budgets.entry(scope).or_default();
        last_second_ms.push_back(now_ms);
        last_second_ms.drain(..last_second_ms.partition_point(|&at_ms| at_ms + 1000 <= now_ms));
        in_flight.retain(|&(_, until_ms)| now_ms < until_ms);
        in_flight.push((load, until_ms));
        let queries = in_flight.chunk_by(|(a, _), (b, _)| a.query == b.query).count();
        for (what, count, limit) in [
            ("in a second", last_second_ms.len(), limits.load_rate),
            ("in flight", queries, limits.max_loads),
        ] {
            assert!(
                limit == 0 || count as u64 <= limit,
                "promise 4 is broken: {count} loads {what}"
            );
        }
        ttl_ms.inspect(|&ttl_ms| self.placeholder_written(ttl_ms));
        (load, earlier.is_some())
    }

    /// Only a load writes a placeholder, so this and the load rate bound their number.
    fn placeholder_written(&self, ttl_ms: u64) {
        let Rules { lease_ms, null_ttl_seconds, jitter, .. } = self.rules;
        let longest_ms = (null_ttl_seconds * 10 * (100 + jitter)).max(3 * lease_ms);
        assert!(ttl_ms <= longest_ms, "promise 4 is broken: a placeholder lives for {ttl_ms} ms");
    }

    /// The caller sent SET, NULL or FAIL. A failure ends its own lease, and no later one.
    pub fn reported(&mut self, load: Load, failed: bool) {
        let budget = self.budgets.get_mut(&load.scope).expect("it was granted");
        budget.in_flight.retain(|(other, _)| other.number != load.number);
        if let Some(lease) = &mut self.leases[load.id]
            && failed
            && lease.load == load.number
        {
            lease.until_ms = 0;
        }
    }
}
