//! Every error text. Programs match the first three, so they never change.

use super::quote::quoted;
use crate::filter::stored::{Damage, DumpChanged, VERSION};
use crate::filter::{
    BuildRefusal, Doubt, FollowRefusal, MAX_LAYERS, MIN_RATE, Refusal, WrongShard,
};
use crate::guard::{BadSetting, Flaw};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("ERR item exists")]
    Exists,
    #[error("ERR not found")]
    NotFound,
    #[error("ERR non scaling filter is full")]
    Full,

    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("ERR wrong number of arguments")]
    Arity,
    #[error("ERR syntax error at {}", quoted(.0))]
    Syntax(Vec<u8>),
    #[error("ERR {name} must be in the range [{min}, {max}]")]
    Range { name: &'static str, min: i128, max: i128 },
    #[error("ERR error rate must be in the range [{MIN_RATE:e}, 1)")]
    Rate,
    #[error("ERR NONSCALING cannot go with an EXPANSION other than 0")]
    NonScalingExpansion,
    #[error("ERR an EXACT set grows with its ids, so it cannot be NONSCALING or have EXPANSION 0")]
    NonScalingExact,
    #[error("ERR LINES takes at most 16 MiB: send several smaller blobs")]
    BlobTooLarge,
    #[error("ERR the {what} is longer than cacheguard.max-key-length ({max} bytes)")]
    TooLong { what: &'static str, max: u64 },
    #[error("ERR the filter and the cache key must be different keys")]
    SameKey,

    #[error(
        "ERR filter has reached its limit of {MAX_LAYERS} layers: rebuild it with a larger capacity"
    )]
    TooManyLayers,
    #[error(
        "ERR filter would be larger than cacheguard.max-filter-bytes: lower the capacity or raise the limit"
    )]
    TooLarge,
    #[error(
        "OOM filter does not fit in memory: it must stay under maxmemory, and on an evicting server all filters under half of it"
    )]
    NoMemory,
    #[error("OOM command not allowed when used memory > 'maxmemory'.")]
    MemoryFull,
    #[error("ERR item belongs to shard {} of {}, but this filter is shard {}", .0.right_index, .0.filter.count(), .0.filter.index())]
    WrongShard(WrongShard),
    #[error("ERR filter is in doubt: {}. Rebuild it, or use FORCE if you know that it is complete", reason(*.0))]
    InDoubt(Doubt),

    #[error(
        "ERR CAPACITY is needed: the filter is missing, was never given a size, or is too full to count its items"
    )]
    NeedsCapacity,
    #[error("ERR a rebuild cannot change the SHARD of a filter")]
    OtherShard,
    #[error(
        "ERR no such build: it was aborted, replaced by a later BEGIN, idle for too long, or lost with its key"
    )]
    NoSuchBuild,
    #[error("ERR build is already committed")]
    AlreadyCommitted,
    #[error("ERR build has received {received} items, fewer than the count of {expected}")]
    Short { received: u64, expected: u64 },
    #[error("ERR build is in doubt: {}. Begin again", reason(*.0))]
    BuildInDoubt(Doubt),

    #[error("ERR {}", following(*.0))]
    Follow(FollowRefusal),
    #[error("ERR batch is malformed, or from a later release of pbf")]
    MalformedBatch,

    #[error("ERR filter is being restored: it answers once its last chunk is loaded")]
    HalfRestored,
    #[error(
        "ERR invalid cursor, or the filter changed during the dump (growth, a rebuild or a deleted item added again): start again at cursor 0"
    )]
    DumpChanged,
    #[error("ERR chunk fails its checksum: it was cut or altered, or is not from cacheguard")]
    Checksum,
    #[error("ERR chunk has format version {0}, and this release reads versions 1 to {VERSION}")]
    Version(u8),
    #[error("ERR filter has a section (tag {0}) that only a later release of cacheguard reads")]
    UnknownSection(u8),
    #[error("ERR chunk is malformed")]
    Malformed,
    #[error(
        "ERR chunk is out of order: one was skipped or repeated, or its cursor or data is from another dump"
    )]
    OutOfOrder,

    #[error("ERR unknown setting {}", quoted(.0))]
    UnknownSetting(Vec<u8>),
    #[error("ERR item-format must be any, int or uuid")]
    Format,
    #[error("ERR item-min and item-max need item-format int")]
    RangeNeedsInt,
    #[error("ERR item-min must not be above item-max")]
    MinAboveMax,
    #[error("ERR item-maxlen is shorter than every item that the other rules allow")]
    MaxlenRefusesAll,
    #[error(
        "ERR item was added, but breaks the filter's format rule and will read as INVALID: {0}"
    )]
    AddedButInvalid(Flaw),
}

