//! Typed requests. Parsing looks at no key, so a request that fails here has changed nothing.

use super::apply::{Apply, expansion, shard};
use super::args::Args;
use super::follow::{self, FollowRequest};
use super::{Command, Error};
use crate::filter::{MAX_CAPACITY, Params, Plan, Refusal, Shard};
use crate::guard::{MAX_TTL_SECONDS, Placeholder, Token};

const MAX_BLOB_BYTES: usize = 16 << 20;
const MAX_INTEGER: u64 = i64::MAX as u64;

/// A command's meaning, apart from its first key. `A` is the host's type of argument.
#[derive(Debug)]
pub enum Request<'a, A> {
    /// Its only key is a filter.
    Filter(FilterRequest<'a, A>),
    /// It has a filter and a cache key.
    Guard(GuardRequest<'a, A>),
    /// GUARD.MGET: items and their cache keys.
    Reads(&'a [[A; 2]]),
    /// GUARD.APPLY. An AOF rewrite gives no deadline, since the server adds the key's own.
    Placeholder { placeholder: Placeholder, expires_at_ms: Option<u64> },
    /// GUARD.LIST, which has no key.
    List,
}

/// How a command opens a key. No way of opening counts as a change by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    /// As GET does: it counts as a keyspace hit or miss.
    Read,
    /// To read on the side, leaving no trace in the statistics or the key's warmth.
    Peek,
    Write,
}

#[derive(Debug)]
pub enum FilterRequest<'a, A> {
    Reserve(Options),
    Add(&'a [u8]),
    /// MADD and INSERT. Without options it does not create a filter.
    Insert(Option<Options>, &'a [A]),
    Exists(&'a [u8]),
    MExists(&'a [A]),
    Test(Items<'a, A>),
    Card,
    Info(Option<InfoField>),
    ScanDump {
        cursor: u64,
    },
    LoadChunk {
        cursor: u64,
        data: &'a [u8],
    },
    Enforce(Enforce),
    Del(&'a [A]),
    Load {
        build: Option<u64>,
        /// Only with a build.
        batch: Option<u64>,
        items: Items<'a, A>,
    },
    Begin {
        options: Options,
        /// A follower's.
        claim: Option<u64>,
    },
    Follow(FollowRequest<'a, A>),
    Commit {
        id: u64,
        count: u64,
        enforce: bool,
    },
    Abort {
        id: u64,
    },
    Apply(Apply<'a>),
    /// Names and values in turn; none is a read.
    Config(&'a [[A; 2]]),
    Stats,
    Log {
        count: usize,
    },
}

impl<A> FilterRequest<'_, A> {
    #[inline(always)]
    pub fn opens(&self) -> Open {
        match self {
            Self::Exists(_) | Self::MExists(_) | Self::Test(_) => Open::Read,
            Self::Card | Self::Info(_) | Self::ScanDump { .. } => Open::Read,
            Self::Stats | Self::Log { .. } => Open::Peek,
            _ => Open::Write,
        }
    }
}

#[derive(Debug)]
pub struct GuardRequest<'a, A> {
    pub item: &'a [u8],
    pub key: &'a A,
    pub action: GuardAction<'a, A>,
}

#[derive(Debug)]
pub enum GuardAction<'a, A> {
    /// `block_ms` 0 waits for as long as the lease lasts.
    Get {
        block_ms: Option<u64>,
        /// For how long this read has been going on.
        waited_ms: Option<u64>,
    },
    /// GUARD.SET, or with no value GUARD.NULL.
    Fill {
        token: Option<Token>,
        value: Option<&'a A>,
        max_ttl_ms: Option<u64>,
    },
    Fail {
        token: Option<Token>,
        /// The caller did not query, so this is no failure.
        is_release: bool,
    },
    Add,
}

#[derive(Debug)]
pub enum Items<'a, A> {
    Lines(&'a [u8]),
    Each(&'a [A]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enforce {
    On,
    Force,
    Off,
}

/// In the order of PBF.INFO's reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InfoField {
    Capacity,
    Size,
    Filters,
    Items,
    Expansion,
}

/// What a command says of a filter that it may create.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub rate: Option<f64>,
    pub capacity: Option<u64>,
    pub expansion: Option<u16>,
    pub shard: Option<Shard>,
    pub exact: bool,
}

impl Options {
    /// The plan of the kind of filter that was asked for.
    pub fn plan(self, params: Params, seed: u64) -> Result<Plan, Refusal> {
        if self.exact { Ok(Plan::exact(params, seed)) } else { Plan::new(params, seed) }
    }

    pub fn or(self, defaults: Params) -> Params {
        Params {
            rate: self.rate.unwrap_or(defaults.rate),
            capacity: self.capacity.unwrap_or(defaults.capacity),
            expansion: self.expansion.unwrap_or(defaults.expansion),
        }
    }
}

impl<'a, A: AsRef<[u8]>> Request<'a, A> {
    /// From the arguments after the command's name.
    #[inline(always)] // With `command` constant, only one arm is left.
    pub fn parse(command: Command, args: &'a [A]) -> Result<Self, Error> {
        use FilterRequest as Filter;
        let args = &mut Args(args);
        if command != Command::GuardList {
            args.next()?;
        }
        let request = match command {
            Command::GuardList => Self::List,
            Command::Reserve => Self::Filter(reserve(args)?),
            Command::Add => Self::Filter(Filter::Add(args.next()?.as_ref())),
            Command::MAdd => Self::Filter(Filter::Insert(Some(Options::default()), args.rest()?)),
            Command::Insert => Self::Filter(insert(args)?),
            Command::Exists => Self::Filter(Filter::Exists(args.next()?.as_ref())),
            Command::MExists => Self::Filter(Filter::MExists(args.rest()?)),
            Command::Test => Self::Filter(Filter::Test(items(args)?)),
            Command::Card => Self::Filter(Filter::Card),
            Command::Info => Self::Filter(info(args)?),
            Command::ScanDump => Self::Filter(Filter::ScanDump { cursor: cursor(args)? }),
            Command::LoadChunk => Self::Filter(Filter::LoadChunk {
                cursor: cursor(args)?,
                data: args.next()?.as_ref(),
            }),
            Command::Enforce if args.is_empty() => Self::Filter(Filter::Enforce(Enforce::On)),
            Command::Enforce => Self::Filter(Filter::Enforce(
                args.choice(&[("FORCE", Enforce::Force), ("OFF", Enforce::Off)])?,
            )),
            Command::Del => Self::Filter(Filter::Del(args.rest()?)),
            Command::Load => Self::Filter(load(args)?),
            Command::Begin => Self::Filter(begin(args)?),
            Command::Commit => Self::Filter(Filter::Commit {
                id: build_id(args)?,
                count: args.integer("count", 0..=MAX_INTEGER)?,
                enforce: !args.eat("NOENFORCE"),
            }),
            Command::Abort => Self::Filter(Filter::Abort { id: build_id(args)? }),
            Command::Apply => Self::Filter(Filter::Apply(Apply::parse(args)?)),
            Command::Follow => Self::Filter(Filter::Follow(FollowRequest::parse(args)?)),
            Command::GuardFeed => Self::Filter(Filter::Follow(FollowRequest::parse_feed(args)?)),
            Command::GuardGet
            | Command::GuardSet
            | Command::GuardNull
            | Command::GuardFail
            | Command::GuardAdd => {
                let (item, key) = (args.next()?.as_ref(), args.next()?);
                Self::Guard(GuardRequest { item, key, action: guard_action(command, args)? })
            }
            Command::GuardMGet => {
                let (pairs, []) = args.rest()?.as_chunks() else { return Err(Error::Arity) };
                Self::Reads(pairs)
            }
            Command::GuardConfig => match std::mem::take(&mut args.0).as_chunks() {
                (pairs, []) => Self::Filter(Filter::Config(pairs)),
                _ => return Err(Error::Arity),
            },
            Command::GuardStats => Self::Filter(Filter::Stats),
            Command::GuardLog if args.is_empty() => Self::Filter(Filter::Log { count: usize::MAX }),
            Command::GuardLog => {
                Self::Filter(Filter::Log { count: args.integer("count", 0..=MAX_INTEGER)? })
            }
            Command::GuardApply => Self::Placeholder {
                placeholder: args.choice(&[
                    ("PENDING", Placeholder::Pending(None)),
                    ("NULL", Placeholder::Null),
                ])?,
                expires_at_ms: args
                    .eat("PXAT")
                    .then(|| args.integer("PXAT", 1..=MAX_INTEGER))
                    .transpose()?,
            },
        };
        if args.is_empty() { Ok(request) } else { Err(args.unexpected()) }
    }
}

fn reserve<'a, A: AsRef<[u8]>>(args: &mut Args<'a, A>) -> Result<FilterRequest<'a, A>, Error> {
    let (rate, capacity) = (Some(args.rate()?), Some(capacity(args)?));
    let mut options = Options { rate, capacity, ..Options::default() };
    let mut nonscaling = false;
    while !args.is_empty() {
        if args.eat("NONSCALING") {
            nonscaling = true;
        } else {
            option(args, &mut options, &["EXPANSION", "SHARD", "EXACT"])?;
        }
    }
    if nonscaling && *options.expansion.get_or_insert(0) != 0 {
        return Err(Error::NonScalingExpansion);
    }
    if options.exact && options.expansion == Some(0) {
        return Err(Error::NonScalingExact);
    }
    Ok(FilterRequest::Reserve(options))
}

fn insert<'a, A: AsRef<[u8]>>(args: &mut Args<'a, A>) -> Result<FilterRequest<'a, A>, Error> {
    let (mut options, mut nonscaling, mut create) = (Options::default(), false, true);
    while !args.eat("ITEMS") {
        if args.eat("NONSCALING") {
            nonscaling = true;
        } else if args.eat("NOCREATE") {
            create = false;
        } else {
            option(args, &mut options, &["CAPACITY", "ERROR", "EXPANSION"])?;
        }
    }
    options.expansion = nonscaling.then_some(0).or(options.expansion);
    Ok(FilterRequest::Insert(create.then_some(options), args.rest()?))
}

fn begin<'a, A: AsRef<[u8]>>(args: &mut Args<'a, A>) -> Result<FilterRequest<'a, A>, Error> {
    let (mut options, mut claim) = (Options::default(), None);
    while !args.is_empty() {
        match args.eat("CLAIM") {
            true => claim = Some(follow::id(args, "claim")?),
            false => option(args, &mut options, &["CAPACITY", "ERROR", "SHARD", "EXACT"])?,
        }
    }
    Ok(FilterRequest::Begin { options, claim })
}

