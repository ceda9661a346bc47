//! Warming and rebuilding. An operator notices no fault unless a command fails, and two of them
//! get in each other's way.

use crate::checkers::Limits;
use crate::database::Id;
use crate::world::World;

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
    let (capacity, expansion) = world.sizes();
    let kind = if world.rng.u32(..3) == 0 { "EXACT" } else { "" };
    let is_missing = world.primary.filter().is_none();
    if is_missing && !may_create {
        return None;
    }
    let target = if is_missing && world.rng.bool() {
        let reserve = format!("PBF.RESERVE f 0.02 {capacity} EXPANSION {expansion} {kind}");
        world.primary.run(&reserve).ok().map(|_| None)?
    } else {
        let sizes = format!("ERROR 0.02 CAPACITY {capacity}");
        let sizes = if is_missing || world.rng.bool() { &sizes } else { "" };
        world.primary.run(&format!("PBF.BEGIN f {sizes} {kind}")).ok()?[0].parse().ok()
    };
    if is_missing {
        let Limits { load_rate, max_loads } = world.rules.filter;
        let settings = format!("GUARD.CONFIG f load-rate {load_rate} max-loads {max_loads}");
        world.primary.run(&settings).expect("the settings are valid");
    }
    Some(target)
}

fn load(target: Target, batch: &[Id], world: &mut World) -> bool {
    let build = target.map(|id| format!("BUILD {id}")).unwrap_or_default();
    let items = Vec::from_iter(batch.iter().map(Id::to_string)).join(" ");
    world.primary.run(&format!("PBF.LOAD f {build} ITEMS {items}")).is_ok()
}

fn finish(target: Target, count: u64, world: &mut World) {
    let outcome = match target {
        None if world.primary.run("PBF.ENFORCE f").is_ok() => "warm-up enforced",
        None => "enforce refused",
        Some(id) => match world.primary.run(&format!("PBF.COMMIT f {id} {count}")) {
            Ok(_) => "rebuild committed",
            Err(_) => "commit refused",
        },
    };
    world.note(outcome);
}
