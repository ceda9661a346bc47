//! The commands that have a cache key.

use super::call::{Call, Host, Response};
use super::effects::{Chore, Replicated, Write};
use super::room::ServerRoom;
use super::state::{Config, State};
use super::value::FilterKey;
use crate::filter::{Origin, Room};
use crate::guard::{
    Answer, CacheKey, Entry, Fill, Filled, Gate, Placeholder, Query, Read, Setting, Token,
};
use crate::protocol::advice::advice;
use crate::protocol::{Apply, Error, GuardAction, GuardRequest, Reply, quoted, reply};
use std::collections::BTreeMap;

/// A command's work on one item and its cache key.
struct Guarding<'c, 'a, 'g, A, H> {
    call: &'c mut Call<'a, A, H>,
    gate: Gate<'g>,
    item: &'a [u8],
    name: &'a A,
}

#[inline(always)] // Each command gets its own copy, with the other arms gone.
pub fn guard_command<'a, 'r, A: AsRef<[u8]>>(
    call: &mut Call<'a, A, impl Host>,
    state: &'r mut State,
    filter: &'r mut FilterKey,
    key: &'r impl CacheKey,
    GuardRequest { item, key: name, action }: GuardRequest<'a, A>,
) -> Result<Response<'r, A>, Error> {
    let gate = state.node.gate(filter.ready());
    let is_read = matches!(action, GuardAction::Get { .. });
    let names = [call.args[0].as_ref(), item, name.as_ref()];
    check_names(call.host, &state.config, &gate, names, is_read)?;
    let room = ServerRoom::new(call.host, &state.config).for_growth();
    let mut this = Guarding { call, gate, item, name };
    let reply = match action {
        GuardAction::Get { block_ms, waited_ms } => return Ok(this.get(key, block_ms, waited_ms)),
        GuardAction::Fill { token, value, max_ttl_ms } => {
            this.fill(key, token, value, max_ttl_ms, &room)?
        }
        GuardAction::Fail { token, is_release } => this.fail(key, token, is_release),
        GuardAction::Add => this.add(key, &room)?,
    };
    Ok(Response::Reply(reply))
}

/// Every item and cache key passes this first. A read of an item that breaks the format rule is
/// `INVALID` at any length, so that a junk URL is not an error.
#[inline(always)]
fn check_names(
    host: &impl Host,
    config: &Config,
    gate: &Gate,
    [filter, item, name]: [&[u8]; 3],
    is_read: bool,
) -> Result<(), Error> {
    let max = config.max_key_length;
    if item.len().max(name.len()) as u64 > max
        && host.origin() == Origin::Client
        && !(is_read && gate.check_format(item).is_err())
    {
        let what = if item.len() as u64 > max { "item" } else { "cache key" };
        return Err(Error::TooLong { what, max });
    }
    if name == filter {
        return Err(Error::SameKey);
    }
    Ok(gate.check_shard(item)?)
}

/// GUARD.MGET. The host opens one cache key at a time, and applies each read's effects.
pub struct Batch<'a> {
    query: Query,
    /// The answers that a repeated key would not get again by itself.
    given: BTreeMap<&'a [u8], Answer>,
}

impl<'a> Batch<'a> {
    /// Checks all of the pairs, and changes nothing.
    #[inline(always)]
    pub fn start<A: AsRef<[u8]>>(
        call: &Call<A, impl Host>,
        state: &mut State,
        filter: &mut FilterKey,
        pairs: &[[A; 2]],
    ) -> Result<Self, Error> {
        let (gate, filter) = (state.node.gate(filter.ready()), call.args[0].as_ref());
        for [item, name] in pairs {
            let item = item.as_ref();
            check_names(call.host, &state.config, &gate, [filter, item, name.as_ref()], true)?;
            gate.prefetch(item);
        }
        Ok(Self { query: Query::default(), given: BTreeMap::new() })
    }

