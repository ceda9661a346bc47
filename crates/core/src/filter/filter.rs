//! A filter: its live generation, its build, and how far it can be believed.

use super::adding::{Added, Growth, WhenFull};
use super::build::Build;
use super::following::Following;
use super::generation::Generation;
use super::room::{Refusal, Room};
use super::shard::{Shard, WrongShard};
use super::trust::{Doubt, Origin, Trust};

#[derive(Clone)]
pub struct Filter {
    pub live: Generation,
    pub(super) build: Option<Box<Build>>,
    pub(super) shard: Option<Shard>,
    pub(super) trust: Trust,
    /// Whether anyone chose the capacity, so that a rebuild may size itself from the contents.
    pub(super) sized: bool,
    pub(super) following: Option<Box<Following>>,
}

/// How a filter comes to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Creation {
    Reserved,
    /// An add found no filter, perhaps because it had been evicted.
    ByAdd,
    /// A rebuild found no filter.
    ByBuild,
}

/// What a batch of adds did to each generation.
#[derive(Debug, Default)]
pub struct AddReport {
    pub live: Growth,
    pub build: Growth,
}

impl AddReport {
    /// Whether a replica must hear of it. A refusal counts: it puts the filter in doubt.
    pub fn changed(&self) -> bool {
        self.live.changed || self.build.changed || self.refusal().is_some()
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.live.refusal.or(self.build.refusal)
    }
}

impl Filter {
    pub fn new(live: Generation, shard: Option<Shard>, creation: Creation) -> Self {
        let mut trust = Trust::default();
        if creation == Creation::ByAdd {
            trust.cast_doubt(Doubt::CreatedByAdd);
        }
        Self {
            live,
            build: None,
            shard,
            trust,
            sized: creation == Creation::Reserved,
            following: None,
        }
    }

    pub fn shard(&self) -> Option<Shard> {
        self.shard
    }

    /// Refuses a batch that holds an item of another shard.
    #[inline(always)]
    pub fn check_shard<'a>(
        &self,
        mut items: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), WrongShard> {
        let Some(shard) = self.shard else { return Ok(()) };
        items.try_for_each(|item| shard.check(item))
    }

    pub fn trust(&self) -> Trust {
        self.trust
    }

    /// Notes that adds may have passed this filter by, and so its build too.
    pub fn cast_doubt(&mut self, doubt: Doubt) {
        self.trust.cast_doubt(doubt);
        if let Some(build) = &mut self.build {
            build.doubt.get_or_insert(doubt);
        }
        if let Some(following) = &mut self.following {
            following.cast_doubt(doubt);
        }
    }

    /// Takes the user's word that the filter is complete, whatever the doubt.
    pub fn enforce_by_force(&mut self, origin: Origin) {
        self.trust = Trust::complete(true, origin);
    }

    /// Starts refusing, unless the filter is in doubt.
    pub fn enforce(&mut self, origin: Origin, trust_restored: bool) -> Result<(), Doubt> {
        let is_followed = self.following.as_mut().is_some_and(|following| following.switch(true));
        match (origin, self.trust.doubt(trust_restored)) {
            _ if is_followed => {}
            (Origin::Replay, _) => self.trust.cast_doubt(Doubt::Restored),
            (Origin::Client, Some(doubt)) => return Err(doubt),
            (Origin::Client, None) => {}
        }
        self.trust.enforced = true;
        Ok(())
    }

    pub fn stop_enforcing(&mut self) {
        self.following.iter_mut().for_each(|following| _ = following.switch(false));
        self.trust.enforced = false;
    }

    /// Adds to the live generation and to the build, whatever the other one answers.
    /// `each` hears the live generation's answers, up to a refusal.
    ///
    /// An enforced filter that scales overfills whatever `when_full` says: an application adds
    /// before it commits, so a refusal would fail every insert.
    ///
    /// A replica is told of all growth first, and then runs this with a `room` that admits
    /// nothing. So it fills, overfills and refuses exactly as its primary did.
    #[inline(always)]
    pub fn add<'a>(
        &mut self,
        items: impl Iterator<Item = &'a [u8]> + Clone,
        when_full: WhenFull,
        room: &dyn Room,
        each: impl FnMut(Added),
    ) -> AddReport {
        let must_take = self.trust.enforced && self.live.expansion > 0;
        let when_full = if must_take { WhenFull::Overfill } else { when_full };
        let live = self.live.add(items.clone(), when_full, room, each);
        if live.refusal.is_some() {
            self.trust.cast_doubt(Doubt::RefusedAdd);
        }
        let build = match &mut self.build {
            Some(build) => build.add(items, room),
            None => Growth::default(),
        };
        AddReport { live, build }
    }

    /// The live generation, then the build's.
    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        [&self.live].into_iter().chain(self.build.as_ref().map(|build| &build.generation))
    }

    pub(super) fn generations_mut(&mut self) -> impl Iterator<Item = &mut Generation> {
        [&mut self.live].into_iter().chain(self.build.as_mut().map(|build| &mut build.generation))
    }

    /// The bytes on the heap.
    #[inline(always)]
    pub fn bytes(&self) -> u64 {
        let following = self.following.as_ref().map_or(0, |following| following.bytes());
        following + self.live.bytes() + self.build.as_deref().map_or(0, Build::bytes)
    }
}
