//! The ends of a load, and the write path.

use super::churn::Name;
use super::counters::{Counter, Finding};
use super::gate::{Gate, LEASES_PER_PLACEHOLDER, Surroundings, WAIT_JITTER_PERCENT};
use super::lease::{CacheKey, Entry, Lease, Token};
use super::load_limit::Outcome;
use super::loads::Flight;
use super::reads::Read;
use super::refreshes::{self, Place};
use super::settings::Setting;
use super::stats::Advice;
use crate::filter::{AddReport, Added, Filter, Room, WhenFull};
use xxhash_rust::xxh3::xxh3_64;

const FAILURE_BACKOFF_MS: u64 = 100;
/// Nobody waits for a refresh, so it can leave a failing database alone for longer.
const REFRESH_BACKOFF_MS: u64 = 1000;
/// The filter blocks such an item anyway, and the null would hide its row after a bulk load.
const AUDITED_NULL_MS: u64 = 1000;

/// What to do with the result of a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Store {
        expires_at_ms: u64,
    },
    /// The token is void. Leave the key alone.
    Refuse,
    /// The load began in a hold that has since ended. Delete the key and store nothing.
    Discard,
}

pub struct Filled {
    pub fill: Fill,
    pub report: AddReport,
    /// This fill is the one that has shown the filter to be incomplete.
    pub caught_out: Option<Advice>,
}

fn place(name: &[u8], host: &impl Surroundings) -> Place {
    (host.db(), xxh3_64(name))
}

