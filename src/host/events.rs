//! What the server tells the module outside commands: role changes, SWAPDB, the timer and INFO.

use super::ffi::{self, Ctx, Info};
use super::{Module, rebuild_commands};
use cacheguard_core::filter::{Doubt, State};
use cacheguard_core::guard::{BreakerState, Counter, Stats};

/// Redis can lose acknowledged writes in a failover, so trust and tokens last for one tenure.
pub fn role_changed(ctx: &Ctx, module: &mut Module) {
    module.node.void_tokens();
    ffi::each_filter(ctx, |value, _| value.cast_doubt(Doubt::RoleChanged));
    report_suspects(ctx, module);
}

pub fn databases_swapped(ctx: &Ctx, module: &mut Module, first: i32, second: i32) {
    if first == second {
        return;
    }
    module.node.void_tokens();
    let other = |db| if db == first { second } else { first };
    ffi::each_filter(ctx, |value, db| {
        if [first, second].contains(db) {
            value.cast_doubt(Doubt::Moved);
            *db = other(*db);
        }
    });
    let builds =
        [first, second].map(|db| (other(db), module.builds.remove(&db).unwrap_or_default()));
    module.builds.extend(builds);
}

/// After loading, and after a change of role.
pub fn report_suspects(ctx: &Ctx, module: &Module) {
    let [.., suspects] = count_states(ctx, module);
    if suspects > 0 && !ctx.is_replica() {
        ffi::warn(&format!(
            "{suspects} filter(s) are suspect and not enforcing, since they may lack the newest adds. \
             For each, run pbf rebuild, or PBF.ENFORCE with FORCE if you know that it is complete."
        ));
    }
}

/// Once a second.
pub fn tick(ctx: &Ctx, module: &mut Module) {
    module.node.tidy(module.clock.now_ms());
    rebuild_commands::drop_idle_builds(ctx, module);
}

/// Warming, enforcing and suspect.
fn count_states(ctx: &Ctx, module: &Module) -> [u64; 3] {
    let mut counts = [0; 3];
    ffi::each_filter(ctx, |value, _| {
        let trust = value.whole().map(|guarded| guarded.filter.trust());
        counts[trust.map_or(State::Warming, |trust| trust.state(module.node.shared.trust_restored))
            as usize] += 1;
    });
    counts
}

pub fn info(ctx: &Ctx, module: &mut Module, info: &Info) {
    let (now_ms, max_deleted) = (module.clock.now_ms(), module.config.max_deleted_items);
    let (mut in_flight, mut breakers_open) = (0, 0);
    let mut tally = |stats: Stats| {
        in_flight += stats.loads_in_flight;
        breakers_open +=
            u64::from(matches!(stats.breaker, BreakerState::Open | BreakerState::Probing));
    };
    tally(module.node.gate(None).stats(max_deleted, now_ms));
    ffi::each_filter(ctx, |value, _| {
        if let Some(guarded) = value.whole().filter(|guarded| guarded.has_guard()) {
            tally(module.node.gate(Some(guarded)).stats(max_deleted, now_ms));
        }
    });

    let totals = &module.node.shared.totals;
    Counter::ALL.into_iter().for_each(|(counter, name)| info.integer(name, totals.get(counter)));
    totals.rates().into_iter().for_each(|(name, rate)| info.double(name, rate));
    let [warming, enforcing, suspect] = count_states(ctx, module);
    info.integer("loads_in_flight", in_flight);
    info.integer("breakers_open", breakers_open);
    info.integer("filters_warming", warming);
    info.integer("filters_enforcing", enforcing);
    info.integer("filters_suspect", suspect);
    info.integer("filter_bytes", ffi::total_filter_bytes());
    info.integer("placeholders", ffi::placeholders());
}
