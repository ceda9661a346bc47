//! PBF.*, but for the adds and the rebuild.

use super::call::Call;
use super::ffi::{Open, SLOT_BYTES, Str};
use super::value::Value;
use super::{Module, adds, rebuild_commands};
use cacheguard_core::filter::stored::{Chunk, Progress};
use cacheguard_core::filter::{Creation, Doubt, Filter, Generation, Origin, WhenFull};
use cacheguard_core::guard::Guarded;
use cacheguard_core::protocol::{
    Apply, Enforce, Error, FilterRequest, InfoField, Items, Options, Reply, Target, lines, reply,
};

#[inline(always)]
pub fn execute(call: &Call, module: &mut Module, request: FilterRequest<Str>) -> Result<(), Error> {
    match request {
        FilterRequest::Reserve(options) => reserve(call, module, options),
        FilterRequest::Add(item) => adds::add(call, module, item),
        FilterRequest::Insert(options, items) => adds::insert(call, module, options, items),
        FilterRequest::Exists(item) => exists(call, item),
        FilterRequest::MExists(items) => mexists(call, items),
        FilterRequest::Test(Items::Lines(blob)) => test(call, lines(blob)),
        FilterRequest::Test(Items::Each(items)) => test(call, items.iter().map(Str::as_ref)),
        FilterRequest::Card => card(call),
        FilterRequest::Info(field) => info(call, field),
        FilterRequest::ScanDump { cursor } => scan_dump(call, cursor),
        FilterRequest::LoadChunk { cursor, data } => load_chunk(call, module, cursor, data),
        FilterRequest::Enforce(how) => enforce(call, module, how),
        FilterRequest::Del(items) => delete(call, module, items),
        FilterRequest::Load { build, batch, items: Items::Lines(blob) } => {
            adds::load(call, module, build, batch, lines(blob))
        }
        FilterRequest::Load { build, batch, items: Items::Each(items) } => {
            adds::load(call, module, build, batch, items.iter().map(Str::as_ref))
        }
        FilterRequest::Begin(options) => rebuild_commands::begin(call, module, options),
        FilterRequest::Commit { id, count, enforce } => {
            rebuild_commands::commit(call, id, count, enforce)
        }
        FilterRequest::Abort { id } => rebuild_commands::abort(call, id),
        FilterRequest::Apply(outcome) => apply(call, module, outcome),
    }
}

fn reserve(call: &Call, module: &Module, options: Options) -> Result<(), Error> {
    let mut key = call.open(Open::Change)?;
    if key.value().is_some() {
        return Err(Error::Exists);
    }
    let live = call.room(module).generation(options, options.or(module.config.params()))?;
    call.create(&mut key, live, options.shard, Creation::Reserved);
    key.announce(call.command);
    call.reply(&Reply::OK)
}

#[inline]
fn exists(call: &Call, item: &[u8]) -> Result<(), Error> {
    let mut key = call.open(Open::Read)?;
    let Some(Guarded { filter, .. }) = key.whole()? else { return call.reply(&Reply::Bool(false)) };
    filter.check_shard([item].into_iter())?;
    call.reply(&Reply::Bool(filter.live.may_contain(item)))
}

fn mexists(call: &Call, items: &[Str]) -> Result<(), Error> {
    let mut key = call.open(Open::Read)?;
    let Some(Guarded { filter, .. }) = key.whole()? else {
        std::iter::repeat_n(false, items.len()).for_each(call.ctx.reply_with_bools(items.len()));
        return Ok(());
    };
    let (count, items) = (items.len(), items.iter().map(Str::as_ref));
    filter.check_shard(items.clone())?;
    filter.live.may_contain_each(items, call.ctx.reply_with_bools(count));
    Ok(())
}

fn test<'a>(call: &Call, items: impl Iterator<Item = &'a [u8]> + Clone) -> Result<(), Error> {
    let mut key = call.open(Open::Read)?;
    let Some(Guarded { filter, .. }) = key.whole()? else {
        return call.reply(&Reply::Bytes(&vec![b'0'; items.count()]));
    };
    filter.check_shard(items.clone())?;
    let mut answers = Vec::with_capacity(1024);
    filter.live.may_contain_each(items, |yes| answers.push(b'0' + u8::from(yes)));
    call.reply(&Reply::Bytes(&answers))
}

fn card(call: &Call) -> Result<(), Error> {
    let items = call.open(Open::Read)?.whole()?.map_or(0, |guarded| guarded.filter.live.items());
    call.reply(&Reply::Integer(items))
}