/// Completes "the filter may lack a row, because ...".
pub(super) fn reason(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Restored => {
            "it was restored from a file, a dump or a primary, and may lack the newest adds"
        }
        Doubt::RoleChanged => {
            "the server's role changed (a failover), and it may lack the newest adds"
        }
        Doubt::CreatedByAdd => "an add created it, perhaps after an eviction",
        Doubt::Moved => "it was copied, renamed or moved to another database",
        Doubt::RefusedAdd => "it refused an add",
        Doubt::Unfollowed => "it is no longer followed",
    }
}

fn following(refusal: FollowRefusal) -> &'static str {
    match refusal {
        FollowRefusal::Followed => {
            "filter is followed: only its follower builds it and vouches for it. Run pbf rebuild, or pbf unfollow"
        }
        FollowRefusal::NotFollowed => "filter is not followed",
        FollowRefusal::Taken => "a follower is at work on this filter: stop it first",
        FollowRefusal::Unclaimed => {
            "claim is void, or the batch is not the next: claim the filter again"
        }
    }
}

impl From<FollowRefusal> for Error {
    fn from(refusal: FollowRefusal) -> Self {
        Self::Follow(refusal)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Full => Self::Full,
            Refusal::TooManyLayers => Self::TooManyLayers,
            Refusal::TooLarge => Self::TooLarge,
            Refusal::NoMemory => Self::NoMemory,
        }
    }
}

impl From<WrongShard> for Error {
    fn from(wrong: WrongShard) -> Self {
        Self::WrongShard(wrong)
    }
}

impl From<DumpChanged> for Error {
    fn from(_: DumpChanged) -> Self {
        Self::DumpChanged
    }
}

impl From<BuildRefusal> for Error {
    fn from(refusal: BuildRefusal) -> Self {
        match refusal {
            BuildRefusal::NeedsCapacity => Self::NeedsCapacity,
            BuildRefusal::OtherShard => Self::OtherShard,
            BuildRefusal::NoSuchBuild => Self::NoSuchBuild,
            BuildRefusal::AlreadyCommitted => Self::AlreadyCommitted,
            BuildRefusal::Short { received, expected } => Self::Short { received, expected },
            BuildRefusal::InDoubt(doubt) => Self::BuildInDoubt(doubt),
        }
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        match damage {
            Damage::Checksum => Self::Checksum,
            Damage::Version(version) => Self::Version(version),
            Damage::UnknownSection(tag) => Self::UnknownSection(tag),
            Damage::Malformed => Self::Malformed,
            Damage::OutOfOrder => Self::OutOfOrder,
            Damage::Refused(refusal) => refusal.into(),
        }
    }
}

impl From<BadSetting> for Error {
    fn from(bad: BadSetting) -> Self {
        match bad {
            BadSetting::Unknown(name) => Self::UnknownSetting(name),
            BadSetting::Range { name, min, max } => Self::Range { name, min, max },
            BadSetting::Format => Self::Format,
            BadSetting::RangeNeedsInt => Self::RangeNeedsInt,
            BadSetting::MinAboveMax => Self::MinAboveMax,
            BadSetting::MaxlenRefusesAll => Self::MaxlenRefusesAll,
        }
    }
}
