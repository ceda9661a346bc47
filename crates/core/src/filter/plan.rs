//! Everything that decides a new generation, and so everything that a replica must be told.

use super::room::Refusal;
use super::sizing::{self, MAX_CAPACITY, MAX_EXPANSION, Params, Shape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub seed: u64,
    pub rate: f64,
    pub expansion: u16,
    pub start: Start,
}

/// What a generation starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Layer(Shape),
    /// An empty bitmap and no layer.
    Exact {
        capacity: u64,
    },
}

impl Plan {
    /// A Bloom filter.
    pub fn new(params: Params, seed: u64) -> Result<Self, Refusal> {
        let rate = params.effective_rate();
        let share = sizing::share_of_rate(0, params.expansion > 0);
        let start = Start::Layer(Shape::plan(params.capacity, rate * share)?);
        Ok(Self { seed, rate, expansion: params.expansion, start })
    }

    /// An exact set, which always scales.
    pub fn exact(params: Params, seed: u64) -> Self {
        let expansion = match params.expansion {
            0 => Params::DEFAULT.expansion,
            expansion => expansion,
        };
        let start = Start::Exact { capacity: params.capacity };
        Self { seed, rate: params.effective_rate(), expansion, start }
    }

    pub fn is_valid(&self) -> bool {
        let can_start = match self.start {
            Start::Layer(shape) => shape.is_valid(),
            Start::Exact { capacity } => {
                (1..=MAX_CAPACITY).contains(&capacity) && self.expansion > 0
            }
        };
        can_start && sizing::is_effective_rate(self.rate) && self.expansion <= MAX_EXPANSION
    }
}
