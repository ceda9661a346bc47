//! The settings of a filter's guard, and the module's defaults behind them.

use super::item_rule::ItemRule;
use super::setting_value::{BadSetting, number};
use crate::filter::stored::Damage;

/// Ten years.
pub const MAX_TTL_SECONDS: u64 = 315_360_000;
const MAX_MS: u64 = 86_400_000;
const MAX_COUNT: u64 = 1_000_000_000;

/// A numeric setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    NullTtl,
    ValueTtl,
    Jitter,
    LeaseMs,
    LoadRate,
    MaxLoads,
    BreakerPercent,
    BreakerOpenMs,
    AuditRate,
    HoldMs,
    RecheckRate,
    AdaptiveLoads,
    StaleTtl,
    MaxLagMs,
}

pub struct Spec {
    pub name: &'static str,
    pub default: u64,
    pub min: u64,
    pub max: u64,
}

impl Setting {
    pub const ALL: [Self; 14] = [
        Self::NullTtl,
        Self::ValueTtl,
        Self::Jitter,
        Self::LeaseMs,
        Self::LoadRate,
        Self::MaxLoads,
        Self::BreakerPercent,
        Self::BreakerOpenMs,
        Self::AuditRate,
        Self::HoldMs,
        Self::RecheckRate,
        Self::AdaptiveLoads,
        Self::StaleTtl,
        Self::MaxLagMs,
    ];

    pub fn spec(self) -> Spec {
        let (name, default, min, max) = match self {
            Self::NullTtl => ("null-ttl", 60, 1, MAX_TTL_SECONDS),
            Self::ValueTtl => ("value-ttl", 3600, 1, MAX_TTL_SECONDS),
            Self::Jitter => ("jitter", 20, 0, 100),
            Self::LeaseMs => ("lease-ms", 3000, 1, MAX_MS),
            Self::LoadRate => ("load-rate", 10_000, 0, MAX_COUNT),
            Self::MaxLoads => ("max-loads", 1000, 0, MAX_COUNT),
            Self::BreakerPercent => ("breaker-percent", 0, 0, 100),
            Self::BreakerOpenMs => ("breaker-open-ms", 5000, 1, MAX_MS),
            Self::AuditRate => ("audit-rate", 0, 0, MAX_COUNT),
            Self::HoldMs => ("hold-ms", 0, 0, MAX_MS),
            Self::RecheckRate => ("recheck-rate", 1, 0, MAX_COUNT),
            Self::AdaptiveLoads => ("adaptive-loads", 1, 0, 1),
            Self::StaleTtl => ("stale-ttl", 0, 0, MAX_TTL_SECONDS),
            Self::MaxLagMs => ("max-lag-ms", 1000, 50, MAX_MS),
        };
        Spec { name, default, min, max }
    }
}

/// A value for every numeric setting.
#[derive(Clone, Copy)]
pub struct Defaults([u64; Setting::ALL.len()]);

impl Default for Defaults {
    fn default() -> Self {
        Self(Setting::ALL.map(|setting| setting.spec().default))
    }
}

impl std::ops::Index<Setting> for Defaults {
    type Output = u64;

    fn index(&self, setting: Setting) -> &u64 {
        &self.0[setting as usize]
    }
}

impl std::ops::IndexMut<Setting> for Defaults {
    fn index_mut(&mut self, setting: Setting) -> &mut u64 {
        &mut self.0[setting as usize]
    }
}

/// What has been set on one filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    numbers: [Option<u32>; Setting::ALL.len()],
    pub rule: ItemRule,
}

impl Settings {
    #[inline]
    pub fn get(&self, setting: Setting, defaults: &Defaults) -> u64 {
        self.numbers[setting as usize].map_or(defaults[setting], u64::from)
    }

    /// These settings with all of the changes, checked as a whole. The check never looks at the
    /// module's defaults, so a replica with other defaults agrees.
    pub fn with<'a>(
        mut self,
        changes: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Self, BadSetting> {
        for (name, value) in changes {
            let is_named =
                |setting: &Setting| name.eq_ignore_ascii_case(setting.spec().name.as_bytes());
            match Setting::ALL.into_iter().find(is_named) {
                Some(setting) => {
                    let Spec { name, min, max, .. } = setting.spec();
                    self.numbers[setting as usize] = number(name, value, min.into(), max.into())?;
                }
                None => self.rule.set(name, value)?,
            }
        }
        self.rule.check_whole().map(|()| self)
    }

    /// The stored form: `name value` for each setting that is set, all joined by spaces.
    pub(super) fn to_stored(self) -> Vec<u8> {
        let numbers = Setting::ALL.into_iter().zip(self.numbers);
        let numbers =
            numbers.filter_map(|(setting, n)| Some(format!("{} {}", setting.spec().name, n?)));
        let rule = self.rule.values().into_iter().zip(ItemRule::default().values());
        let rule = rule
            .filter(|(set, unset)| set != unset)
            .filter_map(|((name, value), _)| Some(format!("{name} {}", value?)));
        numbers.chain(rule).collect::<Vec<_>>().join(" ").into_bytes()
    }

    pub fn from_stored(stored: &[u8]) -> Result<Self, Damage> {
        let mut words = stored.split(|&byte| byte == b' ');
        let settings = Self::default().with(std::iter::from_fn(|| words.next().zip(words.next())));
        settings.ok().filter(|settings| settings.to_stored() == stored).ok_or(Damage::Malformed)
    }
}