/// Reads one option, which must be among those allowed.
fn option<A: AsRef<[u8]>>(
    args: &mut Args<A>,
    options: &mut Options,
    allowed: &[&str],
) -> Result<(), Error> {
    match allowed.iter().copied().find(|keyword| args.eat(keyword)) {
        Some("CAPACITY") => options.capacity = Some(capacity(args)?),
        Some("ERROR") => options.rate = Some(args.rate()?),
        Some("EXPANSION") => options.expansion = Some(expansion(args)?),
        Some("EXACT") => options.exact = true,
        Some("SHARD") => options.shard = Some(shard(args)?),
        _ => return Err(args.unexpected()),
    }
    Ok(())
}

fn info<'a, A: AsRef<[u8]>>(args: &mut Args<'a, A>) -> Result<FilterRequest<'a, A>, Error> {
    let fields = [
        ("CAPACITY", InfoField::Capacity),
        ("SIZE", InfoField::Size),
        ("FILTERS", InfoField::Filters),
        ("ITEMS", InfoField::Items),
        ("EXPANSION", InfoField::Expansion),
    ];
    (!args.is_empty()).then(|| args.choice(&fields)).transpose().map(FilterRequest::Info)
}

fn load<'a, A: AsRef<[u8]>>(args: &mut Args<'a, A>) -> Result<FilterRequest<'a, A>, Error> {
    let build = args.eat("BUILD").then(|| build_id(args)).transpose()?;
    let is_numbered = build.is_some() && args.eat("BATCH");
    let batch = is_numbered.then(|| args.integer("BATCH", 0..=MAX_INTEGER)).transpose()?;
    Ok(FilterRequest::Load { build, batch, items: items(args)? })
}

