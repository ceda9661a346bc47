//! A run of chunks. An input is each chunk's length in two bytes, then the chunk without its
//! checksum, which is added here so that changes reach the code behind it.

use super::forge;
use cacheguard_core::filter::stored::{Chunk, Damage, Dump, Progress, Restore};
use cacheguard_core::filter::{
    Creation, Filter, Generation, Origin, Params, Plan, Refusal, Room, Shard, State, WhenFull,
};
use cacheguard_core::guard::{Guarded, Node, Settings};
use cacheguard_core::model::Machine;
use cacheguard_core::protocol::reply;

/// The most that a generation may take here.
pub const CAP_BYTES: u64 = 1 << 15;

const CAPPED: UpTo = UpTo(CAP_BYTES);

struct UpTo(u64);

impl Room for UpTo {
    fn admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal> {
        if held_bytes + more_bytes <= self.0 { Ok(()) } else { Err(Refusal::TooLarge) }
    }
}

/// Filters with and without growth, deletions, a build, a shard and settings, and exact
/// sets with ids that fit and ids that spill.
pub fn samples() -> Vec<Guarded> {
    let sample = |traits: u64| {
        let has = |bit: u64| traits >> bit & 1 == 1;
        let generation = |seed| {
            let params = Params { rate: 0.01, capacity: 8, expansion: if has(0) { 2 } else { 0 } };
            let plan = if has(4) { Ok(Plan::exact(params, seed)) } else { Plan::new(params, seed) };
            Generation::new(plan.expect("a plan"), &CAPPED).expect("room")
        };
        let shard = Shard::new(1, 3).filter(|_| has(1));
        let mut filter = Filter::new(generation(traits), shard, Creation::Reserved);
        if has(2) {
            filter.begin(generation(!traits), Origin::Client);
        }
        filter.add(b"abcdefghijklmnopqrstuvwxyz".chunks(1), WhenFull::Overfill, &CAPPED, |_| {});
        if has(4) {
            filter.add([&b"7"[..]].into_iter(), WhenFull::Overfill, &CAPPED, |_| {});
            filter.add([&b"70000"[..]].into_iter(), WhenFull::Overfill, &UpTo(0), |_| {});
        }
        filter.live.delete(b"abc".chunks(1).filter(|_| has(3)), u64::MAX);
        filter.enforce_by_force(Origin::Client);
        let mut guarded = Guarded::new(filter);
        let settings = [("jitter", "5"), ("item-format", "int"), ("item-max", "99")];
        let settings = settings.map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let settings = Settings::default().with(settings.into_iter().filter(|_| has(1)));
        guarded.set_settings(settings.expect("valid settings"));
        guarded
    };
    (0..16).chain([16, 29, 31]).map(sample).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let frame = |chunk: &Vec<u8>| {
        let body = forge::body(chunk);
        [&(body.len() as u16).to_le_bytes(), body].concat()
    };
    let mut dumps: Vec<_> = samples().iter().map(|sample| bytes(sample.dump())).collect();
    // A small filter's own dump never splits its lines or its deletions.
    let header = forge::header(&[3]);
    let deleted = [5_u128, 9 << 104].map(u128::to_le_bytes);
    let parts: [(u64, u64, &[u8]); 5] = [
        (0, 1, &header),
        (1, 2, &[1; 64]),
        (2, 4, &[2; 128]),
        (4, 6, &deleted[0]),
        (6, forge::END, &deleted[1]),
    ];
    dumps.push(parts.map(|(from, to, payload)| forge::chunk(&header, from, to, payload)).into());
    dumps.iter().map(|dump| dump.iter().flat_map(frame).collect()).collect()
}

/// Says whether the chunks made a whole filter.
pub fn check(mut input: &[u8]) -> bool {
    let mut chunks = std::iter::from_fn(|| {
        let (len, rest) = input.split_first_chunk()?;
        let body;
        (body, input) = rest.split_at(rest.len().min(u16::from_le_bytes(*len).into()));
        Some(forge::seal(body))
    });
    let Some(Ok(mut restore)) = chunks.next().map(|first| start(&first)) else { return false };
    for chunk in chunks.take(8) {
        let before = bytes(restore.dump());
        match Chunk::parse(&chunk).and_then(|chunk| restore.push(chunk)) {
            Ok(Progress::Complete) => return Guarded::restored(restore).map(exercise).is_ok(),
            Ok(Progress::More) => {}
            Err(_) => assert!(bytes(restore.dump()) == before, "a refusal changes nothing"),
        }
    }
    // A server may save while a restore is half done.
    let saved = bytes(restore.dump());
    assert!(bytes(load(&saved).dump()) == saved, "a half-restored filter is saved as it is");
    false
}

pub fn start(first: &[u8]) -> Result<Restore, Damage> {
    let restore = Restore::start(Chunk::parse(first)?, &CAPPED)?;
    assert!(
        restore.layout().generations().all(|generation| generation.granted_bytes() <= CAP_BYTES)
    );
    Ok(restore)
}

fn bytes(dump: Dump) -> Vec<Vec<u8>> {
    dump.chunks().map(|(_, chunk)| chunk).collect()
}

fn load(chunks: &[Vec<u8>]) -> Restore {
    let mut restore = start(&chunks[0]).expect("our own header is accepted");
    for chunk in &chunks[1..] {
        Chunk::parse(chunk).and_then(|chunk| restore.push(chunk)).expect("and our own chunk");
    }
    restore
}

/// Saves and loads a filter, which must come back with the same digest.
pub fn reload(guarded: &Guarded) -> Guarded {
    let again = Guarded::restored(load(&bytes(guarded.dump()))).expect("and our own settings");
    let digest = |of: &Guarded| bytes(of.dump().without_local_state());
    assert!(digest(&again) == digest(guarded), "the filter changed on the way");
    again
}

/// Whatever was accepted must work as a filter: in doubt, taking adds, and fit to be saved.
pub fn exercise(mut guarded: Guarded) {
    assert_ne!(guarded.filter.trust().state(false), State::Enforcing);
    let items = b"0123456789".chunks(1);
    guarded.filter.live.delete(items.clone().take(3), u64::MAX);
    guarded.filter.add(items.clone(), WhenFull::Overfill, &CAPPED, |_| {});

    let stats = Node::new(0).gate(Some(&mut guarded)).stats(1000, &Machine::default());
    reply::stats(&stats, Some(&guarded.filter), None);
    reply::info(&guarded.filter, guarded.bytes(), None);
    let rate = guarded.filter.live.estimated_rate();
    assert!((0.0..=1.0 + 1e-9).contains(&rate), "an estimated rate of {rate}");
    if let Ok(params) = guarded.filter.build_params(None, None, None) {
        assert!(Plan::new(params, 0).ok().is_none_or(|plan| plan.is_valid()), "{params:?}");
    }
    for generation in reload(&guarded).filter.generations() {
        generation.may_contain_each(items.clone(), |found| assert!(found, "an add was lost"));
    }
}
