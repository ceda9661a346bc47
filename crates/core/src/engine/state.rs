//! What the module keeps outside its keys.

use crate::filter::Params;
use crate::guard::Node;

/// The scratch list of answers keeps no more than this.
const KEPT_ANSWERS: usize = 1 << 16;

pub struct State {
    pub node: Node,
    pub config: Config,
    /// Where a batch of adds gathers its answers, so that a command allocates nothing.
    pub(super) answers: Vec<bool>,
}

impl State {
    pub fn new(seed: u64) -> Self {
        Self { node: Node::new(seed), config: Config::default(), answers: Vec::new() }
    }

    /// Frees what has run out. The host calls it about ten times a second.
    pub fn tidy(&mut self, now_ms: u64) {
        self.answers.clear();
        self.answers.shrink_to(KEPT_ANSWERS);
        self.node.tidy(now_ms);
    }
}

/// The configs that are not defaults of a filter's settings.
pub struct Config {
    pub max_filter_bytes: u64,
    pub max_key_length: u64,
    pub max_deleted_items: u64,
    pub build_idle_seconds: u64,
    pub default_rate: f64,
    pub default_capacity: u64,
    pub default_expansion: u64,
    pub bf_aliases: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_filter_bytes: 4 << 30,
            max_key_length: 1024,
            max_deleted_items: 1_000_000,
            build_idle_seconds: 3600,
            default_rate: Params::DEFAULT.rate,
            default_capacity: Params::DEFAULT.capacity,
            default_expansion: Params::DEFAULT.expansion.into(),
            bf_aliases: false,
        }
    }
}

impl Config {
    /// The parameters of a filter that an add creates.
    pub fn params(&self) -> Params {
        Params {
            rate: self.default_rate,
            capacity: self.default_capacity,
            expansion: self.default_expansion as u16,
        }
    }
}
