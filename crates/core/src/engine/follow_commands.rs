//! PBF.FOLLOW and GUARD.FEED: the module's side of [`crate::follow`].
//!
//! Claims and leases are local to a node. Replicas get the batches, and take them unchecked.

use super::call::{Call, Host};
use super::effects::{Chore, Replicated};
use super::room::ServerRoom;
use super::state::State;
use super::value::FilterKey;
use crate::filter::{Creation, Filter, FollowRefusal, Origin, Params, Shard, Turn, Wear, WhenFull};
use crate::follow::{Batch, Sweep};
use crate::guard::{Guarded, Setting};
use crate::protocol::{Error, FollowRequest, Options, Reply};

pub fn execute<'a, A: AsRef<[u8]>>(
    call: &mut Call<'a, A, impl Host>,
    state: &mut State,
    key: &mut FilterKey,
    request: FollowRequest<'a, A>,
) -> Result<Reply<'static>, Error> {
    let filter = key.ready().map(|guarded| &mut guarded.filter);
    let follower = filter.as_ref().and_then(|filter| filter.follower(call.host.now_ms()));
    match request {
        FollowRequest::Claim { follower, shard } => claim(call, state, key, follower, shard),
        FollowRequest::Feed { keys, batch } => {
            feed(call, state, key.ready().ok_or(FollowRefusal::Unclaimed)?, keys, &batch)
        }
        FollowRequest::Release { claim } => {
            filter.into_iter().for_each(|filter| filter.release(claim));
            Ok(Reply::OK)
        }
        FollowRequest::Status => {
            let filter = filter.as_deref();
            Ok(Reply::Array(vec![
                follower.map_or(Reply::Nil, Reply::Integer),
                Reply::Integer(filter.map_or(0, |filter| filter.live.id())),
                Reply::Integer(
                    (filter.and_then(Filter::followed_wear) == Some(Wear::Asked)).into(),
                ),
            ]))
        }
        FollowRequest::Rebuild => {
            filter.ok_or(FollowRefusal::NotFollowed)?.ask_for_rebuild()?;
            Ok(Reply::OK)
        }
        FollowRequest::End if follower.is_some() && call.host.origin() == Origin::Client => {
            Err(FollowRefusal::Taken.into())
        }
        FollowRequest::End => {
            let was_followed = filter.is_some_and(Filter::unfollow);
            if was_followed {
                call.publish();
            }
            Ok(Reply::Integer(was_followed.into()))
        }
    }
}

fn claim<A>(
    call: &mut Call<A, impl Host>,
    state: &State,
    key: &mut FilterKey,
    follower: u64,
    shard: Option<Shard>,
) -> Result<Reply<'static>, Error> {
    if key.optional()?.is_none() {
        // It only has to take the adds that come before the first build is in.
        let small = Params { rate: state.config.default_rate, ..Params::DEFAULT };
        let live =
            ServerRoom::new(call.host, &state.config).generation(Options::default(), small)?;
        call.create(key, live, shard, Creation::ByBuild);
    }
    let filter = &mut key.required()?.filter;
    filter.check_build_shard(shard)?;
    if shard.is_none() && filter.shard().is_some() {
        return Err(Error::OtherShard);
    }
    let id = (call.host.random() >> 1).max(1);
    filter.claim(follower, id, call.host.now_ms())?;
    let followed = filter.followed();
    Ok(Reply::Array(vec![
        Reply::Integer(id),
        followed.map_or(Reply::Nil, |followed| Reply::Integer(followed.source)),
        followed
            .and_then(|followed| followed.position.clone().ok())
            .map_or(Reply::Nil, Reply::Blob),
        Reply::Integer(followed.is_some_and(|followed| followed.owes_sweep).into()),
    ]))
}

fn feed<'a, A: AsRef<[u8]>>(
    call: &mut Call<'a, A, impl Host>,
    state: &mut State,
    guarded: &mut Guarded,
    keys: &'a [A],
    batch: &Batch,
) -> Result<Reply<'static>, Error> {
    let now_ms = call.host.now_ms();
    let max_lag_ms = guarded.settings().get(Setting::MaxLagMs, &state.node.shared.defaults);
    let (filter, is_client) = (&mut guarded.filter, call.host.origin() == Origin::Client);
    filter.check_shard(batch.items())?;
    let turn = if is_client { filter.step(batch.claim, batch.step, now_ms)? } else { Turn::Next };
    if turn == Turn::Next {
        store(call, state, filter, batch);
        if let Some(ticket) = batch.ticket.filter(|_| is_client) {
            filter.renew(ticket, now_ms);
        }
        if batch.is_stored() || !keys.is_empty() {
            call.replicate(Replicated::Itself);
        }
        if !keys.is_empty() {
            let mut gate = state.node.gate(Some(guarded));
            keys.iter().for_each(|key| _ = gate.invalidate(key.as_ref(), call.host));
            call.effects
                .chores
                .push(Chore::Drop { keys, only_expiring: batch.sweep == Sweep::Keys });
        }
    }
    let wear = guarded.filter.followed_wear().map_or(0, |wear| wear as u64);
    Ok(Reply::Array([now_ms, max_lag_ms, wear].map(Reply::Integer).into()))
}

/// Makes a batch's changes to what the filter stores.
fn store<A>(call: &mut Call<A, impl Host>, state: &State, filter: &mut Filter, batch: &Batch) {
    if let Some(reset) = &batch.reset {
        filter.follow_anew(reset.source, &reset.cause);
        // It lacks what the filter does. A replica must drop it before it hears of any growth.
        if let Some(Ok(build)) = filter.build_id().map(|id| filter.abort(id)) {
            call.replicate(Replicated::Abort(build.generation.id()));
            call.free(build.generation);
        }
    }
    let room = ServerRoom::new(call.host, &state.config).for_growth();
    call.publish_growth(&filter.add(batch.items(), WhenFull::Overfill, &room, drop));
    if batch.sweep == Sweep::Truncated {
        filter.note_truncation();
    }
    if let Some(followed) = filter.followed_mut() {
        followed.deletions = followed.deletions.saturating_add(batch.deletions);
        followed.owes_sweep &= batch.sweep != Sweep::Done;
        if let Some(position) = &batch.position {
            followed.position = Ok(position.clone());
        }
    }
    call.effects.filter_changed |= batch.is_stored();
}
