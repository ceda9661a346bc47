//! One server: the real core, and a model of what Redis and `src/host` do around it.

use crate::database::{IDS, Id, Row};
use cacheguard_core::filter::stored::{Chunk, Restore};
use cacheguard_core::filter::{
    Creation, Doubt, Filter, Generation, Params, Plan, Refusal, Room, State, Unlimited, WhenFull,
};
use cacheguard_core::guard::{
    Answer, Defaults, Entry, Fill, Guarded, Node, Placeholder, Surroundings, Token,
};
use fastrand::Rng;

/// What a server can see of its machine.
#[derive(Clone, Copy)]
pub struct Machine {
    pub now_ms: u64,
    /// The clock of TTLs, which can step either way.
    pub wall_ms: u64,
    pub memory_is_full: bool,
}

impl Surroundings for Machine {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn memory_is_full(&self) -> bool {
        self.memory_is_full
    }
}

impl Room for Machine {
    fn admit(&self, _: u64, _: u64) -> Result<(), Refusal> {
        if self.memory_is_full { Err(Refusal::NoMemory) } else { Ok(()) }
    }
}

#[derive(Clone, Copy)]
pub struct Key {
    entry: Entry,
    expires_at_ms: u64,
    /// A number that the key keeps from its creation until it is removed or filled.
    pub identity: u64,
    /// What the load that filled it had read.
    pub row: Row,
}

/// Whose limits a load counts against: one filter's, or those that missing filters share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    identity: u64,
    /// Whether the filter has settings of its own.
    pub configured: bool,
}

/// What a file or a replica holds.
#[derive(Clone)]
pub struct Snapshot {
    filter: Option<(Vec<Vec<u8>>, bool)>,
    keys: Vec<Option<Key>>,
}

impl Snapshot {
    pub fn empty() -> Self {
        Self { filter: None, keys: vec![None; IDS] }
    }
}

pub struct Redis {
    node: Node,
    filter: Option<(Guarded, Scope)>,
    unfiltered: Scope,
    keys: Vec<Option<Key>>,
    booted_ms: u64,
    rng: Rng,
}

pub fn bytes(id: Id) -> [u8; 2] {
    (id as u16).to_le_bytes()
}

impl Redis {
    pub fn boot(from: &Snapshot, defaults: Defaults, now_ms: u64, mut rng: Rng) -> Self {
        let mut node = Node::new(rng.u64(..));
        node.shared.defaults = defaults;
        let unfiltered = Scope { identity: rng.u64(..), configured: false };
        let mut redis =
            Self { node, filter: None, unfiltered, keys: vec![], booted_ms: now_ms, rng };
        redis.load(from);
        redis
    }

    pub fn save(&self) -> Snapshot {
        let filter = self.filter.as_ref().map(|(guarded, scope)| {
            (guarded.dump().chunks().map(|(_, chunk)| chunk).collect(), scope.configured)
        });
        let mut keys = self.keys.clone();
        for key in keys.iter_mut().flatten() {
            if let Entry::Placeholder(Placeholder::Pending(lease)) = &mut key.entry {
                *lease = None;
            }
        }
        Snapshot { filter, keys }
    }

    pub fn load(&mut self, from: &Snapshot) {
        self.keys.clone_from(&from.keys);
        self.filter = None;
        if let Some((chunks, configured)) = &from.filter {
            let mut chunks = chunks.iter().map(|chunk| Chunk::parse(chunk).unwrap());
            let mut restore = Restore::start(chunks.next().unwrap(), &Unlimited).unwrap();
            chunks.try_for_each(|chunk| restore.push(chunk).map(drop)).unwrap();
            self.install(Guarded::restored(restore).unwrap(), *configured);
        }
    }

    pub fn change_role(&mut self) {
        self.node.void_tokens();
        if let Some(filter) = self.filter() {
            filter.cast_doubt(Doubt::RoleChanged);
        }
    }

    pub fn install(&mut self, guarded: Guarded, configured: bool) {
        self.filter = Some((guarded, Scope { identity: self.rng.u64(..), configured }));
    }

    pub fn evict_filter(&mut self) {
        self.filter = None;
    }

    pub fn filter(&mut self) -> Option<&mut Filter> {
        self.filter.as_mut().map(|(guarded, _)| &mut guarded.filter)
    }

    pub fn scope(&self) -> Scope {
        self.filter.as_ref().map_or(self.unfiltered, |&(_, scope)| scope)
    }

