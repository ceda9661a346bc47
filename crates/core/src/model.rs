//! A server in memory: it runs real commands through [`crate::engine`] and applies their effects,
//! as the module does. The simulation and the timelines stand on it.
//!
//! Of Redis's own commands it knows `DEL key` and `SET key value PXAT ms`, which are replicated.

use crate::engine::{
    self, Batch, Call, Chore, FilterKey, Host, Response, State, Value, Word, Write,
};
use crate::filter::stored::Chunk;
use crate::filter::{Doubt, Origin, Unlimited};
use crate::guard::{CacheKey, Entry, Placeholder, Surroundings};
use crate::protocol::commands::TABLE;
use crate::protocol::reply::Payload;
use crate::protocol::{Command, Error, GuardRequest, Reply, Request};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// A command's name and arguments.
pub type Words = Vec<Vec<u8>>;

/// What a server can see of its machine.
#[derive(Clone, Copy, Default)]
pub struct Machine {
    pub now_ms: u64,
    /// The clock of TTLs, which can step either way.
    pub unix_ms: u64,
    pub memory_is_full: bool,
}

#[derive(Clone)]
pub struct Key {
    pub entry: Entry,
    pub value: Vec<u8>,
    pub expires_at_ms: Option<u64>,
    /// A number that the key keeps from its creation until it is removed or filled.
    pub identity: u64,
}

static MISSING: Key =
    Key { entry: Entry::Missing, value: Vec::new(), expires_at_ms: None, identity: 0 };

impl CacheKey for Key {
    fn entry(&self) -> Entry {
        self.entry
    }

    fn value(&self) -> &[u8] {
        &self.value
    }

    fn expires_at_ms(&self) -> Option<u64> {
        self.expires_at_ms
    }
}

/// What a file holds.
#[derive(Clone, Default)]
pub struct Snapshot {
    filters: Vec<(Vec<u8>, Vec<Vec<u8>>)>,
    keys: BTreeMap<Vec<u8>, Key>,
}

pub struct Server {
    pub machine: Machine,
    pub state: State,
    pub filters: BTreeMap<Vec<u8>, FilterKey>,
    /// Expired ones too, until something looks at them.
    pub keys: BTreeMap<Vec<u8>, Key>,
    /// What it has replicated and nobody has taken yet.
    pub stream: Vec<Words>,
    pub log: Vec<String>,
    started_ms: u64,
    rng: RefCell<fastrand::Rng>,
}

struct View<'a> {
    machine: Machine,
    origin: Origin,
    rng: &'a RefCell<fastrand::Rng>,
}

impl Surroundings for Machine {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn unix_ms(&self) -> u64 {
        self.unix_ms
    }

    fn memory_is_full(&self) -> bool {
        self.memory_is_full
    }

    fn db(&self) -> i32 {
        0
    }
}

impl Surroundings for View<'_> {
    fn now_ms(&self) -> u64 {
        self.machine.now_ms
    }

    fn unix_ms(&self) -> u64 {
        self.machine.unix_ms
    }

    fn memory_is_full(&self) -> bool {
        self.machine.memory_is_full
    }

    fn db(&self) -> i32 {
        0
    }
}

impl Host for View<'_> {
    fn origin(&self) -> Origin {
        self.origin
    }

    fn is_loading(&self) -> bool {
        false
    }

    fn random(&self) -> u64 {
        self.rng.borrow_mut().u64(..)
    }

    fn started_at_unix_ms(&self) -> u64 {
        self.machine.unix_ms.saturating_sub(self.machine.now_ms)
    }

    fn refuses_values(&self) -> bool {
        self.machine.memory_is_full
    }

    fn fits(&self, _: u64, _: u64) -> bool {
        !self.machine.memory_is_full
    }

    fn can_allocate(&self, _: u64) -> bool {
        true
    }

    fn key_bytes(&self) -> u64 {
        0
    }

    fn may_block(&self) -> bool {
        false
    }
}

