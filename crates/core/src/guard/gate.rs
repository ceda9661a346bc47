//! The guard's commands. Each takes what the cache key holds and returns what the host must
//! answer and write.

use super::breaker::BreakerSettings;
use super::lease::Attempt;
use super::loads::{Limits, Purpose};
use super::{Counter, Entry, Finding, Flaw, Guard, Lease, Placeholder, Setting, Shared, Token};
use crate::filter::{AddReport, Added, Filter, Room, State, WhenFull, WrongShard};
use xxhash_rust::xxh3::xxh3_64;

/// A placeholder outlives this many leases, so that a slow load still finds it.
const LEASES_PER_PLACEHOLDER: u64 = 3;
const FAILURE_BACKOFF_MS: u64 = 100;
const FULL_MEMORY_WAIT_MS: u64 = 1000;
/// The jitter on waits, which keeps callers from returning together.
const WAIT_JITTER_PERCENT: u64 = 25;

/// What the guard asks of its host. A hit or a block asks nothing.
pub trait Surroundings {
    /// A clock that never goes back.
    fn now_ms(&self) -> u64;
    /// The clock of TTLs, which can step either way.
    fn unix_ms(&self) -> u64;
    /// Whether the server is at its memory limit and cannot make room.
    fn memory_is_full(&self) -> bool;
}

/// An open cache key.
pub trait CacheKey {
    fn entry(&self) -> Entry;
    /// The string, if the entry is a value.
    fn value(&self) -> &[u8];
    /// In Unix milliseconds.
    fn expires_at_ms(&self) -> Option<u64>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Invalid,
    Hit,
    Null,
    /// Another caller is loading, for at most `lease_left_ms` more. Not counted until
    /// [`Gate::count_busy`] or [`Gate::wake`], since the caller may wait instead.
    Busy {
        wait_ms: u64,
        lease_left_ms: u64,
    },
    Blocked,
    Shed {
        wait_ms: u64,
    },
    /// The host writes a pending placeholder with this lease and TTL, and the caller loads.
    Miss {
        lease: Lease,
        ttl_ms: u64,
    },
}

/// What to do with the result of a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Store {
        ttl_ms: u64,
    },
    /// The token is void. Leave the key alone.
    Refuse,
    /// The load began in a hold that has since ended. Delete the placeholder and store nothing.
    Discard,
}

/// One filter's guard, for the length of a command.
pub struct Gate<'a> {
    pub(super) filter: Option<&'a mut Filter>,
    pub(super) guard: &'a mut Guard,
    pub(super) shared: &'a mut Shared,
}

