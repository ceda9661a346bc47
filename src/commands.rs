//! Opens a request's keys, calls the core, and has its response sent and its effects applied.

use crate::filter_type::FilterValue;
use crate::placeholder_type::PlaceholderValue;
use crate::server::Server;
use crate::state::with_module;
use crate::sys::commands::{self, Handler};
use crate::sys::{Ctx, Event, Held, Holds, Key, Keyspace, Mode, OwnedStr, Str, WrongType};
use crate::{effects, reply};
use cacheguard_core::engine::{self, Batch, Call, Effects, FilterKey, Response, State};
use cacheguard_core::protocol::commands::TABLE;
use cacheguard_core::protocol::{
    Command, Error, FilterRequest, GuardAction, GuardRequest, Open, Request,
};

struct Numbered<const INDEX: usize>;

impl<const INDEX: usize> commands::Command for Numbered<INDEX> {
    #[inline(always)]
    fn run<'c>(ctx: &'c Ctx, keys: &mut Keyspace<'c>, argv: &[Str]) {
        if let Err(error) = (Running::<INDEX> { ctx, argv }).execute(keys) {
            ctx.reply_error(&error);
        }
    }
}

pub fn register(ctx: &Ctx) -> Result<(), String> {
    macro_rules! handlers {
        ($($index:literal)*) => { [$(Handler::of::<Numbered<$index>>()),*] };
    }
    let handlers: [Handler; TABLE.len()] = handlers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);
    let all = TABLE.iter().zip(handlers);
    #[cfg(feature = "panic-probe")]
    let all = all.chain([(&PANIC, Handler::of::<Panic>())]);
    commands::register(ctx, all, with_module(ctx, |module| module.core.config.bf_aliases))
}

#[cfg(feature = "panic-probe")]
static PANIC: cacheguard_core::protocol::commands::Spec =
    cacheguard_core::protocol::commands::Spec {
        name: c"pbf.panic",
        alias: None,
        ..TABLE[Command::Card as usize]
    };

#[cfg(feature = "panic-probe")]
struct Panic;

#[cfg(feature = "panic-probe")]
impl commands::Command for Panic {
    fn run<'c>(_: &'c Ctx, _: &mut Keyspace<'c>, _: &[Str]) {
        panic!("PBF.PANIC was called")
    }
}

impl From<WrongType> for Error {
    fn from(_: WrongType) -> Self {
        Self::WrongType
    }
}

/// An error from here has changed nothing and sent nothing.
#[derive(Clone, Copy)]
struct Running<'a, 'c, const INDEX: usize> {
    ctx: &'c Ctx,
    argv: &'a [Str],
}

