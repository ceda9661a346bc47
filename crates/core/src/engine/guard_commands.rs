//! The commands that have a cache key.

use super::call::{Call, Host, Response};
use super::effects::{Chore, Replicated, Write};
use super::room::ServerRoom;
use super::state::State;
use super::value::FilterKey;
use crate::filter::{Origin, Room};
use crate::guard::{Answer, CacheKey, Entry, Fill, Gate, Placeholder, Setting, Token};
use crate::protocol::{Apply, Error, GuardAction, GuardRequest, Reply, quoted, reply};

/// A command that starts `filter item key`.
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
    let max = state.config.max_key_length;
    for (what, bytes) in [("item", item), ("cache key", name.as_ref())] {
        if bytes.len() as u64 > max && call.host.origin() == Origin::Client {
            return Err(Error::TooLong { what, max });
        }
    }
    gate.check_shard(item)?;
    let room = ServerRoom::new(call.host, &state.config).for_growth();
    let mut this = Guarding { call, gate, item, name };
    let reply = match action {
        GuardAction::Get { block_ms } => return Ok(this.get(key, block_ms)),
        GuardAction::Fill { token, value, max_ttl_ms } => {
            this.fill(key, token, value, max_ttl_ms, &room)?
        }
        GuardAction::Fail { token } => this.fail(key, token),
        GuardAction::Add => this.add(key, &room)?,
    };
    Ok(Response::Reply(reply))
}

impl<'a, A: AsRef<[u8]>, H: Host> Guarding<'_, 'a, '_, A, H> {
    #[inline(always)]
    fn get<'r>(&mut self, key: &'r impl CacheKey, block_ms: Option<u64>) -> Response<'r, A> {
        let host = self.call.host;
        let answer = self.gate.get(self.item, self.name.as_ref(), key.entry(), host);
        match answer {
            Answer::Busy { lease_left_ms, .. } => match block_ms.filter(|_| host.may_block()) {
                Some(0) => return Response::Wait { timeout_ms: lease_left_ms },
                Some(ms) => return Response::Wait { timeout_ms: ms.min(lease_left_ms) },
                None => self.gate.count_busy(),
            },
            Answer::Miss { lease, ttl_ms } => {
                self.warn();
                let pending = Placeholder::Pending(Some(lease));
                write_placeholder(self.call, self.name, pending, Some(host.unix_ms() + ttl_ms));
            }
            Answer::Shed { .. } => self.warn(),
            _ => {}
        }
        Response::Reply(reply::answer(answer, || key.value()))
    }

    fn warn(&mut self) {
        if let Some(advice) = self.gate.take_warning(self.call.host) {
            let (name, advice) = (quoted(self.call.args[0].as_ref()), reply::advice(advice));
            let line = format!("filter {name} is not enforcing. {advice}");
            self.call.effects.chores.push(Chore::Warn(line));
        }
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
        let fill = if value.is_some() {
            let (fill, report) =
                self.gate.set(item, key.entry(), token, max_ttl_ms, room, host.now_ms());
            if report.changed() {
                self.call.publish_growth(&report);
                self.call.publish_outcome(Apply::Put(item));
            }
            fill
        } else {
            self.gate.null(item, key.entry(), token, max_ttl_ms, host.now_ms())
        };
        match (fill, value) {
            (Fill::Refuse, _) => return Ok(Reply::Integer(0)),
            (Fill::Store { ttl_ms }, None) => {
                write_placeholder(self.call, name, Placeholder::Null, Some(host.unix_ms() + ttl_ms))
            }
            (Fill::Store { ttl_ms }, Some(value)) if !host.refuses_values() => {
                let expires_at_ms = host.unix_ms() + ttl_ms;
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
    fn fail(&mut self, key: &impl CacheKey, token: Option<Token>) -> Reply<'static> {
        let lease = self.gate.fail(key.entry(), token, self.call.host.now_ms());
        self.call.effects.write = lease.map(Write::Lease);
        self.call.effects.wake = lease.is_some();
        Reply::Integer(lease.is_some().into())
    }

    fn add(&mut self, key: &impl CacheKey, room: &dyn Room) -> Result<Reply<'static>, Error> {
        let (report, holds) = self.gate.add(self.item, self.name.as_ref(), room, self.call.host);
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
