//! Whether a filter fits. The allocator cannot say: it grants far more than the machine has, and
//! kills the server when it fails.

use super::ffi::{self, Ctx};
use cacheguard_core::filter::{Generation, Origin, Params, Refusal, Room};
use cacheguard_core::protocol::Options;
use std::cell::Cell;

pub struct ServerRoom<'a> {
    ctx: &'a Ctx,
    max_filter_bytes: u64,
    /// What this command has been granted, which the total of all filters does not show yet.
    granted: Cell<u64>,
    /// What the command frees if it succeeds.
    replaced_bytes: u64,
}

impl<'a> ServerRoom<'a> {
    pub fn new(ctx: &'a Ctx, max_filter_bytes: u64) -> Self {
        Self { ctx, max_filter_bytes, granted: Cell::new(0), replaced_bytes: 0 }
    }

    pub fn replacing(self, replaced_bytes: u64) -> Self {
        Self { replaced_bytes, ..self }
    }

    /// A new generation with a random seed.
    pub fn generation(&self, options: Options, params: Params) -> Result<Generation, Refusal> {
        Generation::new(options.plan(params, ffi::random())?, self)
    }

    /// The room for layers that an add asks for. In a replay there is none: the primary's
    /// decisions have come before the add.
    pub fn for_growth(self) -> impl Room {
        struct Growth<'a>(ServerRoom<'a>);
        impl Room for Growth<'_> {
            fn admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal> {
                match self.0.ctx.origin() {
                    Origin::Client => self.0.admit(held_bytes, more_bytes),
                    Origin::Replay => Err(Refusal::Full),
                }
            }

            fn would_admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal> {
                let granted = self.0.granted.get();
                self.admit(held_bytes, more_bytes).inspect(|()| self.0.granted.set(granted))
            }
        }
        Growth(self)
    }

    fn fits_under_maxmemory(&self, bytes: u64) -> bool {
        let being_freed = ffi::bytes_being_freed();
        let Some(memory) = self.ctx.memory() else { return true };
        // A healthy evicting cache is always full, and makes room by itself.
        if memory.evicts {
            return ffi::total_filter_bytes() + bytes <= memory.max_bytes / 2 + self.replaced_bytes;
        }
        let fits = |used_bytes: u64| used_bytes + bytes <= memory.max_bytes + self.replaced_bytes;
        match (fits(memory.used_bytes), fits(memory.used_bytes.saturating_sub(being_freed))) {
            // The answer hangs on how far the frees have come, which only their end tells.
            (false, true) => {
                ffi::wait_for_frees();
                self.ctx.memory().is_none_or(|memory| fits(memory.used_bytes))
            }
            (fits_now, _) => fits_now,
        }
    }
}

impl Room for ServerRoom<'_> {
    fn admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal> {
        let granted = self.granted.get() + more_bytes;
        // What a primary or a file holds must be taken, whatever this node's limits.
        if self.ctx.origin() == Origin::Client {
            if held_bytes + more_bytes > self.max_filter_bytes {
                return Err(Refusal::TooLarge);
            }
            if !self.fits_under_maxmemory(granted) {
                return Err(Refusal::NoMemory);
            }
        }
        if !ffi::system_can_map(granted) {
            return Err(Refusal::NoMemory);
        }
        self.granted.set(granted);
        Ok(())
    }
}