impl<'c, const INDEX: usize> Running<'_, 'c, INDEX> {
    /// Each command gets its own copy of the code, with the other arms gone.
    const COMMAND: Command = TABLE[INDEX].command;

    #[inline(always)]
    fn execute(self, keys: &mut Keyspace<'c>) -> Result<(), Error> {
        let (server, args) = (Server::new(self.ctx), &self.argv[1..]);
        let request = Request::parse(Self::COMMAND, args)?;
        let call = Call::new(Self::COMMAND, args, &server);
        match request {
            Request::Filter(request) => self.on_filter(keys, call, request),
            Request::Guard(request) => self.on_filter_and_key(keys, call, request),
            Request::Reads(pairs) => self.on_pairs(keys, call, pairs),
            Request::Placeholder { placeholder, expires_at_ms } => {
                let (mut call, name) = (call, &args[0]);
                let key = keys.open(name, Mode::Write)?;
                let reply = with_module(self.ctx, |module| {
                    let state = &module.core;
                    engine::put_placeholder(&mut call, state, &key, placeholder, expires_at_ms)
                })?;
                reply::send(self.ctx, reply);
                effects::replicate(self.ctx, Self::COMMAND, self.argv, &call.effects.replicated);
                if let Some(write) = call.effects.write {
                    effects::write(key, Self::COMMAND, write);
                }
                Ok(())
            }
            Request::List => {
                list(self.ctx, keys);
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn on_filter<'s>(
        self,
        keys: &mut Keyspace<'c>,
        mut call: Call<'s, Str, Server>,
        request: FilterRequest<'s, Str>,
    ) -> Result<(), Error> {
        let (name, open) = (&self.argv[1], request.opens());
        let mode = match open {
            Open::Read => Mode::Read,
            Open::Peek => Mode::Peek,
            Open::Write => Mode::Write,
        };
        let key = open_filter(keys, name, mode)?;
        let created = with_filter(
            self.ctx,
            name,
            key.hold().as_ref(),
            open == Open::Write,
            #[inline(always)]
            |state, filter| self.respond(engine::filter_command(&mut call, state, filter, request)),
        );
        effects::replicate(self.ctx, Self::COMMAND, self.argv, &call.effects.replicated);
        let event = call.effects.filter_changed.then(|| Event::Module(Self::COMMAND.spec().name));
        match created {
            Some(value) => key.put(value, None, event),
            None => key.close(event),
        }
        effects::do_chores(keys, name, call.effects.chores);
        Ok(())
    }

    #[inline(always)]
    fn on_filter_and_key<'s>(
        self,
        keys: &mut Keyspace<'c>,
        mut call: Call<'s, Str, Server>,
        request: GuardRequest<'s, Str>,
    ) -> Result<(), Error> {
        let (filter, name) = (&self.argv[1], request.key);
        let held = open_filter(keys, filter, Mode::Write)?.hold();
        let is_read = matches!(request.action, GuardAction::Get { .. });
        let adds =
            matches!(request.action, GuardAction::Add | GuardAction::Fill { value: Some(_), .. });
        if is_read && let Some(held) = &held {
            with_module(
                self.ctx,
                #[inline(always)]
                |module| module.core.node.gate(held.borrow().key.ready()).prefetch(request.item),
            );
        }
        let key = keys.open(name, if is_read { Mode::Read } else { Mode::Write });
        let key = key.map_err(|WrongType| match name.as_ref() == filter.as_ref() {
            true => Error::SameKey,
            false => Error::WrongType,
        })?;
        with_filter(
            self.ctx,
            filter,
            held.as_ref(),
            adds,
            #[inline(always)]
            |state, filter| {
                self.respond(engine::guard_command(&mut call, state, filter, &key, request))
            },
        );
        // A key that is open for writing saves a lookup.
        if !is_read && let Some(write) = call.effects.write.take() {
            effects::replicate(self.ctx, Self::COMMAND, self.argv, &call.effects.replicated);
            call.effects.replicated.clear();
            effects::write(key, Self::COMMAND, write);
        } else {
            drop(key);
        }
        self.apply(keys, name, call.effects);
        Ok(())
    }

    #[inline(always)]
    fn on_pairs<'s>(
        self,
        keys: &mut Keyspace<'c>,
        call: Call<'s, Str, Server>,
        pairs: &'s [[Str; 2]],
    ) -> Result<(), Error> {
        let (ctx, filter) = (self.ctx, &self.argv[1]);
        let held = open_filter(keys, filter, Mode::Write)?.hold();
        let mut batch = Err(Error::Arity);
        with_filter(ctx, filter, held.as_ref(), false, |state, filter| {
            batch = Batch::start(&call, state, filter, pairs);
        });
        let mut batch = batch?;
        ctx.reply_array(pairs.len());
        for pair @ [_, name] in pairs {
            let Ok(key) = keys.open(name, Mode::Read) else {
                ctx.reply_error(&Error::WrongType);
                continue;
            };
            let mut call = Call::new(call.command, call.args, call.host);
            with_filter(
                ctx,
                filter,
                held.as_ref(),
                false,
                #[inline(always)]
                |state, filter| reply::send(ctx, batch.read(&mut call, state, filter, &key, pair)),
            );
            drop::<Key<PlaceholderValue>>(key);
            self.apply(keys, name, call.effects);
        }
        Ok(())
    }

    /// The effects of a command on a filter and a cache key, neither of which is open.
    #[inline(always)]
    fn apply(self, keys: &mut Keyspace<'c>, name: &Str, effects: Effects<Str>) {
        effects::replicate(self.ctx, Self::COMMAND, self.argv, &effects.replicated);
        if let Some(write) = effects.write
            && let Ok(key) = keys.open(name, Mode::Write)
        {
            effects::write(key, Self::COMMAND, write);
        }
        if effects.wake {
            self.ctx.wake(name);
        }
        if effects.filter_changed {
            effects::announce(keys, Self::COMMAND, &self.argv[1]);
        }
        effects::do_chores(keys, &self.argv[1], effects.chores);
    }

    #[inline(always)]
    fn respond(self, response: Result<Response<Str>, Error>) {
        match response {
            Ok(Response::Reply(reply)) => reply::send(self.ctx, reply),
            Ok(Response::Lookups(live, items)) => reply::send_lookups(self.ctx, live, items),
            Ok(Response::Wait { timeout_ms }) => {
                commands::park(self.ctx, &self.argv[3], timeout_ms, Handler::of::<Wake>())
            }
            Err(error) => self.ctx.reply_error(&error),
        }
    }
}