impl Gate<'_> {
    /// Every command that names an item starts here.
    #[inline]
    pub fn check_shard(&self, item: &[u8]) -> Result<(), WrongShard> {
        self.filter.as_ref().map_or(Ok(()), |filter| filter.check_shard([item].into_iter()))
    }

    #[inline]
    pub fn check_format(&self, item: &[u8]) -> Result<(), Flaw> {
        self.guard.settings.rule.check(item)
    }

    /// For the host to call before it looks up the cache key of a GUARD.GET. In a flood, the wait
    /// for the filter's memory then overlaps that lookup. Hits never need the filter.
    #[inline]
    pub fn prefetch(&self, item: &[u8]) {
        if let Some(filter) = self.filter.as_ref().filter(|_| self.shared.last_read_was_uncached) {
            filter.live.prefetch(item);
        }
    }

    /// GUARD.GET.
    #[inline(always)]
    pub fn get(
        &mut self,
        item: &[u8],
        key: &[u8],
        entry: Entry,
        host: &impl Surroundings,
    ) -> Answer {
        self.shared.last_read_was_uncached = entry == Entry::Missing;
        let answer = match entry {
            _ if self.check_format(item).is_err() => Answer::Invalid,
            Entry::Value => Answer::Hit,
            Entry::Placeholder(Placeholder::Null) => Answer::Null,
            _ => self.get_uncached(item, key, self.lease_of(entry), host),
        };
        self.count(Counter::Unfiltered, self.filter.is_none().into());
        let counter = match answer {
            Answer::Busy { .. } => return answer,
            Answer::Invalid => Counter::Invalid,
            Answer::Hit => Counter::Hit,
            Answer::Null => Counter::Null,
            Answer::Blocked => Counter::Blocked,
            Answer::Shed { .. } => Counter::Shed,
            Answer::Miss { .. } => Counter::Miss,
        };
        self.count(counter, 1);
        answer
    }

    /// Counts an [`Answer::Busy`] that the caller was given.
    pub fn count_busy(&mut self) {
        self.count(Counter::Busy, 1);
    }

    /// The answer for a caller that has waited. It never grants a lease, so it never writes.
    pub fn wake(&mut self, entry: Entry, now_ms: u64) -> Answer {
        let (answer, counter) = match entry {
            Entry::Value => (Answer::Hit, Counter::Hit),
            Entry::Placeholder(Placeholder::Null) => (Answer::Null, Counter::Null),
            _ => {
                let busy = self.lease_of(entry).and_then(|lease| self.busy(&lease, now_ms));
                (busy.unwrap_or(Answer::Busy { wait_ms: 1, lease_left_ms: 0 }), Counter::Busy)
            }
        };
        self.count(counter, 1);
        answer
    }

    fn get_uncached(
        &mut self,
        item: &[u8],
        key: &[u8],
        lease: Option<Lease>,
        host: &impl Surroundings,
    ) -> Answer {
        if let Some(busy) = lease.and_then(|lease| self.busy(&lease, host.now_ms())) {
            return busy;
        }
        let purpose = match (self.state(), &self.filter) {
            (Some(State::Warming), _) | (_, None) => Purpose::Miss,
            (_, Some(filter)) if filter.live.may_contain(item) => Purpose::Miss,
            (Some(State::Suspect), _) => Purpose::Doubt,
            _ => Purpose::Audit,
        };
        self.guard.evidence.lacked += u64::from(purpose != Purpose::Miss);
        if purpose == Purpose::Audit && self.setting(Setting::AuditRate) == 0 {
            return Answer::Blocked;
        }

        let (key, now_ms) = (xxh3_64(key), host.now_ms());
        let limits = self.reap(now_ms);
        let allowed = self.guard.loads.check(key, purpose, &limits, now_ms);
        let allowed = allowed
            .and_then(|()| if host.memory_is_full() { Err(FULL_MEMORY_WAIT_MS) } else { Ok(()) });
        match allowed {
            Err(_) if purpose == Purpose::Audit => Answer::Blocked,
            Err(wait_ms) => Answer::Shed { wait_ms: self.spread(wait_ms, 0, WAIT_JITTER_PERCENT) },
            Ok(()) => self.grant(key, lease, purpose, &limits, now_ms),
        }
    }

    fn grant(
        &mut self,
        key: u64,
        lapsed: Option<Lease>,
        purpose: Purpose,
        limits: &Limits,
        now_ms: u64,
    ) -> Answer {
        let lease_ms = self.setting(Setting::LeaseMs);
        let shared = &mut *self.shared;
        shared.leases_granted = shared.leases_granted.wrapping_add(1);
        let token = Token {
            // Keeping the secret lets an earlier, slower attempt still fill.
            secret: lapsed.map_or_else(|| shared.rng.u64(..), |lapsed| lapsed.token.secret),
            attempt: Attempt::new(now_ms + lease_ms, shared.leases_granted),
        };
        let hold_until_ms = shared.holds.limit_ms(key, now_ms);
        let lease = Lease {
            token,
            epoch: shared.epoch,
            started_ms: now_ms,
            until_ms: now_ms + lease_ms,
            failed: false,
            lacked: purpose != Purpose::Miss,
            hold_until_ms: lapsed.and_then(|lapsed| lapsed.hold_until_ms).or(hold_until_ms),
            held: hold_until_ms.is_some(),
        };
        self.guard.loads.start(token, key, purpose, limits, now_ms);
        self.count(Counter::Audits, (purpose == Purpose::Audit).into());
        let ttl_ms =
            self.draw_ttl_ms(Setting::NullTtl, None).max(lease_ms * LEASES_PER_PLACEHOLDER);
        Answer::Miss { lease, ttl_ms }
    }

    /// `None` once the lease has run out.
    fn busy(&mut self, lease: &Lease, now_ms: u64) -> Option<Answer> {
        let lease_left_ms = lease.until_ms.checked_sub(now_ms).filter(|&left| left > 0)?;
        let (elapsed_ms, typical_ms) = (now_ms - lease.started_ms, self.guard.loads.typical_ms());
        // Come back when the load should be done; if it is overdue, less and less often.
        let wait_ms = match lease.failed {
            true => lease_left_ms,
            false => typical_ms.saturating_sub(elapsed_ms).max(elapsed_ms / 4),
        };
        let wait_ms =
            self.spread(wait_ms, WAIT_JITTER_PERCENT, WAIT_JITTER_PERCENT).min(lease_left_ms);
        Some(Answer::Busy { wait_ms, lease_left_ms })
    }

    /// GUARD.SET. The row exists, so the filter learns of it whatever becomes of the value.
    pub fn set(
        &mut self,
        item: &[u8],
        entry: Entry,
        token: Option<Token>,
        max_ttl_ms: Option<u64>,
        room: &dyn Room,
        now_ms: u64,
    ) -> (Fill, AddReport) {
        let (added, report) = self.put(item, room);
        // Without a lease that saw it lacking, a revived item may be a row deleted during the load.
        let lacked = self.lease_for(entry, token).is_some_and(|lease| lease.lacked);
        if self.enforced().is_some() && (added == Added::New || added == Added::Revived && lacked) {
            self.note(Finding::FalseNegative, item, now_ms);
        }
        (self.fill(entry, token, Setting::ValueTtl, max_ttl_ms, now_ms), report)
    }

    /// GUARD.NULL.
    pub fn null(
        &mut self,
        item: &[u8],
        entry: Entry,
        token: Option<Token>,
        max_ttl_ms: Option<u64>,
        now_ms: u64,
    ) -> Fill {
        // The lease may be from before the filter was enforced or rebuilt, so ask the filter again.
        let was_let_through = self.lease_for(entry, token).is_some_and(|lease| !lease.lacked);
        if was_let_through && self.enforced().is_some_and(|filter| filter.live.may_contain(item)) {
            self.note(Finding::FalsePositive, item, now_ms);
        }
        self.fill(entry, token, Setting::NullTtl, max_ttl_ms, now_ms)
    }

    fn fill(
        &mut self,
        entry: Entry,
        token: Option<Token>,
        ttl: Setting,
        max_ttl_ms: Option<u64>,
        now_ms: u64,
    ) -> Fill {
        self.end_load(token, false, now_ms);
        let fill = self.lease_for(entry, token).map_or(Fill::Refuse, |lease| {
            let ttl_ms = self.draw_ttl_ms(ttl, max_ttl_ms);
            let may_be_held = lease.held || token != Some(lease.token);
            match lease.hold_until_ms.filter(|_| may_be_held) {
                None => Fill::Store { ttl_ms },
                Some(end_ms) if now_ms < end_ms => {
                    Fill::Store { ttl_ms: ttl_ms.min(end_ms - now_ms) }
                }
                Some(_) => Fill::Discard,
            }
        });
        self.count(Counter::RefusedFills, (!matches!(fill, Fill::Store { .. })).into());
        fill
    }

    /// GUARD.FAIL. Gives the placeholder's new lease, if the token is that of its newest attempt.
    pub fn fail(&mut self, entry: Entry, token: Option<Token>, now_ms: u64) -> Option<Lease> {
        let was_in_flight = self.end_load(token, true, now_ms);
        let lease =
            self.lease_of(entry).filter(|lease| token == Some(lease.token) && !lease.failed);
        self.count(Counter::FailedLoads, (was_in_flight || lease.is_some()).into());
        let backoff_ms = self.spread(FAILURE_BACKOFF_MS, WAIT_JITTER_PERCENT, 0);
        lease.map(|lease| Lease {
            failed: true,
            until_ms: lease.until_ms.min(now_ms + backoff_ms),
            ..lease
        })
    }

    /// GUARD.ADD. The host then drops whatever the cache key holds. Also says whether a hold began.
    pub fn add(
        &mut self,
        item: &[u8],
        key: &[u8],
        room: &dyn Room,
        host: &impl Surroundings,
    ) -> (AddReport, bool) {
        let hold_ms = self.setting(Setting::HoldMs);
        if hold_ms > 0 {
            let now_ms = host.now_ms();
            self.shared.holds.hold(xxh3_64(key), now_ms + hold_ms, now_ms);
        }
        (self.put(item, room).1, hold_ms > 0)
    }

    /// Refusing a row that exists would hide it, so a full filter is overfilled instead.
    fn put(&mut self, item: &[u8], room: &dyn Room) -> (Added, AddReport) {
        let mut added = Added::Known;
        let put = |filter: &mut Filter| {
            filter.add([item].into_iter(), WhenFull::Overfill, room, |how| added = how)
        };
        let report = self.filter.as_deref_mut().map(put).unwrap_or_default();
        (added, report)
    }

    fn end_load(&mut self, token: Option<Token>, failed: bool, now_ms: u64) -> bool {
        let limits = self.reap(now_ms);
        token.is_some_and(|token| self.guard.loads.end(token, failed, &limits, now_ms))
    }

    /// Brings the loads in flight up to date, and gives the limits on them.
    pub(super) fn reap(&mut self, now_ms: u64) -> Limits {
        let limits = Limits {
            load_rate: self.setting(Setting::LoadRate),
            max_loads: self.setting(Setting::MaxLoads),
            audit_rate: self.setting(Setting::AuditRate),
            breaker: BreakerSettings {
                percent: self.setting(Setting::BreakerPercent),
                open_ms: self.setting(Setting::BreakerOpenMs),
            },
        };
        let lapsed = self.guard.loads.reap(&limits, now_ms);
        self.count(Counter::LapsedLeases, lapsed);
        limits
    }

    fn lease_of(&self, entry: Entry) -> Option<Lease> {
        let Entry::Placeholder(Placeholder::Pending(lease)) = entry else { return None };
        lease.filter(|lease| lease.epoch == self.shared.epoch)
    }

    /// The token check: the lease, if the token was given out for this very placeholder.
    fn lease_for(&self, entry: Entry, token: Option<Token>) -> Option<Lease> {
        self.lease_of(entry)
            .filter(|lease| token.is_some_and(|token| token.secret == lease.token.secret))
    }

    fn draw_ttl_ms(&mut self, ttl: Setting, max_ms: Option<u64>) -> u64 {
        let jitter = self.setting(Setting::Jitter);
        match max_ms {
            Some(max_ms) => self.spread(max_ms, jitter, 0),
            None => self.spread(self.setting(ttl) * 1000, jitter, jitter),
        }
    }

    /// A time from `down` percent below `ms` to `up` percent above it, and never zero.
    fn spread(&mut self, ms: u64, down: u64, up: u64) -> u64 {
        self.shared.rng.u64(ms - ms * down / 100..=ms + ms * up / 100).max(1)
    }

    fn note(&mut self, finding: Finding, item: &[u8], now_ms: u64) {
        let (counter, evidence) = match finding {
            Finding::FalsePositive => {
                (Counter::FalsePositives, &mut self.guard.evidence.false_positives)
            }
            Finding::FalseNegative => {
                (Counter::FalseNegatives, &mut self.guard.evidence.false_negatives)
            }
        };
        *evidence += 1;
        self.count(counter, 1);
        self.guard.log.push(finding, item, now_ms);
    }

    #[inline]
    fn count(&mut self, counter: Counter, count: u64) {
        self.guard.counters.add(counter, count);
        self.shared.totals.add(counter, count);
    }

    fn setting(&self, setting: Setting) -> u64 {
        self.guard.settings.get(setting, &self.shared.defaults)
    }

    /// `None` for a missing filter.
    pub(super) fn state(&self) -> Option<State> {
        self.filter.as_ref().map(|filter| filter.trust().state(self.shared.trust_restored))
    }

    /// The filter, if it claims to be complete. One that is warming can make no mistake.
    fn enforced(&self) -> Option<&Filter> {
        self.filter.as_deref().filter(|filter| filter.trust().enforced)
    }
}
