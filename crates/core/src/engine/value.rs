//! What a filter's key holds.

use crate::filter::stored::{Chunk, Damage, Dump, Progress, Restore};
use crate::filter::{Doubt, Filter, Generation, Refusal, Room};
use crate::guard::{Guarded, Settings};
use crate::protocol::Error;

/// A filter's key, which may be empty. If a command fills an empty one, the host stores it.
#[derive(Default)]
pub struct FilterKey(pub Option<Value>);

pub enum Value {
    Ready(Guarded),
    /// Some of its chunks have yet to arrive.
    Restoring(Box<Restore>),
}

impl FilterKey {
    /// The filter, where one that is still being restored counts as missing.
    #[inline]
    pub fn ready(&mut self) -> Option<&mut Guarded> {
        match &mut self.0 {
            Some(Value::Ready(guarded)) => Some(guarded),
            _ => None,
        }
    }

    /// The filter, where one that is still being restored is an error.
    #[inline]
    pub(super) fn optional(&mut self) -> Result<Option<&mut Guarded>, Error> {
        match &mut self.0 {
            Some(Value::Ready(guarded)) => Ok(Some(guarded)),
            Some(Value::Restoring(_)) => Err(Error::HalfRestored),
            None => Ok(None),
        }
    }

    /// The filter, where a missing one is an error too.
    #[inline]
    pub(super) fn required(&mut self) -> Result<&mut Guarded, Error> {
        self.optional()?.ok_or(Error::NotFound)
    }

    /// Takes a chunk after the first, or changes nothing.
    pub fn push(&mut self, chunk: Chunk, can_allocate: impl Fn(u64) -> bool) -> Result<(), Damage> {
        let Some(Value::Restoring(restore)) = &mut self.0 else { return Err(Damage::OutOfOrder) };
        // The header was admitted, but others may have taken the memory since.
        if !can_allocate(restore.most_bytes_for(chunk)) {
            return Err(Damage::Refused(Refusal::NoMemory));
        }
        if restore.push(chunk)? == Progress::Complete
            && let Some(Value::Restoring(restore)) = self.0.take()
        {
            self.0 = Some(Value::Ready(Guarded::restored(*restore).expect("checked at the start")));
        }
        Ok(())
    }

    /// A restore ends in doubt anyway.
    pub fn cast_doubt(&mut self, doubt: Doubt) {
        if let Some(guarded) = self.ready() {
            guarded.filter.cast_doubt(doubt);
        }
    }

    /// See [`Filter::note_arrival`].
    pub fn note_arrival(&mut self) {
        self.ready().into_iter().for_each(|guarded| guarded.filter.note_arrival());
    }

    /// The filter's bytes on the heap, once it is whole.
    #[inline]
    pub fn filter_bytes(&self) -> u64 {
        self.0.as_ref().map_or(0, |value| value.layout().bytes())
    }

    /// Whether the host must know its name, to list it and to drop an idle build. A plain Bloom
    /// filter does not pay for that.
    #[inline]
    pub fn needs_watching(&self) -> bool {
        self.0.as_ref().is_some_and(|value| {
            value.layout().trust().enforced
                || value.layout().followed().is_some()
                || value.generations().count() > 1
                || matches!(value, Value::Ready(guarded) if guarded.has_guard())
        })
    }
}

impl Value {
    /// Starts a restore from its first chunk.
    pub fn start(first: Chunk, room: &dyn Room) -> Result<Self, Damage> {
        let restore = Restore::start(first, room)?;
        Settings::from_stored(&restore.guard_sections().settings)?;
        Ok(Self::Restoring(Box::new(restore)))
    }

    /// For COPY.
    pub fn copy(&self, room: &dyn Room) -> Option<FilterKey> {
        self.generations().try_for_each(|it| room.admit(0, it.granted_bytes())).ok()?;
        let mut copy = FilterKey(Some(match self {
            Self::Ready(guarded) => Self::Ready(guarded.copy()),
            Self::Restoring(restore) => Self::Restoring(restore.clone()),
        }));
        copy.cast_doubt(Doubt::Moved);
        Some(copy)
    }

    pub fn dump(&self) -> Dump<'_> {
        match self {
            Self::Ready(guarded) => guarded.dump(),
            Self::Restoring(restore) => restore.dump(),
        }
    }

    #[inline]
    fn layout(&self) -> &Filter {
        match self {
            Self::Ready(guarded) => &guarded.filter,
            Self::Restoring(restore) => restore.layout(),
        }
    }

    /// The live generation, then the build's.
    #[inline]
    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        self.layout().generations()
    }

    /// The bytes on the heap, the guard's too.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Ready(guarded) => guarded.bytes(),
            Self::Restoring(restore) => size_of::<Restore>() as u64 + restore.layout().bytes(),
        }
    }
}
