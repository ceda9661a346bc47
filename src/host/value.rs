//! What a filter's key holds.

use super::ffi::{expect_writes, system_can_map};
use cacheguard_core::filter::stored::{Chunk, Damage, Dump, Progress, Restore};
use cacheguard_core::filter::{Doubt, Filter, Generation, Refusal, Room};
use cacheguard_core::guard::{Guarded, Settings};

pub enum Value {
    Whole(Guarded),
    /// Some of its chunks have yet to arrive.
    Partial(Box<Restore>),
}

impl Value {
    /// Starts a restore from its first chunk.
    pub fn start(first: Chunk, room: &dyn Room) -> Result<Self, Damage> {
        let restore = Restore::start(first, room)?;
        Settings::from_annex(&restore.guard_sections().settings)?;
        Ok(Self::Partial(Box::new(restore)))
    }

    /// Takes a later chunk. After [`Progress::Complete`], call [`Value::finish`].
    pub fn push(&mut self, chunk: Chunk) -> Result<Progress, Damage> {
        match self {
            // The header was admitted, but others may have taken the memory since.
            Self::Partial(restore) if !system_can_map(restore.most_bytes_for(chunk)) => {
                Err(Damage::Refused(Refusal::NoMemory))
            }
            Self::Partial(restore) => {
                let before = restore.layout().generations().flat_map(Generation::blocks).count();
                let progress = restore.push(chunk)?;
                let blocks = restore.layout().generations().flat_map(Generation::blocks);
                blocks.skip(before).for_each(expect_writes);
                Ok(progress)
            }
            Self::Whole(_) => Err(Damage::OutOfOrder),
        }
    }

    pub fn finish(self) -> Self {
        match self {
            Self::Partial(restore) => {
                Self::Whole(Guarded::restored(*restore).expect("checked at the start"))
            }
            whole => whole,
        }
    }

    #[inline]
    pub fn whole(&mut self) -> Option<&mut Guarded> {
        match self {
            Self::Whole(guarded) => Some(guarded),
            Self::Partial(_) => None,
        }
    }

    /// A restore ends in doubt anyway.
    pub fn cast_doubt(&mut self, doubt: Doubt) {
        if let Some(guarded) = self.whole() {
            guarded.filter.cast_doubt(doubt);
        }
    }

    /// For COPY.
    pub fn copy(&self, room: &dyn Room) -> Option<Self> {
        self.layout()
            .generations()
            .try_for_each(|generation| room.admit(0, generation.granted_bytes()))
            .ok()?;
        let mut copy = match self {
            Self::Whole(guarded) => Self::Whole(guarded.copy()),
            Self::Partial(restore) => Self::Partial(restore.clone()),
        };
        copy.cast_doubt(Doubt::Moved);
        Some(copy)
    }

    pub fn dump(&self) -> Dump<'_> {
        match self {
            Self::Whole(guarded) => guarded.dump(),
            Self::Partial(restore) => restore.dump(),
        }
    }

    #[inline]
    fn layout(&self) -> &Filter {
        match self {
            Self::Whole(guarded) => &guarded.filter,
            Self::Partial(restore) => restore.layout(),
        }
    }

    #[inline]
    pub fn has_build(&self) -> bool {
        self.layout().generations().count() > 1
    }

    /// The filter's bytes on the heap, once it is whole.
    #[inline]
    pub fn filter_bytes(&self) -> u64 {
        self.layout().bytes()
    }

    /// Those and the guard's.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Whole(guarded) => guarded.bytes(),
            Self::Partial(_) => size_of::<Restore>() as u64 + self.filter_bytes(),
        }
    }
}
