//! What an operator is told of a filter's follower.

use super::fields::FOLLOWERS;
use crate::filter::{Filter, Followed};
use crate::guard::{Defaults, Guarded, Setting};

/// How a followed filter stands.
pub struct Standing<'a> {
    followed: &'a Followed,
    /// How long ago it was last known to be complete, if it has been on this node.
    pub lag_ms: Option<u64>,
    has_lease: bool,
    is_enforced: bool,
    is_attended: bool,
}

impl<'a> Standing<'a> {
    /// `None` for a filter that is not followed.
    pub fn of(guarded: &'a Guarded, defaults: &Defaults, now_ms: u64) -> Option<Self> {
        let filter: &Filter = &guarded.filter;
        Some(Self {
            followed: filter.followed()?,
            lag_ms: filter.lag_ms(now_ms),
            has_lease: filter
                .has_lease(guarded.settings().get(Setting::MaxLagMs, defaults), now_ms),
            is_enforced: filter.trust().enforced,
            is_attended: filter.follower(now_ms).is_some(),
        })
    }

    /// Whether every commit that is older than [`Standing::lag_ms`] has had its effect.
    pub fn is_current(&self) -> bool {
        self.has_lease && !self.followed.owes_sweep
    }

    /// For the field `follower`.
    pub(super) fn word(standing: Option<&Self>) -> &'static str {
        let [current, none, behind] = FOLLOWERS;
        standing.map_or(none, |standing| if standing.is_current() { current } else { behind })
    }

    /// A rebuild is the follower's business, so this takes the place of advice to run one.
    pub fn advice(&self) -> Option<String> {
        let remedy = match self.is_attended {
            true => "the follower is at work; if this lasts, see its log",
            false => "no follower is at work, so start pbf follow or see its log",
        };
        let trouble = match &self.followed.position {
            Err(cause) => {
                &format!("The filter blocks nothing until it is rebuilt, because {cause}")
            }
            Ok(_) if !self.has_lease => {
                "The filter is more than max-lag-ms behind the database, and blocks nothing"
            }
            Ok(_) if self.followed.owes_sweep => {
                "Some cached keys may be stale until they are swept"
            }
            Ok(_) if self.is_enforced => return None,
            Ok(_) => {
                return Some(
                    "The filter was switched off, and blocks nothing: run PBF.ENFORCE.".into(),
                );
            }
        };
        Some(format!("{trouble}: {remedy}."))
    }
}