impl Server {
    pub fn start(machine: Machine, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            machine,
            state: State::new(rng.u64(..)),
            filters: BTreeMap::new(),
            keys: BTreeMap::new(),
            stream: Vec::new(),
            log: Vec::new(),
            started_ms: machine.now_ms,
            rng: RefCell::new(rng),
        }
    }

    /// The machine with this process's own clock, which starts at zero.
    pub fn local(&self) -> Machine {
        Machine { now_ms: self.machine.now_ms - self.started_ms, ..self.machine }
    }

    /// Runs a client's command. The reply is flat: each string, number or nil (as `nil`) is a word.
    pub fn run(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Words, Error> {
        self.execute(words, Origin::Client)
    }

    /// Runs a command from a primary's [`Server::stream`].
    pub fn replay(&mut self, words: &Words) -> Result<Words, Error> {
        self.execute(words, Origin::Replay)
    }

    /// What a cache key holds, once it has had its chance to expire.
    pub fn key(&mut self, name: &[u8]) -> Option<&Key> {
        let is_due = |key: &Key| key.expires_at_ms.is_some_and(|ms| ms <= self.machine.unix_ms);
        if self.keys.get(name).is_some_and(is_due) {
            self.delete(name);
        }
        self.keys.get(name)
    }

    /// DEL, an expiry or an eviction, of a cache key or a filter.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        let existed = self.keys.remove(name).is_some() | self.filters.remove(name).is_some();
        self.stream.extend(existed.then(|| vec![b"del".to_vec(), name.to_vec()]));
        existed
    }

    pub fn save(&self) -> Snapshot {
        let chunks = |value: &Value| value.dump().chunks().map(|(_, chunk)| chunk).collect();
        let filters = self.filters.iter();
        let filters =
            filters.filter_map(|(name, key)| Some((name.clone(), chunks(key.0.as_ref()?))));
        let mut keys = self.keys.clone();
        for key in keys.values_mut() {
            if let Entry::Placeholder(Placeholder::Pending(lease)) = &mut key.entry {
                *lease = None;
            }
        }
        Snapshot { filters: filters.collect(), keys }
    }

    /// Replaces all keys, as a start from a file or a full sync does.
    pub fn load(&mut self, from: &Snapshot) {
        let restore = |(name, chunks): &(Vec<u8>, Vec<Vec<u8>>)| {
            let mut chunks = chunks.iter().map(|chunk| Chunk::parse(chunk).expect("our own chunk"));
            let first = chunks.next().and_then(|first| Value::start(first, &Unlimited).ok());
            let mut key = FilterKey(first);
            chunks.for_each(|chunk| key.push(chunk, |_| true).expect("our own chunk"));
            (name.clone(), key)
        };
        self.filters = from.filters.iter().map(restore).collect();
        self.keys.clone_from(&from.keys);
        self.state.node.data_arrived(self.local().now_ms);
        self.stream.clear();
    }

    pub fn change_role(&mut self) {
        self.state.node.void_tokens(self.local().now_ms);
        self.filters.values_mut().for_each(|key| key.cast_doubt(Doubt::RoleChanged));
    }

    /// Answers a caller that was parked on a cache key.
    pub fn wake(&mut self, filter: &[u8], name: &[u8]) -> Words {
        self.key(name);
        let view = View { machine: self.local(), origin: Origin::Client, rng: &self.rng };
        let (mut empty, mut words) = (FilterKey::default(), Vec::new());
        let filter = self.filters.get_mut(filter).unwrap_or(&mut empty);
        push_words(engine::wake(&view, &mut self.state, filter, self.keys.get(name)), &mut words);
        words
    }

    pub fn tidy(&mut self) {
        self.state.tidy(self.local().now_ms);
    }

    fn execute<A: AsRef<[u8]>>(&mut self, words: &[A], origin: Origin) -> Result<Words, Error> {
        let (name, args) = words.split_first().ok_or(Error::Arity)?;
        let is = |known: &[u8]| name.as_ref().eq_ignore_ascii_case(known);
        if let Some(spec) = TABLE.iter().find(|spec| is(spec.name.to_bytes())) {
            return self.module_command(spec.command, args, origin);
        }
        match args {
            [key] if is(b"del") => Ok(vec![number(self.delete(key.as_ref()).into())]),
            [key, value, _, at_ms] if is(b"set") => {
                let at_ms = str::from_utf8(at_ms.as_ref()).ok().and_then(|text| text.parse().ok());
                self.write(key.as_ref(), Write::Value { value, expires_at_ms: at_ms.unwrap_or(0) });
                self.stream.push(words.iter().map(|word| word.as_ref().to_vec()).collect());
                Ok(vec![b"OK".to_vec()])
            }
            _ => Err(Error::Syntax(name.as_ref().into())),
        }
    }

    fn module_command<A: AsRef<[u8]>>(
        &mut self,
        command: Command,
        args: &[A],
        origin: Origin,
    ) -> Result<Words, Error> {
        let request = Request::parse(command, args)?;
        let rng = RefCell::new(self.rng.borrow_mut().fork());
        let view = View { machine: self.local(), origin, rng: &rng };
        let first = args.first().map_or(&[][..], A::as_ref);
        let name = match request {
            Request::Reads(pairs) => return self.read_each(command, args, &view, pairs),
            Request::Guard(GuardRequest { key, .. }) => key.as_ref(),
            _ => first,
        };
        // Only a primary expires keys.
        if origin == Origin::Client {
            self.key(name);
        }
        let (mut call, mut empty) = (Call::new(command, args, &view), FilterKey::default());
        let (state, key) = (&mut self.state, self.keys.get(name).unwrap_or(&MISSING));
        let filter = self.filters.get_mut(first).unwrap_or(&mut empty);
        let reply = match request {
            Request::Filter(request) => {
                engine::filter_command(&mut call, state, filter, request).map(flatten)
            }
            Request::Guard(request) => {
                engine::guard_command(&mut call, state, filter, key, request).map(flatten)
            }
            Request::Placeholder { placeholder, expires_at_ms } => {
                engine::put_placeholder(&mut call, state, key, placeholder, expires_at_ms)
                    .map(|reply| flatten(Response::<A>::Reply(reply)))
            }
            Request::Reads(_) => unreachable!("it has been answered"),
            Request::List => Ok(self.filters.keys().cloned().collect()),
        };
        if empty.0.is_some() {
            self.filters.insert(first.to_vec(), empty);
        }
        self.apply(call, name);
        reply
    }

    fn read_each<A: AsRef<[u8]>>(
        &mut self,
        command: Command,
        args: &[A],
        view: &View,
        pairs: &[[A; 2]],
    ) -> Result<Words, Error> {
        let (first, mut empty, mut words) = (args[0].as_ref(), FilterKey::default(), Vec::new());
        let filter = self.filters.get_mut(first).unwrap_or(&mut empty);
        let mut batch =
            Batch::start(&Call::new(command, args, view), &mut self.state, filter, pairs)?;
        for pair in pairs {
            let (mut call, name) = (Call::new(command, args, view), pair[1].as_ref());
            self.key(name);
            let filter = self.filters.get_mut(first).unwrap_or(&mut empty);
            let key = self.keys.get(name).unwrap_or(&MISSING);
            push_words(batch.read(&mut call, &mut self.state, filter, key, pair), &mut words);
            self.apply(call, name);
        }
        Ok(words)
    }

    fn apply<A: AsRef<[u8]>>(&mut self, call: Call<A, View>, name: &[u8]) {
        for each in &call.effects.replicated {
            each.encode(call.command, call.args, |name, words| {
                let words = words.iter().map(|word| match *word {
                    Word::Arg(arg) => arg.as_ref().to_vec(),
                    Word::Bytes(bytes) => bytes.to_vec(),
                    Word::Number(n) => number(n),
                });
                self.stream.push([name.to_bytes().to_vec()].into_iter().chain(words).collect());
            });
        }
        if let Some(write) = call.effects.write {
            self.write(name, write);
        }
        for chore in call.effects.chores {
            match chore {
                Chore::Drop { keys, only_expiring } => {
                    for name in keys.iter().map(A::as_ref) {
                        if !only_expiring
                            || self.keys.get(name).is_some_and(|key| key.expires_at_ms.is_some())
                        {
                            self.keys.remove(name);
                        }
                    }
                }
                Chore::Warn(line) => self.log.push(line),
                Chore::Free(_) | Chore::ExpectWrites(_) => {}
            }
        }
    }

    fn write<A: AsRef<[u8]>>(&mut self, name: &[u8], write: Write<A>) {
        let old = self.keys.remove(name).filter(|old| old.entry != Entry::Value);
        let (entry, value, expires_at_ms) = match write {
            Write::Delete => return,
            Write::Value { value, expires_at_ms } => {
                (Entry::Value, value.as_ref().to_vec(), Some(expires_at_ms))
            }
            Write::Placeholder { placeholder, expires_at_ms } => {
                (Entry::Placeholder(placeholder), Vec::new(), expires_at_ms)
            }
            Write::Lease(lease) => {
                (Entry::Placeholder(Placeholder::Pending(Some(lease))), Vec::new(), None)
            }
        };
        let expires_at_ms = expires_at_ms.or(old.as_ref().and_then(|old| old.expires_at_ms));
        let stays = old.filter(|_| matches!(entry, Entry::Placeholder(Placeholder::Pending(_))));
        let identity = stays.map_or_else(|| self.rng.borrow_mut().u64(..), |old| old.identity);
        self.keys.insert(name.to_vec(), Key { entry, value, expires_at_ms, identity });
    }
}

