//! Replacing a filter under traffic: a second generation fills beside the live one, then takes
//! its place.

use super::adding::WhenFull;
use super::build::Build;
use super::filter::{AddReport, Filter};
use super::generation::Generation;
use super::room::Room;
use super::shard::Shard;
use super::sizing::Params;
use super::trust::{Doubt, Origin, Trust};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildRefusal {
    NeedsCapacity,
    OtherShard,
    NoSuchBuild,
    AlreadyCommitted,
    Short { received: u64, expected: u64 },
    InDoubt(Doubt),
}

pub enum Committed {
    /// The generation that was replaced, for the caller to free.
    Now(Generation),
    Earlier,
}

impl Filter {
    pub fn build_id(&self) -> Option<u64> {
        self.build.as_ref().map(|build| build.generation.id())
    }

    /// The parameters of a rebuild, given those that the user named.
    pub fn build_params(
        &self,
        rate: Option<f64>,
        capacity: Option<u64>,
        shard: Option<Shard>,
    ) -> Result<Params, BuildRefusal> {
        self.check_build_shard(shard)?;
        let live = &self.live;
        let capacity = match (capacity, live.items().saturating_mul(2)) {
            (Some(capacity), _) => capacity,
            // A filter that says yes to most items has stopped counting them.
            (None, _) if !self.sized || live.estimated_rate() > 0.5 => {
                return Err(BuildRefusal::NeedsCapacity);
            }
            // One that cannot grow must not shrink, or it would soon refuse adds.
            (None, twice) if twice == 0 || live.expansion == 0 => twice.max(live.capacity()),
            (None, twice) => twice.max(Params::DEFAULT.capacity),
        };
        Ok(Params {
            rate: rate.unwrap_or(self.live.rate),
            capacity,
            expansion: self.live.expansion,
        })
    }

    /// What a rebuild that names no capacity falls back on, in turn, where its own does not fit.
    pub fn tighter_capacities(&self) -> impl Iterator<Item = u64> {
        let items = self.live.items();
        let least = if self.live.expansion == 0 || items == 0 { self.live.capacity() } else { 1 };
        [items / 2, items / 4, items / 16]
            .map(|spare| items.saturating_add(spare).max(least))
            .into_iter()
    }

    /// A filter that an add created could not know its shard, so its first build may say.
    pub fn check_build_shard(&self, shard: Option<Shard>) -> Result<(), BuildRefusal> {
        let is_open = self.shard.is_none() && !self.sized;
        let agrees = shard.is_none() || shard == self.shard;
        (is_open || agrees).then_some(()).ok_or(BuildRefusal::OtherShard)
    }

    /// Takes a shard that [`Filter::check_build_shard`] has allowed.
    pub fn adopt_shard(&mut self, shard: Option<Shard>) {
        self.shard = self.shard.or(shard);
    }

    /// Starts a build, and returns the unfinished one that it replaces.
    pub fn begin(&mut self, generation: Generation, origin: Origin) -> Option<Box<Build>> {
        let doubt = (origin == Origin::Replay).then_some(Doubt::Restored);
        self.following.iter_mut().for_each(|following| following.note_begin());
        self.build.replace(Box::new(Build { doubt, ..Build::new(generation) }))
    }

    pub fn build_mut(&mut self, id: u64) -> Result<&mut Build, BuildRefusal> {
        match &mut self.build {
            Some(build) if build.generation.id() == id => Ok(build),
            _ if self.live.id() == id => Err(BuildRefusal::AlreadyCommitted),
            _ => Err(BuildRefusal::NoSuchBuild),
        }
    }

    /// Adds to the build alone, and says how many items came. They count towards the commit unless
    /// the build has seen the number `batch`. For `room`, see [`Filter::add`].
    pub fn load_build<'a>(
        &mut self,
        id: u64,
        batch: Option<u64>,
        items: impl Iterator<Item = &'a [u8]>,
        room: &dyn Room,
    ) -> Result<(u64, AddReport), BuildRefusal> {
        let build = self.build_mut(id)?;
        let mut received = 0;
        let growth = build.generation.add(items, WhenFull::Refuse, room, |_| received += 1);
        if growth.refusal.is_some() {
            build.doubt.get_or_insert(Doubt::RefusedAdd);
        }
        if batch.is_none_or(|number| build.batches.insert(number)) {
            build.received += received;
        }
        build.idle_since_ms = None;
        Ok((received, AddReport { build: growth, ..AddReport::default() }))
    }

    /// Swaps the build in, if `expected` items have arrived and nothing has cast doubt on it.
    pub fn commit(
        &mut self,
        id: u64,
        expected: u64,
        enforce: bool,
        origin: Origin,
    ) -> Result<Committed, BuildRefusal> {
        let &mut Build { received, doubt, .. } = match self.build_mut(id) {
            Err(BuildRefusal::AlreadyCommitted) => return Ok(Committed::Earlier),
            found => found?,
        };
        match (origin, doubt) {
            (Origin::Client, Some(doubt)) => return Err(BuildRefusal::InDoubt(doubt)),
            (Origin::Client, None) if received < expected => {
                return Err(BuildRefusal::Short { received, expected });
            }
            _ => {}
        }
        let build = self.abort(id)?;
        let followed = self.following.as_mut().and_then(|following| following.note_commit());
        self.trust = Trust::complete(followed.unwrap_or(enforce), origin);
        self.sized = true;
        Ok(Committed::Now(std::mem::replace(&mut self.live, build.generation)))
    }

    /// Removes the build, for the caller to free.
    pub fn abort(&mut self, id: u64) -> Result<Box<Build>, BuildRefusal> {
        self.build_mut(id)?;
        self.build.take().ok_or(BuildRefusal::NoSuchBuild)
    }

    /// How long the build has been seen without a load. Asking is what starts the count, so that
    /// loads need not read a clock.
    pub fn build_idle_ms(&mut self, now_ms: u64) -> Option<u64> {
        self.build.as_mut().map(|build| now_ms - *build.idle_since_ms.get_or_insert(now_ms))
    }
}
