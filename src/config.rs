//! The module's configs: `cacheguard.NAME`.

use crate::state::with_module;
use crate::sys::configs::{Access, Kind};
use cacheguard_core::engine::State;
use cacheguard_core::filter::{MAX_BYTES, MAX_CAPACITY, MAX_EXPANSION};
use cacheguard_core::guard::Setting;
use cacheguard_core::protocol::parse_rate;

fn access<T: Copy>(field: impl Fn(&mut State) -> &mut T + 'static) -> Access<T> {
    Box::new(move |lock, value| {
        with_module(lock, |module| {
            let field = field(&mut module.core);
            *field = value.unwrap_or(*field);
            *field
        })
    })
}

pub fn table() -> Vec<(&'static str, Kind)> {
    let number = |min, max, access| Kind::Number { min, max, is_bytes: false, access };
    let bytes = |min, max, access| Kind::Number { min, max, is_bytes: true, access };
    let switch = |is_fixed_at_load, access| Kind::Switch { is_fixed_at_load, access };
    let defaults = Setting::ALL.map(|setting| {
        let spec = setting.spec();
        (
            spec.name,
            number(spec.min, spec.max, access(move |s| &mut s.node.shared.defaults[setting])),
        )
    });
    let rate = access(|s| &mut s.config.default_rate);
    let rate = Kind::Text(Box::new(move |lock, text| match text.map(parse_rate).transpose() {
        Ok(value) => Ok(rate(lock, value).to_string()),
        Err(error) => Err(error.to_string().trim_start_matches("ERR ").into()),
    }));
    let module_wide = [
        ("max-filter-bytes", bytes(64, MAX_BYTES, access(|s| &mut s.config.max_filter_bytes))),
        ("max-key-length", bytes(1, 1 << 29, access(|s| &mut s.config.max_key_length))),
        ("max-deleted-items", number(0, 1 << 30, access(|s| &mut s.config.max_deleted_items))),
        ("build-idle-seconds", number(1, 1 << 30, access(|s| &mut s.config.build_idle_seconds))),
        ("default-error-rate", rate),
        ("default-capacity", number(1, MAX_CAPACITY, access(|s| &mut s.config.default_capacity))),
        (
            "default-expansion",
            number(0, MAX_EXPANSION.into(), access(|s| &mut s.config.default_expansion)),
        ),
        ("trust-restored-filters", switch(false, access(|s| &mut s.node.shared.trust_restored))),
        ("bf-aliases", switch(true, access(|s| &mut s.config.bf_aliases))),
    ];
    defaults.into_iter().chain(module_wide).collect()
}
