//! The first chunk's payload: everything about a filter but its lines, deletions and pages.

use super::chunk::{Damage, Reader};
use crate::filter::build::Build;
use crate::filter::exact::IdSet;
use crate::filter::filter::Filter;
use crate::filter::following::{Followed, Following};
use crate::filter::generation::{Generation, MAX_PAGES};
use crate::filter::layer::Layer;
use crate::filter::room::Unlimited;
use crate::filter::shard::Shard;
use crate::filter::sizing::Shape;
use crate::filter::trust::{Doubt, Trust};

const BLOCKED_BLOOM: u8 = 0;

const SETTINGS: u8 = 1;
const FOLLOWER: u8 = 2;
const EXACT_SETS: u8 = 3;
/// A section with this tag or a higher one may be dropped.
const FIRST_OPTIONAL: u8 = 128;

/// What the guard's side stores with a filter, in forms of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GuardSections {
    pub settings: Vec<u8>,
}

pub fn write(filter: &Filter, doubt: Option<Doubt>, guard: &GuardSections) -> Vec<u8> {
    let doubt = doubt.map_or(0, |doubt| doubt as u8);
    let mut out = vec![filter.trust.enforced.into(), filter.sized.into(), doubt];
    out.extend(filter.shard.map_or(0, Shard::index).to_le_bytes());
    out.extend(filter.shard.map_or(0, Shard::count).to_le_bytes());
    out.push(filter.generations().count() as u8);
    for generation in filter.generations() {
        out.extend(generation.seed.to_le_bytes());
        out.extend(generation.rate.to_le_bytes());
        out.extend(generation.expansion.to_le_bytes());
        out.extend((generation.layers.len() as u16).to_le_bytes());
        for layer in &generation.layers {
            let shape = layer.shape();
            out.push(BLOCKED_BLOOM);
            out.extend(shape.capacity.to_le_bytes());
            out.extend(shape.lines.to_le_bytes());
            out.extend([shape.probes, shape.bits]);
            out.extend(layer.items.to_le_bytes());
        }
    }
    let follower = filter.followed().map(Followed::to_bytes).unwrap_or_default();
    let exact_sets = write_exact_sets(filter);
    for (tag, bytes) in
        [(SETTINGS, &guard.settings), (FOLLOWER, &follower), (EXACT_SETS, &exact_sets)]
    {
        if !bytes.is_empty() {
            out.push(tag);
            out.extend((bytes.len() as u32).to_le_bytes());
            out.extend(bytes);
        }
    }
    out
}

fn write_exact_sets(filter: &Filter) -> Vec<u8> {
    let mut out = Vec::new();
    for generation in filter.generations() {
        out.push(generation.is_exact().into());
        if let Some(ids) = &generation.ids {
            out.extend(ids.capacity.to_le_bytes());
            out.extend(ids.max_pages.to_le_bytes());
            out.push(ids.spilled.is_some().into());
            let ends = ids.spilled.iter().flat_map(|pages| [pages.start(), pages.end()]);
            out.extend(ends.flat_map(|end| end.to_le_bytes()));
        }
    }
    if filter.generations().any(Generation::is_exact) { out } else { Vec::new() }
}

/// The filter, with none of its lines allocated.
pub fn read(version: u8, payload: &[u8]) -> Result<(Filter, GuardSections), Damage> {
    let mut reader = Reader(payload);
    let [enforced @ 0..=1, sized @ 0..=1, doubt] = reader.take()? else {
        return Err(Damage::Malformed);
    };
    let doubt = match doubt {
        0 => None,
        _ => Some(
            Doubt::ALL.into_iter().find(|&known| known as u8 == doubt).ok_or(Damage::Malformed)?,
        ),
    };
    let shard = match (reader.u16()?, reader.u16()?) {
        (0, 0) => None,
        (index, count) => Some(Shard::new(index, count).ok_or(Damage::Malformed)?),
    };
    let [generations @ 1..=2] = reader.take()? else { return Err(Damage::Malformed) };
    let live = read_generation(&mut reader)?;
    let build = (generations == 2).then(|| read_generation(&mut reader)).transpose()?;
    let mut filter = Filter {
        live,
        build: build.map(|generation| Box::new(Build::new(generation))),
        shard,
        trust: Trust { enforced: enforced == 1, doubt },
        sized: sized == 1,
        following: None,
    };
    let guard = match version {
        1 => GuardSections { settings: reader.0.into() },
        _ => read_sections(reader, &mut filter)?,
    };
    let is_valid = |it: &Generation| (it.is_exact() || it.layers() > 0) && it.plan().is_valid();
    if !filter.generations().all(is_valid) {
        return Err(Damage::Malformed);
    }
    Ok((filter, guard))
}

fn read_sections(mut reader: Reader, filter: &mut Filter) -> Result<GuardSections, Damage> {
    let (mut guard, mut last_tag) = (GuardSections::default(), 0);
    while let Ok([tag]) = reader.take() {
        let len = reader.u32()?;
        let bytes = reader.bytes(len as usize)?;
        match tag {
            _ if tag <= last_tag || bytes.is_empty() => return Err(Damage::Malformed),
            SETTINGS => guard.settings = bytes.into(),
            FOLLOWER => {
                let followed = Followed::parse(bytes).ok_or(Damage::Malformed)?;
                filter.following = Some(Following::restored(followed));
            }
            EXACT_SETS => read_exact_sets(Reader(bytes), filter)?,
            FIRST_OPTIONAL.. => {}
            _ => return Err(Damage::UnknownSection(tag)),
        }
        last_tag = tag;
    }
    Ok(guard)
}

fn read_exact_sets(mut reader: Reader, filter: &mut Filter) -> Result<(), Damage> {
    for generation in filter.generations_mut() {
        if reader.flag()? {
            let mut ids = IdSet::new(reader.u64()?, generation.seed);
            ids.max_pages = reader.u32()?;
            ids.spilled = if reader.flag()? { Some(reader.u64()?..=reader.u64()?) } else { None };
            if ids.max_pages > MAX_PAGES || ids.spilled.as_ref().is_some_and(|it| it.is_empty()) {
                return Err(Damage::Malformed);
            }
            generation.ids = Some(Box::new(ids));
        }
    }
    let is_canonical = reader.0.is_empty() && filter.generations().any(Generation::is_exact);
    is_canonical.then_some(()).ok_or(Damage::Malformed)
}

fn read_generation(reader: &mut Reader) -> Result<Generation, Damage> {
    let (seed, rate) = (reader.u64()?, f64::from_bits(reader.u64()?));
    let (expansion, layers) = (reader.u16()?, reader.u16()?);
    let mut generation = Generation::empty(seed, rate, expansion);
    for number in 0..usize::from(layers) {
        let [BLOCKED_BLOOM] = reader.take()? else { return Err(Damage::Malformed) };
        let (capacity, lines) = (reader.u64()?, reader.u32()?);
        let [probes, bits] = reader.take()?;
        let shape = Shape { capacity, lines, probes, bits };
        if !shape.is_valid() {
            return Err(Damage::Malformed);
        }
        generation
            .push_layer_with(shape, &Unlimited, Layer::unallocated)
            .map_err(Damage::Refused)?;
        generation.layers[number].items = reader.u64()?;
    }
    Ok(generation)
}
