//! The first chunk's payload: everything about a filter but its lines and deletions.

use super::{Damage, Reader};
use crate::filter::lines::Lines;
use crate::filter::{Build, Doubt, Filter, Generation, Plan, Shape, Shard, Trust, Unlimited};

const BLOCKED_BLOOM: u8 = 0;

const SETTINGS: u8 = 1;
const FOLLOWER: u8 = 2;
/// A section with this tag or a higher one may be dropped.
const FIRST_OPTIONAL: u8 = 128;

/// What the guard's side stores with a filter, in forms of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GuardSections {
    pub settings: Vec<u8>,
    /// Empty for a filter that nobody follows.
    pub follower: Vec<u8>,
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
    for (tag, bytes) in [(SETTINGS, &guard.settings), (FOLLOWER, &guard.follower)] {
        if !bytes.is_empty() {
            out.push(tag);
            out.extend((bytes.len() as u32).to_le_bytes());
            out.extend(bytes);
        }
    }
    out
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
    let filter = Filter {
        live,
        build: build.map(|generation| Box::new(Build::new(generation))),
        shard,
        trust: Trust { enforced: enforced == 1, doubt },
        sized: sized == 1,
    };
    let mut guard = GuardSections::default();
    if version == 1 {
        guard.settings = reader.0.into();
        return Ok((filter, guard));
    }
    let mut last_tag = 0;
    while let Ok([tag]) = reader.take() {
        let len = reader.u32()?;
        let bytes = reader.bytes(len as usize)?;
        match tag {
            _ if tag <= last_tag || bytes.is_empty() => return Err(Damage::Malformed),
            SETTINGS => guard.settings = bytes.into(),
            FOLLOWER => guard.follower = bytes.into(),
            FIRST_OPTIONAL.. => {}
            _ => return Err(Damage::UnknownSection(tag)),
        }
        last_tag = tag;
    }
    Ok((filter, guard))
}

fn read_generation(reader: &mut Reader) -> Result<Generation, Damage> {
    let (seed, rate) = (reader.u64()?, f64::from_bits(reader.u64()?));
    let (expansion, layers) = (reader.u16()?, reader.u16()?);
    let mut generation = None;
    for number in 0..usize::from(layers) {
        let [BLOCKED_BLOOM] = reader.take()? else { return Err(Damage::Malformed) };
        let (capacity, lines) = (reader.u64()?, reader.u32()?);
        let [probes, bits] = reader.take()?;
        let shape = Shape { capacity, lines, probes, bits };
        let plan = Plan { seed, rate, expansion, first: shape };
        if !plan.is_valid() {
            return Err(Damage::Malformed);
        }
        let generation = generation.get_or_insert_with(|| Generation::without_layers(plan));
        generation
            .push_layer_with(shape, &Unlimited, Lines::unallocated)
            .map_err(Damage::Refused)?;
        generation.layers[number].items = reader.u64()?;
    }
    generation.ok_or(Damage::Malformed)
}
