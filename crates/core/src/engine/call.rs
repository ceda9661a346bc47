//! One running command: what it may ask of its host, and how its changes reach others.

use super::effects::{Chore, Effects, Garbage, Replicated};
use super::value::{FilterKey, Value};
use crate::filter::{AddReport, Creation, Filter, Generation, Origin, Shard};
use crate::guard::{Guarded, Surroundings};
use crate::protocol::{Apply, Command, Error, Reply, Target};

/// What a command may ask of the server. No question changes anything.
pub trait Host: Surroundings {
    fn origin(&self) -> Origin;
    /// Whether the server is reading a whole data set, from a file or a primary.
    fn is_loading(&self) -> bool;
    /// A number that no client can predict.
    fn random(&self) -> u64;
    /// The Unix time at which [`Surroundings::now_ms`] read zero.
    fn started_at_unix_ms(&self) -> u64;
    /// Whether the server is over `maxmemory` and does not evict.
    fn refuses_values(&self) -> bool;
    /// Whether `maxmemory` has room for `bytes` more of filters, in place of `replaced_bytes`.
    fn fits(&self, bytes: u64, replaced_bytes: u64) -> bool;
    /// Whether the system would grant this much: a failed allocation kills the server.
    fn can_allocate(&self, bytes: u64) -> bool;
    /// What a filter's key takes besides the filter.
    fn key_bytes(&self) -> u64;
    /// Whether the caller can be parked.
    fn may_block(&self) -> bool;
}

pub enum Response<'r, A> {
    Reply(Reply<'r>),
    /// An array of whether the generation may contain each item. The host writes the answers as
    /// they come, which hides the wait for later items' memory.
    Lookups(Option<&'r Generation>, &'r [A]),
    /// Parks the caller on the cache key, for [`super::wake`] to answer.
    Wait {
        timeout_ms: u64,
    },
}

pub struct Call<'a, A, H> {
    pub command: Command,
    /// The arguments after the command's name. The first is a key.
    pub args: &'a [A],
    pub host: &'a H,
    pub effects: Effects<'a, A>,
}

impl<'a, A, H: Host> Call<'a, A, H> {
    #[inline(always)]
    pub fn new(command: Command, args: &'a [A], host: &'a H) -> Self {
        Self { command, args, host, effects: Effects::default() }
    }

    /// An error for a command that has taken effect all the same. A replay has nobody to tell, and
    /// a replica reports an error to its primary as a critical fault.
    pub(super) fn fail_after_change(&self, error: Error) -> Result<Reply<'static>, Error> {
        match self.host.origin() {
            Origin::Client => Err(error),
            Origin::Replay => Ok(Reply::OK),
        }
    }

    #[inline(always)]
    pub(super) fn replicate(&mut self, command: Replicated<'a, A>) {
        self.effects.replicated.push(command);
    }

    /// Tells replicas and watchers of a command that gives the same result wherever it runs.
    #[inline(always)]
    pub(super) fn publish(&mut self) {
        self.replicate(Replicated::Itself);
        self.effects.filter_changed = true;
    }

    /// Tells replicas and watchers of a decision that a replica must not make for itself.
    pub(super) fn publish_outcome(&mut self, outcome: Apply<'a>) {
        self.replicate(Replicated::Outcome(outcome));
        self.effects.filter_changed = true;
    }

    /// Tells of the growth that adds brought. The adds themselves must follow.
    #[inline(always)]
    pub(super) fn publish_growth(&mut self, report: &AddReport) {
        for (target, growth) in [(Target::Live, &report.live), (Target::Build, &report.build)] {
            for &step in &growth.steps {
                self.publish_outcome(Apply::Grow(target, step));
            }
        }
    }

    /// Puts a new filter at a key that is empty.
    pub(super) fn create(
        &mut self,
        key: &mut FilterKey,
        live: Generation,
        shard: Option<Shard>,
        creation: Creation,
    ) {
        self.publish_outcome(Apply::Create(creation, live.plan(), shard));
        key.0 = Some(Value::Ready(Guarded::new(Filter::new(live, shard, creation))));
    }

    pub(super) fn free(&mut self, generation: Generation) {
        self.effects.chores.push(Chore::Free(Box::new(Garbage::Generation(generation))));
    }
}
