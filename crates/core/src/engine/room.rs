//! Whether a filter fits. The allocator cannot say: it grants far more than the machine has, and
//! kills the server when it fails.

use super::call::Host;
use super::state::Config;
use crate::filter::{Generation, Origin, Params, Refusal, Room};
use crate::protocol::Options;
use std::cell::Cell;

pub struct ServerRoom<'a, H> {
    host: &'a H,
    max_filter_bytes: u64,
    /// What this command has been granted, which the total of all filters does not show yet.
    granted: Cell<u64>,
    /// What the command frees if it succeeds.
    replaced_bytes: u64,
}

impl<'a, H: Host> ServerRoom<'a, H> {
    #[inline]
    pub fn new(host: &'a H, config: &Config) -> Self {
        let max_filter_bytes = config.max_filter_bytes;
        Self { host, max_filter_bytes, granted: Cell::new(0), replaced_bytes: 0 }
    }

    pub(super) fn replacing(self, replaced_bytes: u64) -> Self {
        Self { replaced_bytes, ..self }
    }

    /// A new generation with a random seed.
    pub(super) fn generation(
        &self,
        options: Options,
        params: Params,
    ) -> Result<Generation, Refusal> {
        Generation::new(options.plan(params, self.host.random())?, self)
    }

    /// The room for layers that an add asks for. In a replay there is none: the primary's
    /// decisions have come before the add.
    #[inline]
    pub(super) fn for_growth(self) -> GrowthRoom<'a, H> {
        GrowthRoom(self)
    }
}

impl<H: Host> Room for ServerRoom<'_, H> {
    fn admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal> {
        let granted = self.granted.get() + more_bytes;
        // What a primary or a file holds must be taken, whatever this node's limits.
        if self.host.origin() == Origin::Client {
            if held_bytes + more_bytes > self.max_filter_bytes {
                return Err(Refusal::TooLarge);
            }
            if !self.host.fits(granted, self.replaced_bytes) {
                return Err(Refusal::NoMemory);
            }
        }
        if !self.host.can_allocate(granted) {
            return Err(Refusal::NoMemory);
        }
        self.granted.set(granted);
        Ok(())
    }
}

pub(super) struct GrowthRoom<'a, H>(ServerRoom<'a, H>);

impl<H: Host> Room for GrowthRoom<'_, H> {
    fn admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal> {
        match self.0.host.origin() {
            Origin::Client => self.0.admit(held_bytes, more_bytes),
            Origin::Replay => Err(Refusal::Full),
        }
    }

    fn would_admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal> {
        let granted = self.0.granted.get();
        self.admit(held_bytes, more_bytes).inspect(|()| self.0.granted.set(granted))
    }
}
