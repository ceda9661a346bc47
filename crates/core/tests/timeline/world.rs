//! The least host that the core needs: a clock, one filter, and a cache key for each id.

use cacheguard_core::filter::{
    Creation, Filter, Generation, Origin, Params, Plan, Refusal, Room, Unlimited, WhenFull,
};
use cacheguard_core::guard::{
    Answer, Counter, Entry, Fill, Gate, Guarded, Node, Placeholder, Stats, Surroundings, Token,
};
use std::collections::HashMap;
use std::ops::Range;

/// The filter holds the ids below this one.
pub const ABSENT: u32 = 1000;

#[derive(Clone, Copy, Default)]
pub struct Host {
    pub now_ms: u64,
    pub memory_is_full: bool,
}

impl Surroundings for Host {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn memory_is_full(&self) -> bool {
        self.memory_is_full
    }
}

struct NoRoom;

impl Room for NoRoom {
    fn admit(&self, _: u64, _: u64) -> Result<(), Refusal> {
        Err(Refusal::NoMemory)
    }
}

pub struct World {
    pub node: Node,
    pub guarded: Option<Guarded>,
    pub host: Host,
    /// What each id's key holds, and when that expires.
    keys: HashMap<u32, (Entry, u64)>,
}

fn name(id: u32) -> Vec<u8> {
    id.to_string().into_bytes()
}

impl World {
    /// An enforcing filter with the given settings, at time 0.
    pub fn new(settings: &str) -> Self {
        let params = Params { rate: 1e-9, capacity: 2000, expansion: 2 };
        let live = Generation::new(Plan::new(params, 1).unwrap(), &Unlimited).unwrap();
        let guarded = Some(Guarded::new(Filter::new(live, None, Creation::Reserved)));
        let mut world =
            Self { node: Node::new(1), guarded, host: Host::default(), keys: HashMap::new() };
        world.load(0..ABSENT);
        world.filter().enforce_by_force(Origin::Client);
        world.configure(settings);
        world
    }

    pub fn filter(&mut self) -> &mut Filter {
        &mut self.guarded.as_mut().unwrap().filter
    }

    pub fn load(&mut self, ids: Range<u32>) {
        let items: Vec<Vec<u8>> = ids.map(name).collect();
        self.filter().add(items.iter().map(Vec::as_slice), WhenFull::Refuse, &Unlimited, drop);
    }

    pub fn configure(&mut self, settings: &str) {
        let guarded = self.guarded.as_mut().unwrap();
        let words: Vec<&[u8]> = settings.split_whitespace().map(str::as_bytes).collect();
        let pairs = words.chunks(2).map(|pair| (pair[0], pair[1]));
        guarded.set_settings(guarded.settings().with(pairs).unwrap());
    }

    pub fn gate(&mut self) -> Gate<'_> {
        self.node.gate(self.guarded.as_mut())
    }

    /// Moves the clock forward to `now_ms`.
    #[track_caller]
    pub fn at(&mut self, now_ms: u64) -> &mut Self {
        assert!(now_ms >= self.host.now_ms);
        self.host.now_ms = now_ms;
        self.keys.retain(|_, (_, end_ms)| *end_ms > now_ms);
        self
    }

    fn entry(&self, id: u32) -> Entry {
        self.keys.get(&id).map_or(Entry::Missing, |(entry, _)| *entry)
    }

    pub fn keys(&self) -> usize {
        self.keys.len()
    }

    pub fn del(&mut self, id: u32) {
        self.keys.remove(&id);
    }

    pub fn get(&mut self, id: u32) -> Answer {
        let (entry, host) = (self.entry(id), self.host);
        let answer = self.gate().get(&name(id), &name(id), entry, &host);
        match answer {
            Answer::Busy { .. } => self.gate().count_busy(),
            Answer::Miss { lease, ttl_ms } => {
                let pending = Entry::Placeholder(Placeholder::Pending(Some(lease)));
                self.keys.insert(id, (pending, host.now_ms + ttl_ms));
            }
            _ => {}
        }
        answer
    }

    /// The answer for a caller that was parked on the id's key.
    pub fn wake(&mut self, id: u32) -> Answer {
        let (entry, now_ms) = (self.entry(id), self.host.now_ms);
        self.gate().wake(entry, now_ms)
    }

    #[track_caller]
    pub fn miss(&mut self, id: u32) -> Token {
        match self.get(id) {
            Answer::Miss { lease, .. } => lease.token(),
            other => panic!("expected a miss, got {other:?}"),
        }
    }

    /// A read that must be `BUSY`; gives the wait.
    #[track_caller]
    pub fn busy(&mut self, id: u32) -> u64 {
        match self.get(id) {
            Answer::Busy { wait_ms, .. } => wait_ms,
            other => panic!("expected busy, got {other:?}"),
        }
    }

    /// A read that must be `SHED`; gives the wait.
    #[track_caller]
    pub fn shed(&mut self, id: u32) -> u64 {
        match self.get(id) {
            Answer::Shed { wait_ms } => wait_ms,
            other => panic!("expected shed, got {other:?}"),
        }
    }

    /// Reads each id, and counts the misses.
    pub fn misses(&mut self, ids: Range<u32>) -> usize {
        ids.filter(|&id| matches!(self.get(id), Answer::Miss { .. })).count()
    }

    pub fn set(&mut self, id: u32, token: Token) -> Fill {
        let (entry, now_ms) = (self.entry(id), self.host.now_ms);
        let (fill, _) = self.gate().set(&name(id), entry, Some(token), None, &NoRoom, now_ms);
        self.store(id, Entry::Value, fill)
    }

    pub fn null(&mut self, id: u32, token: Token) -> Fill {
        let (entry, now_ms) = (self.entry(id), self.host.now_ms);
        let fill = self.gate().null(&name(id), entry, Some(token), None, now_ms);
        self.store(id, Entry::Placeholder(Placeholder::Null), fill)
    }

    fn store(&mut self, id: u32, entry: Entry, fill: Fill) -> Fill {
        match fill {
            Fill::Store { ttl_ms } => _ = self.keys.insert(id, (entry, self.host.now_ms + ttl_ms)),
            Fill::Discard => self.del(id),
            Fill::Refuse => {}
        }
        fill
    }

    pub fn fail(&mut self, id: u32, token: Token) -> bool {
        let (entry, now_ms) = (self.entry(id), self.host.now_ms);
        let Some(lease) = self.gate().fail(entry, Some(token), now_ms) else { return false };
        self.keys.get_mut(&id).unwrap().0 = Entry::Placeholder(Placeholder::Pending(Some(lease)));
        true
    }

    pub fn add(&mut self, id: u32) {
        let host = self.host;
        self.gate().add(&name(id), &name(id), &NoRoom, &host);
        self.del(id);
    }

    /// A miss for each id, ended at once by `end`: [`World::set`], [`World::null`] or [`World::fail`].
    #[track_caller]
    pub fn each<T>(&mut self, ids: Range<u32>, end: fn(&mut Self, u32, Token) -> T) -> Vec<T> {
        let load = |id| {
            let token = self.miss(id);
            end(self, id, token)
        };
        ids.map(load).collect()
    }

    pub fn stats(&mut self) -> Stats {
        let now_ms = self.host.now_ms;
        self.gate().stats(u64::MAX, now_ms)
    }

    pub fn count(&mut self, counter: Counter) -> u64 {
        self.stats().counters.get(counter)
    }
}
