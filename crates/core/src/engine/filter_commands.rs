//! The commands whose only key is a filter.

use super::call::{Call, Host, Response};
use super::effects::{Chore, Garbage, Replicated};
use super::room::ServerRoom;
use super::state::{Config, State};
use super::value::{FilterKey, Value};
use super::{adds, follow_commands, rebuild_commands};
use crate::filter::stored::Chunk;
use crate::filter::{Creation, Doubt, Filter, Generation, Origin, WhenFull};
use crate::guard::Guarded;
use crate::protocol::{
    Apply, Enforce, Error, FilterRequest, Items, Options, Reply, Standing, Target, lines, reply,
};

#[inline(always)] // Each command gets its own copy, with the other arms gone.
pub fn filter_command<'a: 'r, 'r, A: AsRef<[u8]>>(
    call: &mut Call<'a, A, impl Host>,
    state: &'r mut State,
    key: &'r mut FilterKey,
    request: FilterRequest<'a, A>,
) -> Result<Response<'r, A>, Error> {
    check_shard(key, &request)?;
    let config = &state.config;
    let reply = match request {
        FilterRequest::Reserve(options) => reserve(call, config, key, options)?,
        FilterRequest::Add(item) => adds::add(call, config, key, item)?,
        FilterRequest::Insert(options, items) => adds::insert(call, state, key, options, items)?,
        FilterRequest::Exists(item) => {
            Reply::Bool(matches!(live(key)?, Some(live) if live.may_contain(item)))
        }
        FilterRequest::MExists(items) => return Ok(Response::Lookups(live(key)?, items)),
        FilterRequest::Test(Items::Lines(blob)) => test(live(key)?, lines(blob)),
        FilterRequest::Test(Items::Each(items)) => test(live(key)?, items.iter().map(A::as_ref)),
        FilterRequest::Card => Reply::Integer(live(key)?.map_or(0, Generation::items)),
        FilterRequest::Info(field) => {
            let filter = &key.required()?.filter;
            reply::info(filter, call.host.key_bytes() + filter.bytes(), field)
        }
        FilterRequest::ScanDump { cursor } => {
            let (cursor, data) = key.required()?.dump().scan(cursor)?.unwrap_or_default();
            Reply::Array(vec![Reply::Integer(cursor), Reply::Blob(data)])
        }
        FilterRequest::LoadChunk { cursor, data } => load_chunk(call, state, key, cursor, data)?,
        FilterRequest::Enforce(how) => enforce(call, state, key, how)?,
        FilterRequest::Del(items) => delete(call, config, key, items)?,
        FilterRequest::Load { build, batch, items: Items::Lines(blob) } => {
            adds::load(call, config, key, build, batch, lines(blob))?
        }
        FilterRequest::Load { build, batch, items: Items::Each(items) } => {
            adds::load(call, config, key, build, batch, items.iter().map(A::as_ref))?
        }
        FilterRequest::Begin { options, claim } => {
            rebuild_commands::begin(call, config, key, options, claim)?
        }
        FilterRequest::Follow(request) => follow_commands::execute(call, state, key, request)?,
        FilterRequest::Commit { id, count, enforce } => {
            rebuild_commands::commit(call, key, id, count, enforce)?
        }
        FilterRequest::Abort { id } => rebuild_commands::abort(call, key, id)?,
        FilterRequest::Apply(outcome) => apply(call, config, key, outcome)?,
        FilterRequest::Config([]) => {
            let settings = key.optional()?.map(|guarded| guarded.settings()).unwrap_or_default();
            reply::settings(&settings, &state.node.shared.defaults)
        }
        FilterRequest::Config(changes) => configure(call, key, changes)?,
        FilterRequest::Stats => {
            let max_deleted = config.max_deleted_items;
            let stats = state.node.gate(key.ready()).stats(max_deleted, call.host);
            let (guarded, defaults) = (key.ready().map(|it| &*it), &state.node.shared.defaults);
            let standing = guarded.and_then(|it| Standing::of(it, defaults, call.host.now_ms()));
            reply::stats(&stats, guarded.map(|guarded| &guarded.filter), standing.as_ref())
        }
        FilterRequest::Log { count } => {
            let started_at_ms = call.host.started_at_unix_ms();
            let entries = state.node.gate(key.ready()).log();
            reply::log(entries.take(count), |at_ms| started_at_ms + at_ms)
        }
    };
    Ok(Response::Reply(reply))
}

/// Refuses a request that names an item of another shard.
#[inline(always)]
fn check_shard<A: AsRef<[u8]>>(
    key: &mut FilterKey,
    request: &FilterRequest<A>,
) -> Result<(), Error> {
    use FilterRequest::{Add, Del, Exists, Insert, Load, MExists, Test};
    let Some(Guarded { filter, .. }) = key.ready() else { return Ok(()) };
    match *request {
        Add(item) | Exists(item) | FilterRequest::Apply(Apply::Put(item)) => {
            filter.check_shard([item].into_iter())?
        }
        Insert(_, items)
        | MExists(items)
        | Del(items)
        | Test(Items::Each(items))
        | Load { items: Items::Each(items), .. } => {
            filter.check_shard(items.iter().map(A::as_ref))?
        }
        Test(Items::Lines(blob)) | Load { items: Items::Lines(blob), .. } => {
            filter.check_shard(lines(blob))?
        }
        _ => {}
    }
    Ok(())
}

#[inline(always)]
fn live(key: &mut FilterKey) -> Result<Option<&Generation>, Error> {
    Ok(key.optional()?.map(|guarded| &guarded.filter.live))
}