#[inline(always)]
pub fn open_filter<'k, 'c>(
    keys: &'k mut Keyspace<'c>,
    name: &'k Str,
    mode: Mode,
) -> Result<Key<'k, 'c, FilterValue>, WrongType> {
    Some(keys.open(name, mode)?).filter(|key| key.holds() != Holds::String).ok_or(WrongType)
}

/// The one way to a filter: lends it and the state to `run`, and then brings the module's books on
/// it up to date. Gives the filter that `run` has created, if the key was empty.
#[inline(always)]
pub fn with_filter(
    ctx: &Ctx,
    name: &Str,
    held: Option<&Held<FilterValue>>,
    may_change: bool,
    run: impl FnOnce(&mut State, &mut FilterKey),
) -> Option<FilterValue> {
    with_module(
        ctx,
        #[inline(always)]
        |module| {
            let (mut loan, mut empty) = (held.map(Held::borrow), FilterKey::default());
            let key = loan.as_mut().map_or(&mut empty, |value| &mut value.key);
            let before_bytes = if may_change { key.filter_bytes() } else { 0 };
            run(&mut module.core, key);
            if let Some(value) = &mut loan {
                if may_change {
                    value.db = ctx.db();
                    value.resized_from(before_bytes);
                }
                value.watch_if_needed(&mut module.watched, || ctx.db(), name);
                return None;
            }
            empty.0.as_ref()?;
            let mut value = FilterValue::new(empty, ctx.db());
            value.watch_if_needed(&mut module.watched, || ctx.db(), name);
            Some(value)
        },
    )
}

/// Opens the key of a watched name, if it still holds a filter.
pub fn open_watched<'k, 'c>(
    keys: &'k mut Keyspace<'c>,
    name: &'k Str,
    mode: Mode,
) -> Option<Key<'k, 'c, FilterValue>> {
    open_filter(keys, name, mode).ok().filter(|key| key.holds() == Holds::Value)
}

/// GUARD.LIST.
fn list<'c>(ctx: &'c Ctx, keys: &mut Keyspace<'c>) {
    let mut places = with_module(ctx, |module| module.watched.in_database(ctx.db()));
    places.retain(|place| {
        let name = OwnedStr::new(&place.1);
        !ctx.is_importing(&name) && open_watched(keys, &name, Mode::Peek).is_some()
    });
    ctx.reply_array(places.len());
    places.iter().for_each(|(_, name)| ctx.reply_bytes(name));
}

/// Answers a parked GUARD.GET, when its key is signalled or its time is up.
struct Wake;

impl commands::Command for Wake {
    fn run<'c>(ctx: &'c Ctx, keys: &mut Keyspace<'c>, argv: &[Str]) {
        let [_, filter, _, name, ..] = argv else { return ctx.reply_error(&Error::Arity) };
        let held = open_filter(keys, filter, Mode::Peek).ok().and_then(|key| key.hold());
        let key = keys.open::<PlaceholderValue>(name, Mode::Peek).ok();
        with_filter(ctx, filter, held.as_ref(), false, |state, filter| {
            reply::send(ctx, engine::wake(&Server::new(ctx), state, filter, key.as_ref()));
        });
    }
}
