use crate::filter::stored::{Chunk, Dump, Progress, Restore};
use crate::filter::*;

/// Room for a generation of this many bytes.
pub struct UpTo(pub u64);

impl Room for UpTo {
    fn admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal> {
        (held_bytes + more_bytes <= self.0).then_some(()).ok_or(Refusal::NoMemory)
    }
}

pub fn generation(params: Params, exact: bool, seed: u64) -> Generation {
    let plan = if exact { Plan::exact(params, seed) } else { Plan::new(params, seed).unwrap() };
    Generation::new(plan, &Unlimited).unwrap()
}

pub fn reserve(params: Params, exact: bool) -> Filter {
    Filter::new(generation(params, exact, 1), None, Creation::Reserved)
}

pub fn spell<T: ToString>(ids: impl IntoIterator<Item = T>) -> Vec<String> {
    ids.into_iter().map(|id| id.to_string()).collect()
}

pub fn bytes(items: &[String]) -> impl Iterator<Item = &[u8]> + Clone {
    items.iter().map(String::as_bytes)
}

pub fn add(filter: &mut Filter, items: &[String], room: &dyn Room) -> AddReport {
    filter.add(bytes(items), WhenFull::Refuse, room, |_| {})
}

pub fn answers(filter: &Filter, items: &[String]) -> Vec<bool> {
    let mut answers = vec![];
    filter.live.may_contain_each(bytes(items), |yes| answers.push(yes));
    answers
}

pub fn found(filter: &Filter, items: &[String]) -> usize {
    answers(filter, items).into_iter().filter(|&yes| yes).count()
}

pub fn dump(filter: &Filter) -> Dump<'_> {
    Dump::new(filter, Default::default()).without_local_state()
}

pub fn chunks(filter: &Filter) -> Vec<Vec<u8>> {
    dump(filter).chunks().map(|(_, chunk)| chunk).collect()
}

pub fn restore(chunks: &[Vec<u8>]) -> (Restore, Progress) {
    let mut restore = Restore::start(Chunk::parse(&chunks[0]).unwrap(), &Unlimited).unwrap();
    let progress =
        chunks[1..].iter().map(|chunk| restore.push(Chunk::parse(chunk).unwrap()).unwrap());
    let progress = progress.fold(Progress::More, |_, progress| progress);
    (restore, progress)
}
