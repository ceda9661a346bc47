//! The generation that a rebuild fills.

use super::adding::{Growth, WhenFull};
use super::batches::Batches;
use super::generation::Generation;
use super::room::Room;
use super::trust::Doubt;

#[derive(Clone)]
pub struct Build {
    pub generation: Generation,
    /// Items that loads have brought. Like the fields below it is local to a node.
    pub(super) received: u64,
    pub(super) batches: Batches,
    /// No setting excuses this one: the loader's acknowledged batches may be among the lost writes.
    pub(super) doubt: Option<Doubt>,
    /// When it was first seen idle since its last load.
    pub(super) idle_since_ms: Option<u64>,
}

impl Build {
    pub(super) fn new(generation: Generation) -> Self {
        let batches = Batches::default();
        Self { generation, received: 0, batches, doubt: None, idle_since_ms: None }
    }

    /// Takes an add that was sent to the live generation.
    #[inline(never)]
    pub(super) fn add<'a>(
        &mut self,
        items: impl Iterator<Item = &'a [u8]>,
        room: &dyn Room,
    ) -> Growth {
        self.generation.add(items, WhenFull::Overfill, room, |_| {})
    }

    pub(super) fn bytes(&self) -> u64 {
        size_of::<Self>() as u64 + self.generation.bytes() + self.batches.bytes()
    }
}