fn reserve<A>(
    call: &mut Call<A, impl Host>,
    config: &Config,
    key: &mut FilterKey,
    options: Options,
) -> Result<Reply<'static>, Error> {
    if key.0.is_some() {
        return Err(Error::Exists);
    }
    let live =
        ServerRoom::new(call.host, config).generation(options, options.or(config.params()))?;
    call.create(key, live, options.shard, Creation::Reserved);
    Ok(Reply::OK)
}

fn test<'i>(live: Option<&Generation>, items: impl Iterator<Item = &'i [u8]>) -> Reply<'static> {
    let Some(live) = live else { return Reply::Blob(vec![b'0'; items.count()]) };
    let mut answers = Vec::with_capacity(1024);
    live.may_contain_each(items, |yes| answers.push(b'0' + u8::from(yes)));
    Reply::Blob(answers)
}

fn load_chunk<A>(
    call: &mut Call<A, impl Host>,
    state: &mut State,
    key: &mut FilterKey,
    cursor: u64,
    data: &[u8],
) -> Result<Reply<'static>, Error> {
    let chunk = Chunk::parse(data)?;
    match key.0 {
        Some(Value::Ready(_)) => return Err(Error::Exists),
        None if !chunk.is_first() => return Err(Error::NotFound),
        _ if !chunk.goes_with(cursor) => return Err(Error::OutOfOrder),
        _ if chunk.is_first() => {
            let value = Value::start(chunk, &ServerRoom::new(call.host, &state.config))?;
            let abandoned = key.0.replace(value).map(|value| Box::new(Garbage::Value(value)));
            call.effects.chores.extend(abandoned.map(Chore::Free));
        }
        _ => {
            key.push(chunk, |bytes| call.host.can_allocate(bytes))?;
            state.node.data_arrived(call.host.now_ms());
            if !call.host.is_loading() {
                key.note_arrival();
            }
            call.effects.chores.extend([Target::Live, Target::Build].map(Chore::ExpectWrites));
        }
    }
    call.publish();
    Ok(Reply::OK)
}

fn enforce<A>(
    call: &mut Call<A, impl Host>,
    state: &State,
    key: &mut FilterKey,
    how: Enforce,
) -> Result<Reply<'static>, Error> {
    let (filter, origin) = (&mut key.required()?.filter, call.host.origin());
    match how {
        Enforce::On => {
            filter.enforce(origin, state.node.shared.trust_restored).map_err(Error::InDoubt)?
        }
        Enforce::Force => {
            filter.check_unfollowed()?;
            filter.enforce_by_force(origin)
        }
        Enforce::Off => filter.stop_enforcing(),
    }
    call.publish();
    Ok(Reply::OK)
}

fn delete<A: AsRef<[u8]>>(
    call: &mut Call<A, impl Host>,
    config: &Config,
    key: &mut FilterKey,
    items: &[A],
) -> Result<Reply<'static>, Error> {
    let Some(Guarded { filter, .. }) = key.optional()? else { return Ok(Reply::Integer(0)) };
    let max_deleted = match call.host.origin() {
        // It may come after the follower has added the same id again.
        _ if filter.followed().is_some() => return Ok(Reply::Integer(0)),
        Origin::Client => config.max_deleted_items,
        Origin::Replay => u64::MAX,
    };
    let deletions = filter.live.delete(items.iter().map(A::as_ref), max_deleted);
    if deletions.recorded > 0 {
        // The key and the items up to the cap, since a replica's cap may be another.
        call.replicate(Replicated::Cut(1 + deletions.examined));
        call.effects.filter_changed = true;
    }
    Ok(Reply::Integer(deletions.recorded as u64))
}

/// Whoever sends it, an outcome is a replay: no ground for trust. Only the limits depend on the
/// sender.
fn apply<A>(
    call: &mut Call<A, impl Host>,
    config: &Config,
    key: &mut FilterKey,
    outcome: Apply,
) -> Result<Reply<'static>, Error> {
    let room = ServerRoom::new(call.host, config);
    match outcome {
        Apply::Create(..) if key.0.is_some() => return Err(Error::Exists),
        Apply::Create(creation, plan, shard) => {
            let mut filter = Filter::new(Generation::new(plan, &room)?, shard, creation);
            filter.cast_doubt(Doubt::Restored);
            key.0 = Some(Value::Ready(Guarded::new(filter)));
        }
        Apply::Begin(plan, shard) => {
            let filter = &mut key.required()?.filter;
            filter.check_build_shard(shard)?;
            let build = Generation::new(plan, &room)?;
            rebuild_commands::install(call, filter, build, shard, Origin::Replay);
        }
        Apply::Grow(Target::Live, step) => key.required()?.filter.live.take_step(step, &room)?,
        Apply::Grow(Target::Build, step) => {
            let filter = &mut key.required()?.filter;
            let id = filter.build_id().ok_or(Error::NoSuchBuild)?;
            filter.build_mut(id)?.generation.take_step(step, &room)?;
        }
        Apply::Put(item) => {
            let (filter, room) = (&mut key.required()?.filter, room.for_growth());
            call.publish_growth(&filter.add([item].into_iter(), WhenFull::Overfill, &room, drop));
        }
    }
    call.publish();
    Ok(Reply::OK)
}

/// GUARD.CONFIG with changes.
fn configure<A: AsRef<[u8]>>(
    call: &mut Call<A, impl Host>,
    key: &mut FilterKey,
    changes: &[[A; 2]],
) -> Result<Reply<'static>, Error> {
    let guarded = key.required()?;
    let changes = changes.iter().map(|[name, value]| (name.as_ref(), value.as_ref()));
    let settings = guarded.settings().with(changes)?;
    if settings != guarded.settings() {
        guarded.set_settings(settings);
        call.publish();
    }
    Ok(Reply::OK)
}
