//! PBF.ADD, MADD, INSERT and LOAD.

use super::call::{Call, Host};
use super::room::ServerRoom;
use super::state::{Config, State};
use super::value::FilterKey;
use crate::filter::{AddReport, Added, Creation, Origin, Refusal, WhenFull};
use crate::protocol::{Error, Options, Reply};

#[inline(always)]
pub fn add<A>(
    call: &mut Call<A, impl Host>,
    config: &Config,
    key: &mut FilterKey,
    item: &[u8],
) -> Result<Reply<'static>, Error> {
    let mut is_new = false;
    let each = |added| is_new = added != Added::Known;
    match add_live(call, config, key, Some(Options::default()), [item].into_iter(), each)? {
        Some(refusal) => call.fail_after_change(refusal.into()),
        None => Ok(Reply::Bool(is_new)),
    }
}

pub fn insert<'r, A: AsRef<[u8]>>(
    call: &mut Call<A, impl Host>,
    State { config, answers, .. }: &'r mut State,
    key: &mut FilterKey,
    options: Option<Options>,
    items: &[A],
) -> Result<Reply<'r>, Error> {
    answers.clear();
    let each = |added| answers.push(added != Added::Known);
    let refusal = add_live(call, config, key, options, items.iter().map(A::as_ref), each)?;
    let refusal = refusal.filter(|_| call.host.origin() == Origin::Client);
    Ok(Reply::Bools(answers, refusal.map(Error::from)))
}

pub fn load<'i, A>(
    call: &mut Call<A, impl Host>,
    config: &Config,
    key: &mut FilterKey,
    build: Option<u64>,
    batch: Option<u64>,
    items: impl Iterator<Item = &'i [u8]> + Clone,
) -> Result<Reply<'static>, Error> {
    let mut received = 0;
    let refusal = match build {
        None => add_live(call, config, key, None, items, |_| received += 1)?,
        Some(id) => {
            let filter = &mut key.optional()?.ok_or(Error::NoSuchBuild)?.filter;
            let room = ServerRoom::new(call.host, config).for_growth();
            let report;
            (received, report) = filter.load_build(id, batch, items, &room)?;
            publish(call, &report)
        }
    };
    match refusal {
        Some(refusal) => call.fail_after_change(refusal.into()),
        None => Ok(Reply::Integer(received)),
    }
}

/// Adds to the live filter, which it creates if there are `options`. Gives the refusal that ended
/// the batch, if any; the items before it stay.
#[inline(always)]
fn add_live<'i, A>(
    call: &mut Call<A, impl Host>,
    config: &Config,
    key: &mut FilterKey,
    options: Option<Options>,
    items: impl Iterator<Item = &'i [u8]> + Clone,
    each: impl FnMut(Added),
) -> Result<Option<Refusal>, Error> {
    let room = ServerRoom::new(call.host, config);
    if key.0.is_none() {
        let options = options.ok_or(Error::NotFound)?;
        call.create(
            key,
            room.generation(options, options.or(config.params()))?,
            None,
            Creation::ByAdd,
        );
    }
    let report = key.required()?.filter.add(items, WhenFull::Refuse, &room.for_growth(), each);
    Ok(publish(call, &report))
}

#[inline(always)]
fn publish<A>(call: &mut Call<A, impl Host>, report: &AddReport) -> Option<Refusal> {
    if report.changed() {
        call.publish_growth(report);
        call.publish();
    }
    report.refusal()
}