impl Gate<'_> {
    /// GUARD.SET, or with no row GUARD.NULL. The filter learns of a row whatever becomes of it.
    #[inline]
    pub fn fill<A: AsRef<[u8]>>(
        &mut self,
        read: &Read<A, impl CacheKey>,
        token: Option<Token>,
        row: Option<&A>,
        max_ttl_ms: Option<u64>,
        room: &dyn Room,
        host: &impl Surroundings,
    ) -> Filled {
        let now_ms = host.now_ms();
        let lease = self.newest_lease(|| place(read.name.as_ref(), host), read.key);
        // The token check: it must have been given out for this very placeholder or value.
        let lease =
            lease.filter(|lease| token.is_some_and(|token| token.secret == lease.token.secret));
        let outcome = if row.is_some() { Outcome::Row } else { Outcome::Null };
        let flight = self.end_load(token, outcome, now_ms);
        let (report, caught_out) = match row {
            Some(_) => self.found_row(read.item, lease, room, now_ms),
            None => (self.found_none(read.item, lease, now_ms), None),
        };
        let fill = match lease {
            Some(lease) => {
                let may_be_held = lease.held || token != Some(lease.token);
                match lease.hold_until_ms.filter(|_| may_be_held) {
                    Some(end_ms) if end_ms <= now_ms => Fill::Discard,
                    end_ms => {
                        let held_ms = end_ms.map(|end_ms| end_ms - now_ms);
                        let value = row.map(|_| read.name);
                        let max_ttl_ms = match lease.is_audit && row.is_none() {
                            true => Some(max_ttl_ms.unwrap_or(u64::MAX).min(AUDITED_NULL_MS)),
                            false => max_ttl_ms,
                        };
                        Fill::Store {
                            expires_at_ms: self.deadline(value, max_ttl_ms, held_ms, now_ms, host),
                        }
                    }
                }
            }
            None => {
                flight.inspect(|flight| self.keep_for_waiters(read.name, flight, row, host));
                Fill::Refuse
            }
        };
        if !matches!(fill, Fill::Store { .. }) {
            self.count(Counter::RefusedFills, 1);
        }
        Filled { fill, report, caught_out }
    }

    /// The lease of a pending placeholder, or of a value's refresh.
    #[inline]
    fn newest_lease(&self, place: impl FnOnce() -> Place, key: &impl CacheKey) -> Option<Lease> {
        match key.entry() {
            Entry::Value => self.current(self.shared.refreshes.lease(place(), key)),
            entry => self.lease_of(entry),
        }
    }

    #[inline]
    fn found_row(
        &mut self,
        item: &[u8],
        lease: Option<Lease>,
        room: &dyn Room,
        now_ms: u64,
    ) -> (AddReport, Option<Advice>) {
        self.guard.loads.times.age(self.setting(Setting::ValueTtl) * 2000, now_ms);
        let (added, report) = self.put(item, room);
        // Without a lease that saw it lacking, a revived item may be a row deleted during the load.
        let lacked = lease.is_some_and(|lease| lease.lacked);
        if self.enforced().is_none()
            || self.is_followed()
            || !(added == Added::New || added == Added::Revived && lacked)
        {
            return (report, None);
        }
        self.count(Counter::FalseNegatives, 1);
        self.guard.log.push(Finding::FalseNegative, item, now_ms);
        let evidence = &mut self.guard.evidence;
        evidence.missed = Some(item.into());
        let is_news = !evidence.is_caught_out && lease.is_some_and(|lease| lease.is_audit);
        evidence.is_caught_out |= is_news;
        (report, is_news.then(|| Advice::MissedRows(item.into())))
    }

    #[inline]
    fn found_none(&mut self, item: &[u8], lease: Option<Lease>, now_ms: u64) -> AddReport {
        // The lease may be from before the filter was enforced or rebuilt, so ask the filter again.
        let was_let_through = lease.is_some_and(|lease| !lease.lacked);
        if was_let_through && self.enforced().is_some_and(|filter| filter.live.may_contain(item)) {
            self.guard.evidence.false_positives += 1;
            self.count(Counter::FalsePositives, 1);
            self.guard.log.push(Finding::FalsePositive, item, now_ms);
        }
        AddReport::default()
    }

    /// When a null expires, or with its key's name a value, which may be cached for `held_ms`.
    #[inline]
    fn deadline(
        &mut self,
        value: Option<&impl AsRef<[u8]>>,
        max_ttl_ms: Option<u64>,
        held_ms: Option<u64>,
        now_ms: u64,
        host: &impl Surroundings,
    ) -> u64 {
        let ttl = if value.is_some() { Setting::ValueTtl } else { Setting::NullTtl };
        let ttl_ms = self.draw_ttl_ms(ttl, max_ttl_ms).min(held_ms.unwrap_or(u64::MAX));
        let unix_ms = host.unix_ms();
        let mut expires_at_ms = unix_ms + ttl_ms;
        let Some(name) = value else { return expires_at_ms };
        let stale_ms = self.setting(Setting::StaleTtl) * 1000;
        if stale_ms > 0 {
            let may_go_stale = max_ttl_ms.or(held_ms).is_none();
            expires_at_ms += if may_go_stale { stale_ms } else { 0 };
            expires_at_ms = refreshes::mark(expires_at_ms, may_go_stale, unix_ms);
        }
        if held_ms.is_some() || ttl_ms < 2 * self.guard.loads.times.refresh_margin_ms() {
            // In a hold, a refresh could not make it last any longer.
            let rest_ms = if held_ms == Some(ttl_ms) { ttl_ms } else { ttl_ms / 2 };
            self.shared.refreshes.rest(place(name.as_ref(), host), expires_at_ms, now_ms + rest_ms);
        }
        expires_at_ms
    }

    #[cold]
    fn keep_for_waiters<A: AsRef<[u8]>>(
        &mut self,
        name: &A,
        flight: &Flight,
        row: Option<&A>,
        host: &impl Surroundings,
    ) {
        let (name, now_ms) =
            (Name(host.db(), name.as_ref(), xxh3_64(name.as_ref())), host.now_ms());
        if name.2 == flight.key
            && self.shared.churn.refused(name, flight.started_ms, row.map(A::as_ref), now_ms)
        {
            self.guard.churning = Some((name.1.into(), now_ms));
        }
    }

    /// GUARD.FAIL. Gives the key's new lease, if the token is that of its newest attempt.
    pub fn fail(
        &mut self,
        name: &[u8],
        key: &impl CacheKey,
        token: Option<Token>,
        is_release: bool,
        host: &impl Surroundings,
    ) -> Option<Lease> {
        let now_ms = host.now_ms();
        let outcome = if is_release { Outcome::Released } else { Outcome::Failed };
        let was_in_flight = self.end_load(token, outcome, now_ms).is_some();
        let lease = self.newest_lease(|| place(name, host), key);
        let lease = lease.filter(|lease| token == Some(lease.token) && !lease.failed);
        self.count(
            Counter::FailedLoads,
            (!is_release && (was_in_flight || lease.is_some())).into(),
        );
        let (lease, is_refresh) = (lease?, key.entry() == Entry::Value);
        let backoff_ms = match (is_release, is_refresh) {
            (true, _) => 0,
            (false, true) => self.spread(REFRESH_BACKOFF_MS, WAIT_JITTER_PERCENT, 0),
            (false, false) => self.spread(FAILURE_BACKOFF_MS, WAIT_JITTER_PERCENT, 0),
        };
        let lease =
            Lease { failed: true, until_ms: lease.until_ms.min(now_ms + backoff_ms), ..lease };
        if is_refresh {
            let forget_ms = now_ms + self.setting(Setting::LeaseMs) * LEASES_PER_PLACEHOLDER;
            self.shared.refreshes.put(place(name, host), key, lease, forget_ms);
        }
        Some(lease)
    }

    /// What GUARD.ADD does about a cache key, besides dropping it. Says whether a hold began.
    #[inline]
    pub fn invalidate(&mut self, name: &[u8], host: &impl Surroundings) -> bool {
        let (name, hold_ms) = (xxh3_64(name), self.setting(Setting::HoldMs));
        self.shared.refreshes.remove((host.db(), name));
        if hold_ms > 0 {
            let now_ms = host.now_ms();
            self.shared.holds.hold(name, now_ms + hold_ms, now_ms);
        }
        hold_ms > 0
    }

    /// Adds an item. Refusing a row that exists would hide it, so a full filter is overfilled.
    #[inline]
    pub fn put(&mut self, item: &[u8], room: &dyn Room) -> (Added, AddReport) {
        let mut added = Added::Known;
        let put = |filter: &mut Filter| {
            filter.add([item].into_iter(), WhenFull::Overfill, room, |how| added = how)
        };
        let report = self.filter.as_deref_mut().map(put).unwrap_or_default();
        (added, report)
    }

    #[inline]
    fn end_load(&mut self, token: Option<Token>, outcome: Outcome, now_ms: u64) -> Option<Flight> {
        let limits = self.reap(now_ms);
        let (loads, table) = self.loads_and_table();
        loads.end(token?, outcome, table, &limits, now_ms)
    }

    /// The filter, if it claims to be complete. One that is warming can make no mistake.
    #[inline]
    fn enforced(&self) -> Option<&Filter> {
        self.filter.as_deref().filter(|filter| filter.trust().enforced)
    }
}