fn number(number: u64) -> Vec<u8> {
    number.to_string().into_bytes()
}

fn flatten<A: AsRef<[u8]>>(response: Response<A>) -> Words {
    let mut words = Vec::new();
    match response {
        Response::Reply(reply) => push_words(reply, &mut words),
        Response::Lookups(live, items) => {
            let has = |item: &A| live.is_some_and(|live| live.may_contain(item.as_ref()));
            words.extend(items.iter().map(|item| number(has(item).into())));
        }
        Response::Wait { .. } => unreachable!("the model parks nobody"),
    }
    words
}

fn push_words(reply: Reply, words: &mut Words) {
    match reply {
        Reply::Nil => words.push(b"nil".to_vec()),
        Reply::Word(word) => words.push(word.to_bytes().to_vec()),
        Reply::Bool(yes) => words.push(number(yes.into())),
        Reply::Integer(n) => words.push(number(n)),
        Reply::Double(x) => words.push(x.to_string().into_bytes()),
        Reply::Bytes(bytes) => words.push(bytes.to_vec()),
        Reply::Blob(bytes) => words.push(bytes),
        Reply::Text(text) => words.push(text.into_bytes()),
        Reply::Answer(word, payload) => {
            words.push(word.to_bytes().to_vec());
            words.push(match payload {
                Payload::Nil => b"nil".to_vec(),
                Payload::Value(value) => value.to_vec(),
                Payload::Integer(n) => number(n),
                Payload::Token(token) => token.to_vec(),
            });
        }
        Reply::Bools(answers, error) => {
            words.extend(answers.iter().map(|&yes| number(yes.into())));
            words.extend(error.map(|error| error.to_string().into_bytes()));
        }
        Reply::Array(replies) => replies.into_iter().for_each(|reply| push_words(reply, words)),
        Reply::Map(pairs) | Reply::Fields(pairs) => {
            let replies = pairs.into_iter().flat_map(|(name, value)| [name, value]);
            replies.for_each(|reply| push_words(reply, words));
        }
    }
}
