//! What `PBF.APPLY` carries: the outcomes that depend on a default, free memory, a random number or
//! floating point, and that a replica must not work out for itself. An AOF holds these words, so
//! they are part of the stored format.
//!
//! ```text
//! CREATE RESERVED|ADD|BUILD plan [SHARD i n]      plan:  seed rate expansion shape|EXACT capacity
//! BEGIN plan [SHARD i n]                          shape: capacity lines probes bits
//! GROW LIVE|BUILD shape|PAGES n|BLOOM
//! PUT item                                        an add that overfills
//! ```

use super::Error;
use super::args::Args;
use crate::filter::{
    Creation, MAX_CAPACITY, MAX_EXPANSION, MAX_PAGES, Plan, Shape, Shard, Start, Step,
};

const CREATIONS: [(&str, Creation); 3] =
    [("RESERVED", Creation::Reserved), ("ADD", Creation::ByAdd), ("BUILD", Creation::ByBuild)];
const TARGETS: [(&str, Target); 2] = [("LIVE", Target::Live), ("BUILD", Target::Build)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Live,
    Build,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Apply<'a> {
    Create(Creation, Plan, Option<Shard>),
    Begin(Plan, Option<Shard>),
    Grow(Target, Step),
    Put(&'a [u8]),
}

impl<'a> Apply<'a> {
    pub(super) fn parse<A: AsRef<[u8]>>(args: &mut Args<'a, A>) -> Result<Self, Error> {
        if args.eat("CREATE") {
            Ok(Self::Create(args.choice(&CREATIONS)?, plan(args)?, optional_shard(args)?))
        } else if args.eat("BEGIN") {
            Ok(Self::Begin(plan(args)?, optional_shard(args)?))
        } else if args.eat("GROW") {
            Ok(Self::Grow(args.choice(&TARGETS)?, step(args)?))
        } else if args.eat("PUT") {
            Ok(Self::Put(args.next()?.as_ref()))
        } else {
            Err(args.unexpected())
        }
    }

    /// The arguments after the key.
    pub fn to_args(self) -> Vec<Vec<u8>> {
        let shape =
            |Shape { capacity, lines, probes, bits }| format!("{capacity} {lines} {probes} {bits}");
        let plan = |Plan { seed, rate, expansion, start }, shard: Option<Shard>| {
            let shard = shard.map(|shard| format!(" SHARD {} {}", shard.index(), shard.count()));
            let start = match start {
                Start::Layer(first) => shape(first),
                Start::Exact { capacity } => format!("EXACT {capacity}"),
            };
            format!("{seed} {rate:e} {expansion} {start}{}", shard.unwrap_or_default())
        };
        let words = match self {
            Self::Create(creation, of, shard) => {
                format!("CREATE {} {}", word(&CREATIONS, creation), plan(of, shard))
            }
            Self::Begin(of, shard) => format!("BEGIN {}", plan(of, shard)),
            Self::Grow(target, Step::Layer(by)) => {
                format!("GROW {} {}", word(&TARGETS, target), shape(by))
            }
            Self::Grow(target, Step::Pages(pages)) => {
                format!("GROW {} PAGES {pages}", word(&TARGETS, target))
            }
            Self::Grow(target, Step::DropBitmap) => {
                format!("GROW {} BLOOM", word(&TARGETS, target))
            }
            Self::Put(item) => return vec![b"PUT".into(), item.into()],
        };
        words.split(' ').map(Vec::from).collect()
    }
}

fn word<T: PartialEq>(words: &[(&'static str, T)], meaning: T) -> &'static str {
    words.iter().find(|(_, known)| *known == meaning).expect("every meaning has a word").0
}

pub(super) fn shard<A: AsRef<[u8]>>(args: &mut Args<A>) -> Result<Shard, Error> {
    let index = args.integer("shard index", 0..=u64::from(u16::MAX) - 1)?;
    let count: u16 = args.integer("shard count", 1..=u16::MAX.into())?;
    Shard::new(index, count).ok_or(Error::Range {
        name: "shard index",
        min: 0,
        max: (count - 1).into(),
    })
}

pub(super) fn expansion<A: AsRef<[u8]>>(args: &mut Args<A>) -> Result<u16, Error> {
    args.integer("expansion", 0..=MAX_EXPANSION.into())
}

fn optional_shard<A: AsRef<[u8]>>(args: &mut Args<A>) -> Result<Option<Shard>, Error> {
    args.eat("SHARD").then(|| shard(args)).transpose()
}

fn plan<A: AsRef<[u8]>>(args: &mut Args<A>) -> Result<Plan, Error> {
    let (seed, rate) = (args.integer("seed", 0..=u64::MAX)?, args.rate()?);
    let expansion = expansion(args)?;
    let start = match args.eat("EXACT") {
        true => Start::Exact { capacity: args.integer("capacity", 1..=MAX_CAPACITY)? },
        false => Start::Layer(shape(args)?),
    };
    let plan = Plan { seed, rate, expansion, start };
    plan.is_valid().then_some(plan).ok_or(Error::Rate)
}

fn step<A: AsRef<[u8]>>(args: &mut Args<A>) -> Result<Step, Error> {
    match args.eat("PAGES") {
        true => args.integer("pages", 1..=MAX_PAGES.into()).map(Step::Pages),
        false if args.eat("BLOOM") => Ok(Step::DropBitmap),
        false => shape(args).map(Step::Layer),
    }
}

fn shape<A: AsRef<[u8]>>(args: &mut Args<A>) -> Result<Shape, Error> {
    let Shape { capacity, lines, probes, bits } = Shape::LARGEST;
    Ok(Shape {
        capacity: args.integer("capacity", 1..=capacity)?,
        lines: args.integer("lines", 1..=lines.into())?,
        probes: args.integer("probes", 1..=probes.into())?,
        bits: args.integer("bits", 1..=bits.into())?,
    })
}
