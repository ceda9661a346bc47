//! GUARD.*: reads the two keys, asks the core, and writes what it says.

use super::call::Call;
use super::ffi::{self, CacheKey, Ctx, FilterKey, Open, Str, WrongType};
use super::{Clock, MODULE, Module};
use cacheguard_core::filter::{AddReport, Origin, Room};
use cacheguard_core::guard::{
    Answer, Entry, Fill, Gate, Placeholder, Setting, Surroundings, Token,
};
use cacheguard_core::protocol::reply::{self, quoted};
use cacheguard_core::protocol::{Apply, Error, GuardAction, Reply};

struct Server<'a>(&'a Ctx, Clock);

impl Surroundings for Server<'_> {
    fn now_ms(&self) -> u64 {
        self.1.now_ms()
    }

    fn memory_is_full(&self) -> bool {
        self.0.memory_is_exhausted()
    }
}

/// A command that starts `filter item key`.
struct Guarding<'a> {
    call: &'a Call<'a>,
    server: Server<'a>,
    gate: Gate<'a>,
    item: &'a [u8],
    name: &'a Str,
    filter_changed: bool,
}

#[inline(always)]
pub fn execute(
    call: &Call,
    module: &mut Module,
    item: &[u8],
    name: &Str,
    action: GuardAction<Str>,
) -> Result<(), Error> {
    let max = module.config.max_key_length;
    for (what, bytes) in [("item", item), ("cache key", name.as_ref())] {
        if bytes.len() as u64 > max && call.ctx.origin() == Origin::Client {
            return Err(Error::TooLong { what, max });
        }
    }
    if name.as_ref() == call.name.as_ref() {
        return Err(Error::SameKey);
    }
    let adds = matches!(action, GuardAction::Add | GuardAction::Fill { value: Some(_), .. });
    let mut filter = call.open(if adds { Open::Change } else { Open::Consult })?;
    if adds {
        filter.watch_build(module);
    }
    let room = call.room(module).for_growth();
    let (server, gate) = (Server(call.ctx, module.clock), module.node.gate(filter.usable()));
    gate.check_shard(item)?;
    let mut this = Guarding { call, server, gate, item, name, filter_changed: false };
    let result = match action {
        GuardAction::Get { block_ms } => this.get(block_ms),
        GuardAction::Fill { token, value, max_ttl_ms } => {
            this.fill(token, value, max_ttl_ms, &room)
        }
        GuardAction::Fail { token } => this.fail(token),
        GuardAction::Add => this.add(&room),
    };
    if this.filter_changed {
        filter.announce(call.command);
    }
    result
}

impl<'a> Guarding<'a> {
    fn open(&self) -> Result<CacheKey<'a>, WrongType> {
        self.call.ctx.open_cache(self.name, Open::Change)
    }

    #[inline(always)]
    fn get(&mut self, block_ms: Option<u64>) -> Result<(), Error> {
        let ctx = self.call.ctx;
        self.gate.foresee(self.item);
        let key = ctx.open_cache(self.name, Open::Read)?;
        let answer = self.gate.get(self.item, self.name.as_ref(), key.entry(), &self.server);
        match answer {
            Answer::Busy { lease_left_ms, .. } => match block_ms.filter(|_| ctx.may_block()) {
                Some(block_ms) => {
                    ctx.block_on(
                        self.name,
                        if block_ms == 0 { lease_left_ms } else { block_ms.min(lease_left_ms) },
                    );
                    return Ok(());
                }
                None => self.gate.count_busy(),
            },
            Answer::Miss { lease, ttl_ms } => {
                drop(key);
                self.warn();
                let pending = Placeholder::Pending(Some(lease));
                self.open()?.publish(self.call.command, pending, Some(ffi::deadline(ttl_ms)));
                return self.call.reply(&reply::answer(answer, Default::default));
            }
            Answer::Shed { .. } => self.warn(),
            _ => {}
        }
        self.call.reply(&reply::answer(answer, || key.value()))
    }

    fn warn(&mut self) {
        if let Some(advice) = self.gate.take_warning(&self.server) {
            ffi::warn(&format!(
                "filter {} is not enforcing. {}",
                quoted(self.call.name.as_ref()),
                reply::advice(advice)
            ));
        }
    }

    /// GUARD.SET, or with no value GUARD.NULL.
    fn fill(
        &mut self,
        token: Option<Token>,
        value: Option<&Str>,
        max_ttl_ms: Option<u64>,
        room: &dyn Room,
    ) -> Result<(), Error> {
        let (ctx, mut key, now_ms) = (self.call.ctx, self.open()?, self.server.now_ms());
        let fill = if value.is_some() {
            let (fill, report) =
                self.gate.set(self.item, key.entry(), token, max_ttl_ms, room, now_ms);
            if self.note_add(&report) {
                self.call.replicate_outcome(Apply::Put(self.item));
            }
            fill
        } else {
            self.gate.null(self.item, key.entry(), token, max_ttl_ms, now_ms)
        };
        match (fill, value) {
            (Fill::Refuse, _) => return self.call.reply(&Reply::Integer(0)),
            (Fill::Store { ttl_ms }, None) => {
                key.publish(self.call.command, Placeholder::Null, Some(ffi::deadline(ttl_ms)))
            }
            (Fill::Store { ttl_ms }, Some(value)) if !ctx.memory_is_full() => {
                key.store(value, ffi::deadline(ttl_ms))
            }
            // Nothing will be stored, so the placeholder must not keep other callers waiting.
            (Fill::Store { .. } | Fill::Discard, _) => {
                key.delete();
                ctx.replicate(c"del", &[*self.name]);
                return if fill == Fill::Discard {
                    self.call.reply(&Reply::Integer(0))
                } else {
                    Err(Error::MemoryFull)
                };
            }
        }
        ctx.wake(self.name);
        self.call.reply(&Reply::Integer(1))
    }

    /// A lease is local to this node, so nothing is replicated.
    fn fail(&mut self, token: Option<Token>) -> Result<(), Error> {
        let mut key = self.open()?;
        let lease = self.gate.fail(key.entry(), token, self.server.now_ms());
        if lease.is_some() {
            key.put(Placeholder::Pending(lease), None);
            self.call.ctx.wake(self.name);
        }
        self.call.reply(&Reply::Integer(lease.is_some().into()))
    }

    fn add(&mut self, room: &dyn Room) -> Result<(), Error> {
        let mut key = self.open()?;
        let (report, holds) = self.gate.add(self.item, self.name.as_ref(), room, &self.server);
        let (added, dropped) = (self.note_add(&report), key.delete());
        // A replica keeps the hold too, in case it is promoted.
        if added || dropped || holds {
            self.call.replicate_self();
        }
        match self.gate.check_format(self.item) {
            Ok(()) => self.call.reply(&Reply::Integer(dropped.into())),
            Err(flaw) => self.call.fail_after_change(Error::AddedButInvalid(flaw)),
        }
    }

    /// Says whether the filter changed, in which case the add itself must be replicated next.
    fn note_add(&mut self, report: &AddReport) -> bool {
        self.call.replicate_growth(report);
        self.filter_changed = report.changed();
        self.filter_changed
    }
}

