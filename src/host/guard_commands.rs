//! GUARD.*: reads the two keys, asks the core, and writes what it says.

use super::call::Call;
use super::ffi::{self, CacheKey, Ctx, EventClass, Open, Str};
use super::{Clock, MODULE, Module};
use crate::filter::{AddReport, Origin};
use crate::guard::{Answer, Entry, Fill, Gate, Placeholder, Surroundings, Token};
use crate::protocol::reply::{self, quoted};
use crate::protocol::{Apply, Command, Error, GuardAction, Reply};

struct Server<'a>(&'a Ctx, Clock);

impl Surroundings for Server<'_> {
    fn now_ms(&self) -> u64 {
        self.1.now_ms()
    }

    fn memory_is_full(&self) -> bool {
        self.0.memory_is_full()
    }
}

/// A command that starts `filter item key`.
struct Guarding<'a> {
    call: &'a Call<'a>,
    server: Server<'a>,
    gate: Gate<'a>,
    item: &'a [u8],
    name: &'a Str,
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
    let (server, room) = (Server(call.ctx, module.clock), call.room(module).for_growth());
    let mut this = Guarding { call, server, gate: module.node.gate(filter.usable()), item, name };
    this.gate.check_shard(item)?;
    match action {
        GuardAction::Get { block_ms } => this.get(block_ms),
        GuardAction::Fill { token, value, max_ttl_ms } => {
            let (mut key, now_ms) = (this.open()?, this.server.now_ms());
            let Some(value) = value else {
                let fill = this.gate.null(item, key.entry(), token, max_ttl_ms, now_ms);
                return this.fill(&mut key, fill, None);
            };
            let (fill, report) = this.gate.set(item, key.entry(), token, max_ttl_ms, &room, now_ms);
            if this.publish_add(&report) {
                call.replicate_outcome(Apply::Put(item));
            }
            this.fill(&mut key, fill, Some(value))
        }
        GuardAction::Fail { token } => this.fail(token),
        GuardAction::Add => {
            let mut key = this.open()?;
            let (report, holds) = this.gate.add(item, name.as_ref(), &room, &this.server);
            let (added, dropped) = (this.publish_add(&report), key.delete());
            // A replica keeps the hold too, in case it is promoted.
            if added || dropped || holds {
                call.replicate_self();
            }
            match this.gate.check_format(item) {
                Ok(()) => call.reply(&Reply::Integer(dropped.into())),
                Err(flaw) => call.fail_after_change(Error::AddedButInvalid(flaw)),
            }
        }
    }
}

impl<'a> Guarding<'a> {
    fn open(&self) -> Result<CacheKey<'a>, Error> {
        self.call.ctx.open_cache(self.name, Open::Change)
    }

    #[inline]
    fn get(&mut self, block_ms: Option<u64>) -> Result<(), Error> {
        let ctx = self.call.ctx;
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
                write_placeholder(
                    self.call,
                    &mut self.open()?,
                    Placeholder::Pending(Some(lease)),
                    Some(ffi::deadline(ttl_ms)),
                );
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

    fn fill(&self, key: &mut CacheKey, fill: Fill, value: Option<&Str>) -> Result<(), Error> {
        let ctx = self.call.ctx;
        match (fill, value) {
            (Fill::Refuse, _) => return self.call.reply(&Reply::Integer(0)),
            (Fill::Store { ttl_ms }, None) => {
                write_placeholder(self.call, key, Placeholder::Null, Some(ffi::deadline(ttl_ms)))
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

    /// Says whether the filter changed, in which case the add itself must be replicated next.
    fn publish_add(&self, report: &AddReport) -> bool {
        if report.changed() {
            self.call.replicate_growth(report);
            self.call.announce();
        }
        report.changed()
    }
}

fn write_placeholder(
    call: &Call,
    key: &mut CacheKey,
    placeholder: Placeholder,
    expires_at_ms: Option<i64>,
) {
    key.put(placeholder, expires_at_ms);
    key.replicate_placeholder(Command::GuardApply.spec().name, placeholder, expires_at_ms);
    call.ctx.announce(key.name(), EventClass::Module, call.command.spec().name);
}

/// GUARD.APPLY.
pub fn apply(
    call: &Call,
    placeholder: Placeholder,
    expires_at_ms: Option<i64>,
) -> Result<(), Error> {
    let mut key = call.ctx.open_cache(call.name, Open::Change)?;
    if key.entry() == Entry::Value && call.ctx.origin() == Origin::Client {
        return Err(Error::WrongType);
    }
    write_placeholder(call, &mut key, placeholder, expires_at_ms);
    call.reply(&Reply::OK)
}

/// Answers a caller that GUARD.GET parked. Writes may be paused, so this only reads.
pub fn wake(ctx: &Ctx, argv: &[Str]) -> Result<(), Error> {
    let [_, filter, _, name, ..] = argv else { return Err(Error::Arity) };
    let module = &mut *MODULE.lock(ctx);
    let (mut filter, key) =
        (ctx.open_filter(filter, Open::Peek)?, ctx.open_cache(name, Open::Peek)?);
    let answer = module.node.gate(filter.usable()).wake(key.entry(), module.clock.now_ms());
    ctx.reply(&reply::answer(answer, || key.value()));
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
        call.publish();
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
    let loaded_at_ms = (ffi::deadline(0) as u64).saturating_sub(module.clock.now_ms());
    let gate = module.node.gate(key.usable());
    call.reply(&reply::log(gate.log().take(count), |at_ms| loaded_at_ms + at_ms))
}