    #[inline(always)]
    pub fn read<'r, A: AsRef<[u8]>>(
        &mut self,
        call: &mut Call<'a, A, impl Host>,
        state: &mut State,
        filter: &mut FilterKey,
        key: &'r impl CacheKey,
        [item, name]: &'a [A; 2],
    ) -> Reply<'r> {
        if !self.given.is_empty()
            && let Some(&answer) = self.given.get(name.as_ref())
        {
            return reply::answer(answer, Default::default);
        }
        let gate = state.node.gate(filter.ready());
        let mut this = Guarding { call, gate, item: item.as_ref(), name };
        let answer = this.read(key, &mut self.query);
        match answer {
            Answer::Invalid | Answer::Hit | Answer::Null | Answer::Blocked => {}
            _ => _ = self.given.insert(name.as_ref(), answer),
        }
        if matches!(answer, Answer::Busy { .. }) {
            this.gate.count_busy();
        }
        reply::answer(answer, || key.value())
    }
}

impl<'a, A: AsRef<[u8]>, H: Host> Guarding<'_, 'a, '_, A, H> {
    #[inline(always)]
    fn get<'r>(
        &mut self,
        key: &'r impl CacheKey,
        block_ms: Option<u64>,
        waited_ms: Option<u64>,
    ) -> Response<'r, A> {
        let host = self.call.host;
        if let Some(waited_ms) = waited_ms
            && let Some(row) =
                self.gate.hand_over(self.item, self.name.as_ref(), key, waited_ms, host)
        {
            return Response::Reply(reply::handed_over(row));
        }
        let answer = self.read(key, &mut Query::default());
        if let Answer::Busy { lease_left_ms, .. } = answer {
            match block_ms.filter(|_| host.may_block()) {
                Some(0) => return Response::Wait { timeout_ms: lease_left_ms },
                Some(ms) => return Response::Wait { timeout_ms: ms.min(lease_left_ms) },
                None => self.gate.count_busy(),
            }
        }
        Response::Reply(reply::answer(answer, || key.value()))
    }

    #[inline(always)]
    fn read(&mut self, key: &impl CacheKey, query: &mut Query) -> Answer {
        let (host, filter) = (self.call.host, &self.call.args[0]);
        let read = Read { filter, item: self.item, name: self.name, key };
        let answer = self.gate.get(&read, query, host);
        match answer {
            Answer::Miss { lease, ttl_ms } => {
                self.warn();
                let pending = Placeholder::Pending(Some(lease));
                write_placeholder(self.call, self.name, pending, Some(host.unix_ms() + ttl_ms));
            }
            Answer::Shed { .. } => self.warn(),
            _ => {}
        }
        answer
    }

    #[inline(always)]
    fn warn(&mut self) {
        if let Some(why) = self.gate.take_warning(self.call.host) {
            self.log(&format!("is not enforcing. {}", advice(&why)));
        }
    }

    #[cold]
    fn log(&mut self, news: &str) {
        let line = format!("filter {} {news}", quoted(self.call.args[0].as_ref()));
        self.call.effects.chores.push(Chore::Warn(line));
    }

    /// GUARD.SET, or with no value GUARD.NULL.
    #[inline(always)]
    fn fill(
        &mut self,
        key: &impl CacheKey,
        token: Option<Token>,
        value: Option<&'a A>,
        max_ttl_ms: Option<u64>,
        room: &dyn Room,
    ) -> Result<Reply<'static>, Error> {
        let (host, item, name) = (self.call.host, self.item, self.name);
        let read = Read { filter: &self.call.args[0], item, name, key };
        let Filled { fill, report, caught_out } =
            self.gate.fill(&read, token, value, max_ttl_ms, room, host);
        if report.changed() {
            self.call.publish_growth(&report);
            self.call.publish_outcome(Apply::Put(item));
        }
        if let Some(why) = caught_out {
            self.log(&format!("is incomplete. {}", advice(&why)));
        }
        match (fill, value) {
            (Fill::Refuse, _) => return Ok(Reply::Integer(0)),
            (Fill::Store { expires_at_ms }, None) => {
                write_placeholder(self.call, name, Placeholder::Null, Some(expires_at_ms))
            }
            (Fill::Store { expires_at_ms }, Some(value)) if !host.refuses_values() => {
                self.call.effects.write = Some(Write::Value { value, expires_at_ms });
                self.call.replicate(Replicated::Set { key: name, value, expires_at_ms });
            }
            // Nothing will be stored, so the placeholder must not keep other callers waiting.
            (Fill::Store { .. } | Fill::Discard, _) => {
                self.call.effects.write = Some(Write::Delete);
                self.call.replicate(Replicated::Del(name));
                let is_discarded = fill == Fill::Discard;
                return is_discarded.then_some(Reply::Integer(0)).ok_or(Error::MemoryFull);
            }
        }
        self.call.effects.wake = true;
        Ok(Reply::Integer(1))
    }

    /// A lease is local to this node, so nothing is replicated.
    fn fail(
        &mut self,
        key: &impl CacheKey,
        token: Option<Token>,
        is_release: bool,
    ) -> Reply<'static> {
        let lease = self.gate.fail(self.name.as_ref(), key, token, is_release, self.call.host);
        if key.entry() != Entry::Value {
            self.call.effects.write = lease.map(Write::Lease);
            self.call.effects.wake = lease.is_some();
        }
        Reply::Integer(lease.is_some().into())
    }

    fn add(&mut self, key: &impl CacheKey, room: &dyn Room) -> Result<Reply<'static>, Error> {
        let report = self.gate.put(self.item, room).1;
        let holds = self.gate.invalidate(self.name.as_ref(), self.call.host);
        let drops = key.entry() != Entry::Missing;
        self.call.publish_growth(&report);
        self.call.effects.filter_changed = report.changed();
        self.call.effects.write = drops.then_some(Write::Delete);
        // A replica keeps the hold too, in case it is promoted.
        if report.changed() || drops || holds {
            self.call.replicate(Replicated::Itself);
        }
        match self.gate.check_format(self.item) {
            Ok(()) => Ok(Reply::Integer(drops.into())),
            Err(flaw) => self.call.fail_after_change(Error::AddedButInvalid(flaw)),
        }
    }
}

