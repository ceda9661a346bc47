//! What a followed filter holds. [`crate::follow`] has the design.
//!
//! Its section of the stored format, with little-endian numbers:
//!
//! ```text
//! source u64, deletions u64, owes a sweep u8, switched off u8,
//! then 1 and the position, or 0 and why there is none, to the end
//! ```

use super::trust::Doubt;

/// What a filter holds once a follower has claimed it.
#[derive(Clone, Debug, Default)]
pub struct Following {
    /// `None` until the follower has a stream: a set-up that fails leaves the filter as it was.
    pub(super) stored: Option<Followed>,
    pub(super) claim: Option<Claim>,
    /// The filter had every row that was visible at this time.
    pub(super) complete_at_ms: Option<u64>,
    pub(super) rebuild: Asked,
}

/// The part that is replicated and saved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Followed {
    /// A hash of what it follows.
    pub source: u64,
    /// Up to where it has every add and invalidation, or why it needs a rebuild first.
    pub position: Result<Vec<u8>, String>,
    pub owes_sweep: bool,
    /// Rows deleted since the last rebuild. Their items stay.
    pub deletions: u64,
    /// Someone said `PBF.ENFORCE OFF`, which no rebuild overrules.
    pub(super) is_off: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub(super) id: u64,
    pub(super) follower: u64,
    /// The number of the last batch.
    pub(super) step: u64,
    pub(super) heard_at_ms: u64,
}

/// Whether someone waits for a rebuild.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Asked {
    #[default]
    No,
    Yes,
    /// And the running build began after they asked.
    Begun,
}

/// Why a filter that is complete should be rebuilt. The numbers are part of `GUARD.FEED`'s reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wear {
    Asked = 1,
    Deletions = 2,
    Growth = 3,
}

impl Wear {
    pub const ALL: [Self; 3] = [Self::Asked, Self::Deletions, Self::Growth];

    pub fn cause(self) -> &'static str {
        match self {
            Self::Asked => "pbf rebuild asked for it",
            Self::Deletions => "many of its rows were deleted",
            Self::Growth => "it has outgrown its capacity",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowRefusal {
    /// The command is not for a followed filter.
    Followed,
    NotFollowed,
    /// A follower is at work on it.
    Taken,
    /// The claim is void, or the batch is not the next.
    Unclaimed,
}

/// Whether a batch is to be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Next,
    /// It was the last one, sent again for want of a reply.
    Again,
}

impl Followed {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let numbers = [self.source, self.deletions].map(u64::to_le_bytes);
        let flags = [self.owes_sweep, self.is_off, self.position.is_ok()].map(u8::from);
        let rest = self.position.as_ref().map_or_else(|cause| cause.as_bytes(), Vec::as_slice);
        [numbers.as_flattened(), &flags, rest].concat()
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let (source, bytes) = bytes.split_first_chunk()?;
        let (deletions, bytes) = bytes.split_first_chunk()?;
        let (&[owes_sweep @ 0..=1, is_off @ 0..=1, has_position @ 0..=1], rest) =
            bytes.split_first_chunk()?
        else {
            return None;
        };
        let is_plain = |cause: &&str| !cause.contains(char::is_control);
        Some(Self {
            source: u64::from_le_bytes(*source),
            position: match has_position {
                1 => Ok(rest.into()),
                _ => Err(str::from_utf8(rest).ok().filter(is_plain)?.into()),
            },
            owes_sweep: owes_sweep == 1,
            deletions: u64::from_le_bytes(*deletions),
            is_off: is_off == 1,
        })
    }
}

impl Following {
    pub(super) fn restored(stored: Followed) -> Box<Self> {
        Box::new(Self { stored: Some(stored), ..Self::default() })
    }

    pub(super) fn bytes(&self) -> u64 {
        let position = self.stored.as_ref().map(|stored| &stored.position);
        let held =
            position.map_or(0, |position| position.as_ref().map_or_else(String::len, Vec::len));
        (size_of::<Self>() + held) as u64
    }

    /// Batches may have been lost, so the follower must ask where the filter is. One that has moved
    /// is now among cached keys that its position says nothing about.
    pub(super) fn cast_doubt(&mut self, doubt: Doubt) {
        (self.claim, self.complete_at_ms) = (None, None);
        if let Some(stored) = &mut self.stored {
            stored.owes_sweep |= doubt == Doubt::Moved;
        }
    }

    /// `PBF.ENFORCE`, or with `false` `PBF.ENFORCE OFF`. Says whether the filter is followed.
    pub(super) fn switch(&mut self, is_on: bool) -> bool {
        self.stored.as_mut().map(|stored| stored.is_off = !is_on).is_some()
    }

    pub(super) fn note_begin(&mut self) {
        if self.rebuild == Asked::Yes {
            self.rebuild = Asked::Begun;
        }
    }

    /// Says whether the new generation is to be enforced, if that is the follower's business.
    pub(super) fn note_commit(&mut self) -> Option<bool> {
        if self.rebuild == Asked::Begun {
            self.rebuild = Asked::No;
        }
        let stored = self.stored.as_mut()?;
        stored.deletions = 0;
        Some(!stored.is_off)
    }
}
