//! Warming and rebuilding. An operator notices no fault unless a command fails, and two of them
//! get in each other's way.

use crate::database::Id;
use crate::redis::bytes;
use crate::world::World;
use cacheguard_core::filter::{Creation, Filter, Origin};
use cacheguard_core::guard::{Guarded, Settings};

/// A build's id, or `None` to fill the live filter and then send PBF.ENFORCE.
type Target = Option<u64>;

pub enum Operator {
    Idle,
    /// For the transactions before this one to end.
    Waiting(Target, u64),
    Loading {
        target: Target,
        ids: Vec<Id>,
        count: u64,
    },
}

impl Operator {
    /// Only one operator may create the filter. PBF.ENFORCE takes the user's word, and that word
    /// would be false if another had replaced the filter during a warm-up.
    pub fn step(self, may_create: bool, world: &mut World) -> Self {
        match self {
            _ if world.fault(200) => Self::Idle,
            Self::Idle if !world.fault(if may_create { 10 } else { 60 }) => self,
            Self::Idle => start(may_create, world)
                .map_or(self, |target| Self::Waiting(target, world.database.next_transaction)),
            Self::Waiting(_, older) if world.database.has_open_before(older) => self,
            Self::Waiting(target, _) => {
                let ids: Vec<Id> = world.database.ids().collect();
                Self::Loading { target, count: ids.len() as u64, ids }
            }
            Self::Loading { target, ids, count } if ids.is_empty() => {
                finish(target, count, world);
                Self::Idle
            }
            Self::Loading { target, mut ids, count } => {
                let batch = ids.split_off(ids.len().saturating_sub(4));
                match load(target, &batch, world) {
                    // A careless one goes on after an error, which COMMIT must then catch.
                    false if target.is_none() || world.rng.bool() => Self::Idle,
                    _ => Self::Loading { target, ids, count },
                }
            }
        }
    }
}

fn start(may_create: bool, world: &mut World) -> Option<Target> {
    let (params, on) = (world.params(), world.machine);
    if world.primary.filter().is_none() {
        let live = world.primary.generation(params, on).filter(|_| may_create)?;
        let creation = if world.rng.bool() { Creation::Reserved } else { Creation::ByBuild };
        let mut guarded = Guarded::new(Filter::new(live, None, creation));
        let limits = world.rules.filter;
        let values = [limits.load_rate, limits.max_loads].map(|limit| limit.to_string());
        let names = ["load-rate", "max-loads"].map(str::as_bytes);
        let changes = names.into_iter().zip(values.iter().map(String::as_bytes));
        guarded.set_settings(Settings::default().with(changes).unwrap());
        world.primary.install(guarded, true);
        if creation == Creation::Reserved {
            return Some(None);
        }
    }
    let capacity = Some(params.capacity).filter(|_| world.rng.bool());
    let params = world.primary.filter()?.build_params(None, capacity, None).ok()?;
    let build = world.primary.generation(params, on)?;
    let filter = world.primary.filter()?;
    filter.begin(build, Origin::Client);
    Some(filter.build_id())
}

fn load(target: Target, batch: &[Id], world: &mut World) -> bool {
    let on = world.machine;
    let Some(build) = target else {
        return batch.iter().all(|&id| world.primary.load_live(id, on));
    };
    let items: Vec<[u8; 2]> = batch.iter().copied().map(bytes).collect();
    let load =
        |filter: &mut Filter| filter.load_build(build, None, items.iter().map(|it| &it[..]), &on);
    matches!(world.primary.filter().map(load), Some(Ok((_, report))) if report.refusal().is_none())
}

fn finish(target: Target, count: u64, world: &mut World) {
    let Some(filter) = world.primary.filter() else { return };
    let outcome = match target {
        None if filter.enforce(Origin::Client, false).is_ok() => "warm-up enforced",
        None => "enforce refused",
        Some(id) if filter.commit(id, count, true, Origin::Client).is_ok() => "rebuild committed",
        Some(_) => "commit refused",
    };
    world.note(outcome);
}