#[inline(always)]
fn write_placeholder<'a, A>(
    call: &mut Call<'a, A, impl Host>,
    key: &'a A,
    placeholder: Placeholder,
    expires_at_ms: Option<u64>,
) {
    call.effects.write = Some(Write::Placeholder { placeholder, expires_at_ms });
    call.replicate(Replicated::Placeholder { key, word: placeholder.word(), expires_at_ms });
}

/// GUARD.APPLY, whose one key is the cache key.
pub fn put_placeholder<A>(
    call: &mut Call<A, impl Host>,
    state: &State,
    key: &impl CacheKey,
    placeholder: Placeholder,
    expires_at_ms: Option<u64>,
) -> Result<Reply<'static>, Error> {
    let is_client = call.host.origin() == Origin::Client;
    if is_client && key.entry() == Entry::Value {
        return Err(Error::WrongType);
    }
    // An AOF gives the deadline next. A client might not, and a null must never last for good.
    let default_ms = call.host.unix_ms() + state.node.shared.defaults[Setting::NullTtl] * 1000;
    let expires_at_ms = expires_at_ms.or(is_client.then_some(default_ms));
    write_placeholder(call, &call.args[0], placeholder, expires_at_ms);
    Ok(Reply::OK)
}

/// Answers a caller that was parked. Writes may be paused, so it has no effects. `None` is a key
/// that has changed its type, which is an error for the caller's next read to report.
pub fn wake<'r>(
    host: &impl Host,
    state: &mut State,
    filter: &mut FilterKey,
    key: Option<&'r impl CacheKey>,
) -> Reply<'r> {
    let entry = key.map_or(Entry::Missing, CacheKey::entry);
    let answer = state.node.gate(filter.ready()).wake(entry, host.now_ms());
    reply::answer(answer, || key.map_or(&[], CacheKey::value))
}