fn info(call: &Call, field: Option<InfoField>) -> Result<(), Error> {
    let mut key = call.open(Open::Read)?;
    let filter = &key.existing()?.filter;
    call.reply(&reply::info(filter, SLOT_BYTES + filter.bytes(), field))
}

fn scan_dump(call: &Call, cursor: u64) -> Result<(), Error> {
    let (cursor, data) =
        call.open(Open::Read)?.existing()?.dump().scan(cursor)?.unwrap_or_default();
    call.reply(&Reply::Array(vec![Reply::Integer(cursor), Reply::Bytes(&data)]))
}

fn load_chunk(call: &Call, module: &mut Module, cursor: u64, data: &[u8]) -> Result<(), Error> {
    let mut key = call.open(Open::Change)?;
    let chunk = Chunk::parse(data)?;
    match key.value() {
        Some(Value::Whole(_)) => return Err(Error::Exists),
        None if !chunk.is_first() => return Err(Error::NotFound),
        _ if !chunk.goes_with(cursor) => return Err(Error::OutOfOrder),
        Some(partial) if !chunk.is_first() => {
            if partial.push(chunk)? == Progress::Complete {
                key.finish_restore();
            }
        }
        _ => key.put(Value::start(chunk, &call.room(module))?),
    }
    key.watch_build(module);
    call.publish(&mut key);
    call.reply(&Reply::OK)
}

fn enforce(call: &Call, module: &mut Module, how: Enforce) -> Result<(), Error> {
    let mut key = call.open(Open::Change)?;
    let (filter, origin) = (&mut key.existing()?.filter, call.ctx.origin());
    match how {
        Enforce::On => {
            filter.enforce(origin, module.node.shared.trust_restored).map_err(Error::InDoubt)?
        }
        Enforce::Force => filter.enforce_by_force(origin),
        Enforce::Off => filter.stop_enforcing(),
    }
    key.watch_build(module);
    call.publish(&mut key);
    call.reply(&Reply::OK)
}

fn delete(call: &Call, module: &Module, items: &[Str]) -> Result<(), Error> {
    let mut key = call.open(Open::Change)?;
    let Some(Guarded { filter, .. }) = key.whole()? else { return call.reply(&Reply::Integer(0)) };
    let items = items.iter().map(Str::as_ref);
    filter.check_shard(items.clone())?;
    let max_deleted = match call.ctx.origin() {
        Origin::Client => module.config.max_deleted_items,
        Origin::Replay => u64::MAX,
    };
    let deletions = filter.live.delete(items, max_deleted);
    if deletions.recorded > 0 {
        // The key and the items up to the cap, since a replica's cap may be another.
        call.ctx.replicate(call.command.spec().name, &call.argv[1..2 + deletions.examined]);
        key.announce(call.command);
    }
    call.reply(&Reply::Integer(deletions.recorded as u64))
}

/// Whoever sends it, an outcome is a replay: no ground for trust. Only the limits depend on the
/// sender.
fn apply(call: &Call, module: &mut Module, outcome: Apply) -> Result<(), Error> {
    let mut key = call.open(Open::Change)?;
    let room = call.room(module);
    match outcome {
        Apply::Create(..) if key.value().is_some() => return Err(Error::Exists),
        Apply::Create(creation, plan, shard) => {
            let mut filter = Filter::new(Generation::new(plan, &room)?, shard, creation);
            filter.cast_doubt(Doubt::Restored);
            key.put(Value::Whole(Guarded::new(filter)));
        }
        Apply::Begin(plan, shard) => {
            let filter = &mut key.existing()?.filter;
            filter.check_build_shard(shard)?;
            rebuild_commands::install(filter, Generation::new(plan, &room)?, shard, Origin::Replay);
        }
        Apply::Grow(Target::Live, step) => key.existing()?.filter.live.take_step(step, &room)?,
        Apply::Grow(Target::Build, step) => {
            let filter = &mut key.existing()?.filter;
            let id = filter.build_id().ok_or(Error::NoSuchBuild)?;
            filter.build_mut(id)?.generation.take_step(step, &room)?;
        }
        Apply::Put(item) => {
            let filter = &mut key.existing()?.filter;
            filter.check_shard([item].into_iter())?;
            call.replicate_growth(&filter.add(
                [item].into_iter(),
                WhenFull::Overfill,
                &room.for_growth(),
                |_| {},
            ));
        }
    }
    key.watch_build(module);
    call.publish(&mut key);
    call.reply(&Reply::OK)
}
