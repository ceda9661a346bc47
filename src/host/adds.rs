//! PBF.ADD, MADD, INSERT and LOAD.

use super::Module;
use super::call::Call;
use super::ffi::{FilterKey, Open, Str};
use cacheguard_core::filter::{AddReport, Added, Creation, Origin, Refusal, WhenFull};
use cacheguard_core::protocol::{Error, Options, Reply};

/// The scratch list of answers keeps no more than this between commands.
const KEPT_ANSWERS: usize = 1 << 16;

#[inline]
pub fn add(call: &Call, module: &mut Module, item: &[u8]) -> Result<(), Error> {
    let mut is_new = false;
    let each = |added| is_new = added != Added::Known;
    match add_live(call, module, Some(Options::default()), [item].into_iter(), each)? {
        Some(refusal) => call.fail_after_change(refusal.into()),
        None => call.reply(&Reply::Bool(is_new)),
    }
}

pub fn insert(
    call: &Call,
    module: &mut Module,
    options: Option<Options>,
    items: &[Str],
) -> Result<(), Error> {
    let mut answers = std::mem::take(&mut module.answers);
    let each = |added| answers.push(added != Added::Known);
    let refusal = add_live(call, module, options, items.iter().map(Str::as_ref), each)?;
    let refusal = refusal.filter(|_| call.ctx.origin() == Origin::Client);
    call.reply(&Reply::Bools(&answers, refusal.map(Error::from)))?;
    answers.clear();
    answers.shrink_to(KEPT_ANSWERS);
    module.answers = answers;
    Ok(())
}

pub fn load<'a>(
    call: &Call,
    module: &mut Module,
    build: Option<u64>,
    batch: Option<u64>,
    items: impl Iterator<Item = &'a [u8]> + Clone,
) -> Result<(), Error> {
    let mut received = 0;
    let refusal = match build {
        None => add_live(call, module, None, items, |_| received += 1)?,
        Some(id) => {
            let mut key = call.open(Open::Change)?;
            let filter = &mut key.whole()?.ok_or(Error::NoSuchBuild)?.filter;
            filter.check_shard(items.clone())?;
            let report;
            (received, report) =
                filter.load_build(id, batch, items, &call.room(module).for_growth())?;
            publish(call, &mut key, &report)
        }
    };
    match refusal {
        Some(refusal) => call.fail_after_change(refusal.into()),
        None => call.reply(&Reply::Integer(received)),
    }
}

/// Adds to the live filter, which it creates if there are `options`. Gives the refusal that ended
/// the batch, if any; the items before it stay.
#[inline]
fn add_live<'a>(
    call: &Call,
    module: &mut Module,
    options: Option<Options>,
    items: impl Iterator<Item = &'a [u8]> + Clone,
    each: impl FnMut(Added),
) -> Result<Option<Refusal>, Error> {
    let mut key = call.open(Open::Change)?;
    if key.value().is_none() {
        let options = options.ok_or(Error::NotFound)?;
        let params = options.or(module.config.params());
        call.create(
            &mut key,
            call.room(module).generation(options, params)?,
            None,
            Creation::ByAdd,
        );
    }
    let filter = &mut key.existing()?.filter;
    filter.check_shard(items.clone())?;
    let report = filter.add(items, WhenFull::Refuse, &call.room(module).for_growth(), each);
    key.watch_build(module);
    Ok(publish(call, &mut key, &report))
}

#[inline]
fn publish(call: &Call, key: &mut FilterKey, report: &AddReport) -> Option<Refusal> {
    if report.changed() {
        call.replicate_growth(report);
        call.publish(key);
    }
    report.refusal()
}