/// GUARD.APPLY.
pub fn apply(
    call: &Call,
    module: &Module,
    placeholder: Placeholder,
    expires_at_ms: Option<i64>,
) -> Result<(), Error> {
    let mut key = call.ctx.open_cache(call.name, Open::Change)?;
    let is_client = call.ctx.origin() == Origin::Client;
    if is_client && key.entry() == Entry::Value {
        return Err(Error::WrongType);
    }
    // An AOF gives the deadline next. A client might not, and a null must never last for good.
    let default_ttl_ms = module.node.shared.defaults[Setting::NullTtl] * 1000;
    let expires_at_ms = expires_at_ms.or_else(|| is_client.then(|| ffi::deadline(default_ttl_ms)));
    key.publish(call.command, placeholder, expires_at_ms);
    call.reply(&Reply::OK)
}

/// Answers a caller that GUARD.GET parked. Writes may be paused, so this only reads.
pub fn wake(ctx: &Ctx, argv: &[Str]) -> Result<(), Error> {
    let [_, filter, _, name, ..] = argv else { return Err(Error::Arity) };
    let module = &mut *MODULE.lock(ctx);
    // A key that has changed its type is an error for the caller's next read to report.
    let (mut filter, key) =
        (ctx.open_filter(filter, Open::Peek).ok(), ctx.open_cache(name, Open::Peek).ok());
    let mut gate = module.node.gate(filter.as_mut().and_then(FilterKey::usable));
    let answer =
        gate.wake(key.as_ref().map_or(Entry::Missing, CacheKey::entry), module.clock.now_ms());
    ctx.reply(&reply::answer(answer, || key.as_ref().map_or(&[], CacheKey::value)));
    Ok(())
}

pub fn config(call: &Call, module: &Module, changes: &[[Str; 2]]) -> Result<(), Error> {
    let mut key = call.open(Open::Consult)?;
    if changes.is_empty() {
        let settings = key.whole()?.map(|guarded| guarded.settings()).unwrap_or_default();
        return call.reply(&reply::settings(&settings, &module.node.shared.defaults));
    }
    let guarded = key.existing()?;
    let settings = guarded
        .settings()
        .with(changes.iter().map(|[name, value]| (name.as_ref(), value.as_ref())))?;
    if settings != guarded.settings() {
        guarded.set_settings(settings);
        call.publish(&mut key);
    }
    call.reply(&Reply::OK)
}

pub fn stats(call: &Call, module: &mut Module) -> Result<(), Error> {
    let mut key = call.open(Open::Peek)?;
    let stats = module
        .node
        .gate(key.usable())
        .stats(module.config.max_deleted_items, module.clock.now_ms());
    call.reply(&reply::stats(&stats, key.usable().map(|guarded| &guarded.filter)))
}

pub fn log(call: &Call, module: &mut Module, count: usize) -> Result<(), Error> {
    let mut key = call.open(Open::Peek)?;
    let loaded_at_ms = module.clock.started_at_unix_ms();
    let gate = module.node.gate(key.usable());
    call.reply(&reply::log(gate.log().take(count), |at_ms| loaded_at_ms + at_ms))
}
