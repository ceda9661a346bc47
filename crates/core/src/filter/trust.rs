//! Whether a filter's "no" is evidence that a row does not exist.

/// Whether a command is this node's own decision or a replay of another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    /// From a primary or an AOF: applied without checks, and no ground for trust.
    Replay,
}

/// Why a filter may lack an add. The numbers are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// It came from an RDB, an AOF, RESTORE, chunks or a primary.
    Restored = 1,
    /// The node became a primary or a replica.
    RoleChanged = 2,
    CreatedByAdd = 3,
    /// It is, or has been, under another name or in another database.
    Moved = 4,
    RefusedAdd = 5,
    /// Its writers may have left their adds to the follower.
    Unfollowed = 6,
}

impl Doubt {
    pub(super) const ALL: [Self; 6] = [
        Self::Restored,
        Self::RoleChanged,
        Self::CreatedByAdd,
        Self::Moved,
        Self::RefusedAdd,
        Self::Unfollowed,
    ];

    /// Whether only the newest writes are in question, so that a set that never changes is whole.
    fn is_about_lost_writes(self) -> bool {
        matches!(self, Self::Restored | Self::RoleChanged)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Warming,
    Enforcing,
    Suspect,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trust {
    /// The user has declared the filter complete. Replicated.
    pub enforced: bool,
    /// Local to a node, but saved, so that `trust-restored-filters` cannot excuse a known gap.
    pub(super) doubt: Option<Doubt>,
}

impl Trust {
    /// The trust in a filter that is declared complete now. That word holds only on the node that
    /// took it: a replica may yet miss an add.
    pub(super) fn complete(enforced: bool, origin: Origin) -> Self {
        Self { enforced, doubt: (origin == Origin::Replay).then_some(Doubt::Restored) }
    }

    pub(super) fn cast_doubt(&mut self, doubt: Doubt) {
        if self.doubt.is_none_or(Doubt::is_about_lost_writes) {
            self.doubt = Some(doubt);
        }
    }

    pub fn doubt(self, trust_restored: bool) -> Option<Doubt> {
        self.doubt.filter(|doubt| !(trust_restored && doubt.is_about_lost_writes()))
    }

    pub fn state(self, trust_restored: bool) -> State {
        match (self.enforced, self.doubt(trust_restored)) {
            (false, _) => State::Warming,
            (true, None) => State::Enforcing,
            (true, Some(_)) => State::Suspect,
        }
    }
}
