//! Who decides on memory.

/// Why a filter cannot be made, or cannot take one more item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It does not scale, and holds its capacity.
    Full,
    TooManyLayers,
    /// It would pass the limit on one generation.
    TooLarge,
    /// It does not fit in the server's memory.
    NoMemory,
}

/// Decides on memory before any is allocated.
pub trait Room {
    /// May a generation that takes `held_bytes` have `more_bytes`? A yes grants them.
    fn admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal>;

    /// The same question, with nothing granted. A room that keeps count must override it.
    fn would_admit(&self, held_bytes: u64, more_bytes: u64) -> Result<(), Refusal> {
        self.admit(held_bytes, more_bytes)
    }
}

/// Room for whatever the format can describe.
pub struct Unlimited;

impl Room for Unlimited {
    fn admit(&self, _: u64, _: u64) -> Result<(), Refusal> {
        Ok(())
    }
}
