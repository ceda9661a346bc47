//! PBF.BEGIN, COMMIT and ABORT, and the end of builds that nobody finishes.

use super::Module;
use super::call::Call;
use super::ffi::{self, Ctx, Open, OwnedStr};
use cacheguard_core::filter::{
    Build, Committed, Creation, Filter, Generation, Origin, Params, Shard,
};
use cacheguard_core::protocol::reply::quoted;
use cacheguard_core::protocol::{Apply, Command, Error, Options, Reply};

pub fn begin(call: &Call, module: &mut Module, options: Options) -> Result<(), Error> {
    let mut key = call.open(Open::Change)?;
    let params = match key.whole()? {
        Some(guarded) => {
            guarded.filter.build_params(options.rate, options.capacity, options.shard)?
        }
        None if options.capacity.is_none() => return Err(Error::NeedsCapacity),
        None => options.or(module.config.params()),
    };
    let unfinished = key.usable().and_then(|guarded| guarded.filter.generations().nth(1));
    let room = call.room(module).replacing(unfinished.map_or(0, Generation::bytes));
    let build = room.generation(options, params)?;
    if key.value().is_none() {
        // It only has to take the adds that come before the commit.
        let small = Params {
            capacity: Params::DEFAULT.capacity,
            expansion: params.expansion.max(2),
            ..params
        };
        call.create(&mut key, room.generation(options, small)?, options.shard, Creation::ByBuild);
    }
    let id = build.id();
    call.replicate_outcome(Apply::Begin(build.plan(), options.shard));
    install(&mut key.existing()?.filter, build, options.shard, call.ctx.origin());
    key.watch_build(module);
    key.announce(call.command);
    call.reply(&Reply::Integer(id))
}

pub fn install(filter: &mut Filter, build: Generation, shard: Option<Shard>, origin: Origin) {
    build.blocks().for_each(ffi::expect_writes);
    filter.adopt_shard(shard);
    if let Some(unfinished) = filter.begin(build, origin) {
        discard(*unfinished);
    }
}

fn discard(build: Build) {
    ffi::free_without_stall(build.generation.bytes(), build);
}

pub fn commit(call: &Call, id: u64, count: u64, enforce: bool) -> Result<(), Error> {
    let mut key = call.open(Open::Change)?;
    let guarded = key.whole()?.ok_or(Error::NoSuchBuild)?;
    if let Committed::Now(old) = guarded.filter.commit(id, count, enforce, call.ctx.origin())? {
        guarded.forget_evidence();
        ffi::free_without_stall(old.bytes(), old);
        call.publish(&mut key);
    }
    call.reply(&Reply::OK)
}

pub fn abort(call: &Call, id: u64) -> Result<(), Error> {
    let mut key = call.open(Open::Change)?;
    discard(*key.whole()?.ok_or(Error::NoSuchBuild)?.filter.abort(id)?);
    call.publish(&mut key);
    call.reply(&Reply::OK)
}

/// From the timer.
pub fn drop_idle_builds(ctx: &Ctx, module: &mut Module) {
    let (now_ms, max_idle_ms) = (module.clock.now_ms(), module.config.build_idle_seconds * 1000);
    for (&db, names) in &mut module.builds {
        ctx.select(db);
        names.retain(|name| {
            keeps_its_build(ctx, &OwnedStr::new(name), now_ms, max_idle_ms).is_some()
        });
    }
}

fn keeps_its_build(ctx: &Ctx, name: &OwnedStr, now_ms: u64, max_idle_ms: u64) -> Option<()> {
    let may_drop = ctx.may_write_unasked();
    let mut key = ctx.open_filter(name, if may_drop { Open::Tend } else { Open::Peek }).ok()?;
    let filter = &mut key.whole().ok()??.filter;
    if filter.build_idle_ms(now_ms)? < max_idle_ms || !may_drop {
        return Some(());
    }
    let id = filter.build_id()?;
    discard(*filter.abort(id).ok()?);
    ctx.replicate(Command::Abort.spec().name, &[**name, *OwnedStr::new(id.to_string().as_bytes())]);
    key.announce(Command::Abort);
    ffi::warn(&format!(
        "dropped the build of {}: no PBF.LOAD came within build-idle-seconds",
        quoted(name.as_ref())
    ));
    None
}
