//! One running command: its filter key, and how its changes reach replicas and watchers.

use super::Module;
use super::ffi::{Ctx, FilterKey, Open, OwnedStr, Str, WrongType};
use super::room::ServerRoom;
use super::value::Value;
use cacheguard_core::filter::{AddReport, Creation, Filter, Generation, Origin, Shard};
use cacheguard_core::guard::Guarded;
use cacheguard_core::protocol::{Apply, Command, Error, Reply, Target};

pub struct Call<'a> {
    pub ctx: &'a Ctx,
    pub command: Command,
    pub argv: &'a [Str],
    /// The first key.
    pub name: &'a Str,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn open(&self, how: Open) -> Result<FilterKey<'a>, WrongType> {
        self.ctx.open_filter(self.name, how)
    }

    #[inline(always)]
    pub fn reply(&self, reply: &Reply) -> Result<(), Error> {
        self.ctx.reply(reply);
        Ok(())
    }

    /// An error for a command that has taken effect all the same. A replay has nobody to tell, and
    /// a replica reports an error to its primary as a critical fault.
    pub fn fail_after_change(&self, error: Error) -> Result<(), Error> {
        match self.ctx.origin() {
            Origin::Client => Err(error),
            Origin::Replay => self.reply(&Reply::OK),
        }
    }

    #[inline]
    pub fn room(&self, module: &Module) -> ServerRoom<'a> {
        ServerRoom::new(self.ctx, module.config.max_filter_bytes)
    }

    /// Puts a new filter at a key that is empty, and tells the replicas.
    pub fn create(
        &self,
        key: &mut FilterKey,
        live: Generation,
        shard: Option<Shard>,
        creation: Creation,
    ) {
        self.replicate_outcome(Apply::Create(creation, live.plan(), shard));
        key.put(Value::Whole(Guarded::new(Filter::new(live, shard, creation))));
    }

    pub fn replicate_outcome(&self, outcome: Apply) {
        let args: Vec<_> = outcome.to_args().iter().map(|arg| OwnedStr::new(arg)).collect();
        let args: Vec<_> = [*self.name].into_iter().chain(args.iter().map(|arg| **arg)).collect();
        self.ctx.replicate(Command::Apply.spec().name, &args);
    }

    /// Tells the replicas of the growth that adds brought. The adds themselves must follow.
    #[inline]
    pub fn replicate_growth(&self, report: &AddReport) {
        for (target, growth) in [(Target::Live, &report.live), (Target::Build, &report.build)] {
            growth.steps.iter().for_each(|&step| self.replicate_outcome(Apply::Grow(target, step)));
        }
    }

    /// Replicates the command as it came, but never under an alias that a replica may lack.
    #[inline]
    pub fn replicate_self(&self) {
        match self.argv[0].as_ref() {
            [b'B' | b'b', ..] => self.ctx.replicate(self.command.spec().name, &self.argv[1..]),
            _ => self.ctx.replicate_verbatim(),
        }
    }

    /// Tells replicas and watchers of a command that gives the same result wherever it runs.
    #[inline]
    pub fn publish(&self, key: &mut FilterKey) {
        self.replicate_self();
        key.announce(self.command);
    }
}