    pub fn would_block(&self, id: Id) -> bool {
        self.filter.as_ref().is_some_and(|(Guarded { filter, .. }, _)| {
            filter.trust().state(false) == State::Enforcing && !filter.live.may_contain(&bytes(id))
        })
    }

    pub fn generation(&mut self, params: Params, on: Machine) -> Option<Generation> {
        Generation::new(Plan::new(params, self.rng.u64(..)).unwrap(), &on).ok()
    }

    pub fn key(&mut self, id: Id, on: Machine) -> Option<Key> {
        self.keys[id].take_if(|key| key.expires_at_ms <= on.wall_ms);
        self.keys[id]
    }

    /// DEL, or an eviction.
    pub fn delete(&mut self, id: Id) {
        self.keys[id] = None;
    }

    /// The arguments of a guard command: its gate, what the key holds, and this process's clock.
    fn open(&mut self, id: Id, on: Machine) -> (cacheguard_core::guard::Gate<'_>, Entry, Machine) {
        let entry = self.key(id, on).map_or(Entry::Missing, |key| key.entry);
        let gate = self.node.gate(self.filter.as_mut().map(|(guarded, _)| guarded));
        (gate, entry, Machine { now_ms: on.now_ms - self.booted_ms, ..on })
    }

    pub fn guard_get(&mut self, id: Id, on: Machine) -> Answer {
        let (mut gate, entry, local) = self.open(id, on);
        let answer = gate.get(&bytes(id), &bytes(id), entry, &local);
        if let Answer::Miss { lease, ttl_ms } = answer {
            self.keys[id] = Some(Key {
                entry: Entry::Placeholder(Placeholder::Pending(Some(lease))),
                expires_at_ms: on.wall_ms + ttl_ms,
                identity: self.keys[id].map_or_else(|| self.rng.u64(..), |key| key.identity),
                row: Row::default(),
            });
        }
        answer
    }

    /// GUARD.SET or GUARD.NULL, as the row says. Gives the TTL of what it stored.
    pub fn guard_fill(&mut self, id: Id, token: Token, row: Row, on: Machine) -> Option<u64> {
        let (mut gate, entry, local) = self.open(id, on);
        let (item, token) = (&bytes(id), Token::from_text(&token.to_text()));
        let (fill, entry) = if row.exists {
            (gate.set(item, entry, token, None, &on, local.now_ms).0, Entry::Value)
        } else {
            (
                gate.null(item, entry, token, None, local.now_ms),
                Entry::Placeholder(Placeholder::Null),
            )
        };
        match fill {
            Fill::Store { ttl_ms } if !(row.exists && on.memory_is_full) => {
                let (expires_at_ms, identity) = (on.wall_ms + ttl_ms, self.rng.u64(..));
                self.keys[id] = Some(Key { entry, expires_at_ms, identity, row });
                return Some(ttl_ms);
            }
            Fill::Store { .. } | Fill::Discard => self.delete(id),
            Fill::Refuse => {}
        }
        None
    }

    pub fn guard_fail(&mut self, id: Id, token: Token, on: Machine) {
        let (mut gate, entry, local) = self.open(id, on);
        let lease = gate.fail(entry, Some(token), local.now_ms);
        if let (Some(_), Some(key)) = (lease, &mut self.keys[id]) {
            key.entry = Entry::Placeholder(Placeholder::Pending(lease));
        }
    }

    pub fn guard_add(&mut self, id: Id, on: Machine) {
        let (mut gate, _, local) = self.open(id, on);
        gate.add(&bytes(id), &bytes(id), &on, &local);
        self.delete(id);
    }

    pub fn loads_in_flight(&mut self, on: Machine) -> u64 {
        let (mut gate, _, local) = self.open(0, on);
        gate.stats(0, local.now_ms).loads_in_flight
    }

    /// PBF.ADD. Says whether it was acknowledged.
    pub fn add(&mut self, id: Id, params: Params, on: Machine) -> bool {
        if self.filter.is_none()
            && let Some(live) = self.generation(params, on)
        {
            self.install(Guarded::new(Filter::new(live, None, Creation::ByAdd)), false);
        }
        self.load_live(id, on)
    }

    /// PBF.LOAD, which creates no filter.
    pub fn load_live(&mut self, id: Id, on: Machine) -> bool {
        self.filter().is_some_and(|filter| {
            let item = bytes(id);
            filter.add([&item[..]].into_iter(), WhenFull::Refuse, &on, |_| {}).refusal().is_none()
        })
    }
}
