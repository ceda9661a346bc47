//! The keys that a table's name stands for.

use cacheguard_core::filter::Shard;

/// One filter `name`, or the shards `{name:0}`, `{name:1}` and so on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keys {
    filters: Vec<Vec<u8>>,
    shards: u16,
}

impl Keys {
    /// With 0 shards, the filter's key is `name`.
    pub fn new(name: impl AsRef<[u8]>, shards: u16) -> Self {
        let name = name.as_ref();
        let shard = |index| [b"{", name, format!(":{index}}}").as_bytes()].concat();
        let filters =
            if shards == 0 { vec![name.into()] } else { (0..shards).map(shard).collect() };
        Self { filters, shards }
    }

    /// The name that a shard's key was made from, and its number.
    pub fn split(key: &[u8]) -> Option<(&[u8], u16)> {
        let inside = key.strip_prefix(b"{")?.strip_suffix(b"}")?;
        let colon = inside.iter().rposition(|&byte| byte == b':')?;
        let digits = str::from_utf8(&inside[colon + 1..]).ok()?;
        let index = digits.parse().ok().filter(|index: &u16| index.to_string() == digits)?;
        Some((&inside[..colon], index))
    }

    /// 0 for a table that has a single filter.
    pub fn shards(&self) -> u16 {
        self.shards
    }

    /// The key of each filter, in the order of their shard numbers.
    pub fn filters(&self) -> &[Vec<u8>] {
        &self.filters
    }

    pub fn filter(&self, index: usize) -> &[u8] {
        &self.filters[index]
    }

    /// The index of the filter that holds `item`.
    #[inline]
    pub fn shard_of(&self, item: &[u8]) -> usize {
        if self.shards <= 1 { 0 } else { Shard::of(item, self.shards).into() }
    }

    pub fn filter_of(&self, item: &[u8]) -> &[u8] {
        self.filter(self.shard_of(item))
    }
}