fn items<'a, A: AsRef<[u8]>>(args: &mut Args<'a, A>) -> Result<Items<'a, A>, Error> {
    if args.eat("LINES") {
        let blob = Some(args.next()?.as_ref()).filter(|blob| blob.len() <= MAX_BLOB_BYTES);
        blob.map(Items::Lines).ok_or(Error::BlobTooLarge)
    } else if args.eat("ITEMS") {
        args.rest().map(Items::Each)
    } else {
        Err(args.unexpected())
    }
}

#[inline(always)]
fn guard_action<'a, A: AsRef<[u8]>>(
    command: Command,
    args: &mut Args<'a, A>,
) -> Result<GuardAction<'a, A>, Error> {
    let max_ms = MAX_TTL_SECONDS * 1000;
    if command == Command::GuardGet {
        let (mut block_ms, mut waited_ms) = (None, None);
        while !args.is_empty() {
            if block_ms.is_none() && args.eat("BLOCK") {
                block_ms = Some(args.integer("BLOCK", 0..=max_ms)?);
            } else if waited_ms.is_none() && args.eat("WAITED") {
                waited_ms = Some(args.integer("WAITED", 0..=max_ms)?);
            } else {
                return Err(args.unexpected());
            }
        }
        return Ok(GuardAction::Get { block_ms, waited_ms });
    } else if command == Command::GuardAdd {
        return Ok(GuardAction::Add);
    }
    let token = Token::from_text(args.next()?.as_ref());
    if command == Command::GuardFail {
        return Ok(GuardAction::Fail { token, is_release: args.eat("RELEASE") });
    }
    let value = (command == Command::GuardSet).then(|| args.next()).transpose()?;
    let max_ttl_ms = if args.eat("EX") {
        Some(args.integer::<u64>("EX", 1..=MAX_TTL_SECONDS)? * 1000)
    } else {
        args.eat("PX").then(|| args.integer("PX", 1..=max_ms)).transpose()?
    };
    Ok(GuardAction::Fill { token, value, max_ttl_ms })
}

fn capacity<A: AsRef<[u8]>>(args: &mut Args<A>) -> Result<u64, Error> {
    args.integer("capacity", 1..=MAX_CAPACITY)
}

fn cursor<A: AsRef<[u8]>>(args: &mut Args<A>) -> Result<u64, Error> {
    args.integer("cursor", 0..=MAX_INTEGER)
}

fn build_id<A: AsRef<[u8]>>(args: &mut Args<A>) -> Result<u64, Error> {
    args.integer("build id", 0..=MAX_INTEGER)
}
