//! From what a table holds to the filter that it gets.

use cacheguard_core::filter::{Params, exact_is_smaller};
use std::ops::RangeInclusive;

/// So that a table that is still empty does not start with a filter that must grow at once.
const LEAST_CAPACITY: u64 = 1000;

/// What a new filter for a table must hold.
#[derive(Clone, Debug)]
pub struct Size {
    /// About how many items a scan will give.
    pub items: u64,
    /// From the least to the greatest, if each item is one integer and none is negative.
    pub ids: Option<RangeInclusive<u64>>,
}

/// For `PBF.BEGIN`.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// Over all shards.
    pub capacity: u64,
    pub exact: bool,
}

impl Size {
    /// Room for twice the table, as an exact set if that is smaller than a Bloom filter at `rate`.
    pub fn plan(&self, shards: u16, rate: Option<f64>) -> Plan {
        let (shards, rate) = (shards.max(1), rate.unwrap_or(Params::DEFAULT.rate));
        let capacity = (2 * self.items).max(LEAST_CAPACITY);
        match &self.ids {
            Some(ids) if exact_is_smaller(capacity, ids.clone(), shards, rate) => {
                // An exact set allocates nothing for its capacity, but only that lets it take ids
                // that come in no order. Each shard spans all of them.
                let span = (ids.end() - ids.start()) / 2 * u64::from(shards);
                Plan { capacity: capacity.max(span), exact: true }
            }
            _ => Plan { capacity, exact: false },
        }
    }
}
