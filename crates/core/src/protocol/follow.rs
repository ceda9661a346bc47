//! The requests of a follower: `PBF.FOLLOW` and `GUARD.FEED`.

use super::Error;
use super::apply::shard;
use super::args::Args;
use crate::filter::Shard;
use crate::follow::Batch;

#[derive(Debug)]
pub enum FollowRequest<'a, A> {
    Claim { follower: u64, shard: Option<Shard> },
    Release { claim: u64 },
    Status,
    Rebuild,
    End,
    Feed { keys: &'a [A], batch: Box<Batch> },
}

impl<'a, A: AsRef<[u8]>> FollowRequest<'a, A> {
    pub(super) fn parse(args: &mut Args<'a, A>) -> Result<Self, Error> {
        if args.eat("CLAIM") {
            let follower = id(args, "follower")?;
            Ok(Self::Claim { follower, shard: args.eat("SHARD").then(|| shard(args)).transpose()? })
        } else if args.eat("RELEASE") {
            Ok(Self::Release { claim: id(args, "claim")? })
        } else if args.eat("STATUS") {
            Ok(Self::Status)
        } else if args.eat("REBUILD") {
            Ok(Self::Rebuild)
        } else if args.eat("END") {
            Ok(Self::End)
        } else {
            Err(args.unexpected())
        }
    }

    /// The batch comes last, so that the keys are one range with the filter.
    pub(super) fn parse_feed(args: &mut Args<'a, A>) -> Result<Self, Error> {
        let (batch, keys) = args.rest()?.split_last().ok_or(Error::Arity)?;
        let batch = Batch::parse(batch.as_ref()).ok_or(Error::MalformedBatch)?;
        Ok(Self::Feed { keys, batch: Box::new(batch) })
    }
}

pub(super) fn id<A: AsRef<[u8]>>(args: &mut Args<A>, name: &'static str) -> Result<u64, Error> {
    args.integer(name, 1..=i64::MAX as u64)
}
