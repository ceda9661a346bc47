//! The module's configs: `cacheguard.NAME`.

use super::Module;
use cacheguard_core::filter::{MAX_BYTES, MAX_CAPACITY, MAX_EXPANSION, Params};
use cacheguard_core::guard::Setting;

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

/// Where a config's value lives. What is there before the configs load is its default.
pub type Field<T> = Box<dyn Fn(&mut Module) -> &mut T>;

pub enum Kind {
    Number { min: u64, max: u64, is_bytes: bool, field: Field<u64> },
    Switch { is_fixed_at_load: bool, field: Field<bool> },
    Rate { field: Field<f64> },
}

pub fn table() -> Vec<(&'static str, Kind)> {
    let number = |min, max, field: Field<u64>| Kind::Number { min, max, is_bytes: false, field };
    let bytes = |min, max, field: Field<u64>| Kind::Number { min, max, is_bytes: true, field };
    let switch = |is_fixed_at_load, field: Field<bool>| Kind::Switch { is_fixed_at_load, field };
    let defaults = Setting::ALL.map(|setting| {
        let spec = setting.spec();
        (
            spec.name,
            number(spec.min, spec.max, Box::new(move |m| &mut m.node.shared.defaults[setting])),
        )
    });
    let module_wide = [
        ("max-filter-bytes", bytes(64, MAX_BYTES, Box::new(|m| &mut m.config.max_filter_bytes))),
        ("max-key-length", bytes(1, 1 << 29, Box::new(|m| &mut m.config.max_key_length))),
        ("max-deleted-items", number(0, 1 << 30, Box::new(|m| &mut m.config.max_deleted_items))),
        ("build-idle-seconds", number(1, 1 << 30, Box::new(|m| &mut m.config.build_idle_seconds))),
        ("default-error-rate", Kind::Rate { field: Box::new(|m| &mut m.config.default_rate) }),
        ("default-capacity", number(1, MAX_CAPACITY, Box::new(|m| &mut m.config.default_capacity))),
        (
            "default-expansion",
            number(0, MAX_EXPANSION.into(), Box::new(|m| &mut m.config.default_expansion)),
        ),
        ("trust-restored-filters", switch(false, Box::new(|m| &mut m.node.shared.trust_restored))),
        ("bf-aliases", switch(true, Box::new(|m| &mut m.config.bf_aliases))),
    ];
    defaults.into_iter().chain(module_wide).collect()
}
