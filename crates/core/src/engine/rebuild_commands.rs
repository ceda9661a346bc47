//! PBF.BEGIN, COMMIT and ABORT, and the end of builds that nobody finishes.

use super::call::{Call, Host};
use super::effects::{Chore, Replicated};
use super::room::ServerRoom;
use super::state::Config;
use super::value::FilterKey;
use crate::filter::{
    Committed, Creation, Filter, FollowRefusal, Generation, Origin, Params, Shard,
};
use crate::protocol::{Apply, Error, Options, Reply, Target, quoted};

pub fn begin<A>(
    call: &mut Call<A, impl Host>,
    config: &Config,
    key: &mut FilterKey,
    options: Options,
    claim: Option<u64>,
) -> Result<Reply<'static>, Error> {
    match (key.optional()?, claim) {
        (Some(guarded), Some(claim)) => guarded.filter.check_claim(claim)?,
        (Some(guarded), None) => guarded.filter.check_unfollowed()?,
        (None, Some(_)) => return Err(FollowRefusal::Unclaimed.into()),
        (None, None) => {}
    }
    let params = match key.optional()? {
        Some(guarded) => {
            guarded.filter.build_params(options.rate, options.capacity, options.shard)?
        }
        None if options.capacity.is_none() => return Err(Error::NeedsCapacity),
        None => options.or(config.params()),
    };
    let unfinished = key.ready().and_then(|guarded| guarded.filter.generations().nth(1));
    let room =
        ServerRoom::new(call.host, config).replacing(unfinished.map_or(0, Generation::bytes));
    let mut build = room.generation(options, params);
    if let (Some(guarded), None) = (key.ready(), options.capacity) {
        for capacity in guarded.filter.tighter_capacities() {
            build = build.or_else(|_| room.generation(options, Params { capacity, ..params }));
        }
    }
    let build = build?;
    if key.0.is_none() {
        // It only has to take the adds that come before the commit.
        let small = Params {
            capacity: Params::DEFAULT.capacity,
            expansion: params.expansion.max(2),
            ..params
        };
        call.create(key, room.generation(options, small)?, options.shard, Creation::ByBuild);
    }
    let (id, origin) = (build.id(), call.host.origin());
    call.publish_outcome(Apply::Begin(build.plan(), options.shard));
    install(call, &mut key.required()?.filter, build, options.shard, origin);
    Ok(Reply::Integer(id))
}

pub fn install<A>(
    call: &mut Call<A, impl Host>,
    filter: &mut Filter,
    build: Generation,
    shard: Option<Shard>,
    origin: Origin,
) {
    call.effects.chores.push(Chore::ExpectWrites(Target::Build));
    filter.adopt_shard(shard);
    if let Some(unfinished) = filter.begin(build, origin) {
        call.free(unfinished.generation);
    }
}

pub fn commit<A>(
    call: &mut Call<A, impl Host>,
    key: &mut FilterKey,
    id: u64,
    count: u64,
    enforce: bool,
) -> Result<Reply<'static>, Error> {
    let guarded = key.optional()?.ok_or(Error::NoSuchBuild)?;
    if let Committed::Now(old) = guarded.filter.commit(id, count, enforce, call.host.origin())? {
        guarded.forget_evidence();
        call.free(old);
        call.publish();
    }
    Ok(Reply::OK)
}

pub fn abort<A>(
    call: &mut Call<A, impl Host>,
    key: &mut FilterKey,
    id: u64,
) -> Result<Reply<'static>, Error> {
    call.free(key.optional()?.ok_or(Error::NoSuchBuild)?.filter.abort(id)?.generation);
    call.publish();
    Ok(Reply::OK)
}

/// For the host's timer, on a primary that may write. The call's one argument is the key's name.
pub fn drop_idle_build<A: AsRef<[u8]>>(
    call: &mut Call<A, impl Host>,
    config: &Config,
    key: &mut FilterKey,
) {
    if let Some(filter) = key.ready().map(|guarded| &mut guarded.filter)
        && filter.build_idle_ms(call.host.now_ms()) >= Some(config.build_idle_seconds * 1000)
        && let Some(Ok(build)) = filter.build_id().map(|id| filter.abort(id))
    {
        call.replicate(Replicated::Abort(build.generation.id()));
        call.effects.filter_changed = true;
        call.free(build.generation);
        call.effects.chores.push(Chore::Warn(format!(
            "dropped the build of {}: no PBF.LOAD came within build-idle-seconds",
            quoted(call.args[0].as_ref())
        )));
    }
}
