//! What the server tells the module outside commands: role changes, SWAPDB, its cron and INFO.

use crate::clock::CLOCK;
use crate::commands::{open_watched, with_filter};
use crate::filter_type::FILTERS;
use crate::placeholder_type::PLACEHOLDERS;
use crate::server::Server;
use crate::state::with_module;
use crate::sys::hooks::{Hooks, Info};
use crate::sys::{self, Ctx, Event, Keyspace, Lock, Mode, OwnedStr};
use crate::watched::Place;
use crate::{effects, memory};
use cacheguard_core::engine::{self, Call, Census};
use cacheguard_core::filter::Doubt;
use cacheguard_core::protocol::Command;

const TICK_MS: u64 = 90;
/// The watched filters that one tick looks at, which takes about a tenth of a millisecond.
const FILTERS_A_TICK: usize = 200;

pub struct Events;

impl Hooks for Events {
    /// Redis can lose acknowledged writes in a failover, so trust and tokens last for one tenure.
    fn role_changed(ctx: &Ctx) {
        with_module(ctx, |module| module.core.node.void_tokens(CLOCK.now_ms()));
        FILTERS.store.for_each(ctx, |value| value.key.cast_doubt(Doubt::RoleChanged));
        report_suspects(ctx);
    }

    fn loading_ended(ctx: &Ctx) {
        with_module(ctx, |module| module.core.node.data_arrived(CLOCK.now_ms()));
        report_suspects(ctx);
    }

    fn config_changed() {
        memory::forget_max_bytes();
    }

    fn databases_swapped(ctx: &Ctx, first: i32, second: i32) {
        if first == second {
            return;
        }
        with_module(ctx, |module| {
            module.core.node.void_tokens(CLOCK.now_ms());
            module.watched.swap_databases(first, second);
        });
        FILTERS.store.for_each(ctx, |value| {
            if [first, second].contains(&value.db) {
                value.key.cast_doubt(Doubt::Moved);
                value.db = if value.db == first { second } else { first };
            }
        });
    }

    fn cron<'c>(ctx: &'c Ctx, keys: &mut Keyspace<'c>) {
        let now_ms = CLOCK.now_ms();
        let places = with_module(ctx, |module| {
            if now_ms < module.next_tick_ms {
                return Vec::new();
            }
            module.next_tick_ms = now_ms + TICK_MS;
            module.core.tidy(now_ms);
            module.watched.next(FILTERS_A_TICK)
        });
        FILTERS.store.free_doomed(ctx);
        places.iter().for_each(|place| look_at(ctx, keys, place));
    }

    fn info(lock: &Lock, info: &Info) {
        let totals = with_module(lock, |module| module.core.node.shared.totals);
        totals.named().for_each(|(name, count)| info.integer(name, count));
        totals.rates().into_iter().for_each(|(name, rate)| info.double(name, rate));
        census(lock).named().into_iter().for_each(|(name, count)| info.integer(name, count));
        info.integer("filter_bytes", memory::filter_bytes());
        info.integer("placeholders", PLACEHOLDERS.store.count());
    }
}

/// Forgets a watched name whose filter has gone, and drops a build that is idle.
fn look_at<'c>(ctx: &'c Ctx, keys: &mut Keyspace<'c>, place: &Place) {
    let (name, may_write) = (OwnedStr::new(&place.1), ctx.may_write_unasked());
    if ctx.is_importing(&name) {
        return;
    }
    keys.select(place.0);
    let mode = if may_write { Mode::WriteCold } else { Mode::Peek };
    let Some(key) = open_watched(keys, &name, mode) else {
        return with_module(ctx, |module| module.watched.remove(place));
    };
    if !may_write {
        return;
    }
    let (server, args) = (Server::new(ctx), std::slice::from_ref(&*name));
    let mut call = Call::new(Command::Abort, args, &server);
    with_filter(ctx, &name, key.hold().as_ref(), true, |state, filter| {
        engine::drop_idle_build(&mut call, &state.config, filter);
    });
    for each in &call.effects.replicated {
        effects::replicate_words(ctx, call.command, args, each);
    }
    key.close(call.effects.filter_changed.then(|| Event::Module(call.command.spec().name)));
    effects::do_chores(keys, &name, call.effects.chores);
}

fn census(lock: &Lock) -> Census {
    with_module(lock, |module| {
        let server = Server::new(lock);
        let mut census = Census::start(&mut module.core, &server);
        FILTERS.store.for_each(lock, |value| census.add(&mut module.core, &mut value.key, &server));
        census
    })
}

/// After loading, and after a change of role.
fn report_suspects(lock: &Lock) {
    let suspects = census(lock).unfollowed_suspect;
    if suspects > 0 && !lock.is_replica() {
        sys::warn(&format!(
            "{suspects} filter(s) are suspect and not enforcing, since they may lack the newest adds. \
             For each, run pbf rebuild, or PBF.ENFORCE with FORCE if you know that it is complete."
        ));
    }
}
