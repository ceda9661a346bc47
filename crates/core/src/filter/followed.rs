//! A filter's side of being followed: claims, batches in order, and the lease.

use super::filter::Filter;
use super::following::{Asked, Claim, FollowRefusal, Followed, Turn, Wear};
use super::trust::{Doubt, State};

/// A follower that has been silent for this long may be replaced.
const SILENCE_MS: u64 = 2000;
/// Fewer deletions than this are never worth a rebuild.
const MIN_DELETIONS: u64 = 1000;
const MAX_LAYERS: usize = 2;

impl Filter {
    #[inline]
    pub fn followed(&self) -> Option<&Followed> {
        self.following.as_ref()?.stored.as_ref()
    }

    pub fn followed_mut(&mut self) -> Option<&mut Followed> {
        self.following.as_mut()?.stored.as_mut()
    }

    /// `lease` gives `max-lag-ms` and the time, which only a followed filter needs. No doubt enters
    /// into the state of one, since its lease is void after any.
    #[inline(always)]
    pub fn state(&self, trust_restored: bool, lease: impl FnOnce() -> (u64, u64)) -> State {
        if self.followed().is_none() || !self.trust.enforced {
            return self.trust.state(trust_restored);
        }
        let (max_lag_ms, now_ms) = lease();
        if self.has_lease(max_lag_ms, now_ms) { State::Enforcing } else { State::Suspect }
    }

    #[inline]
    pub fn has_lease(&self, max_lag_ms: u64, now_ms: u64) -> bool {
        self.lag_ms(now_ms).is_some_and(|lag_ms| lag_ms < max_lag_ms)
    }

    /// How long ago it was last known to be complete, if it has been on this node.
    #[inline]
    pub fn lag_ms(&self, now_ms: u64) -> Option<u64> {
        Some(now_ms.saturating_sub(self.following.as_ref()?.complete_at_ms?))
    }

    /// The follower that is at work on it.
    pub fn follower(&self, now_ms: u64) -> Option<u64> {
        let claim = self.following.as_ref()?.claim?;
        (now_ms < claim.heard_at_ms + SILENCE_MS).then_some(claim.follower)
    }

    /// Voids any earlier claim. `id` is random.
    pub fn claim(&mut self, follower: u64, id: u64, now_ms: u64) -> Result<(), FollowRefusal> {
        if self.follower(now_ms).is_some_and(|other| other != follower) {
            return Err(FollowRefusal::Taken);
        }
        let claim = Claim { id, follower, step: 0, heard_at_ms: now_ms };
        self.following.get_or_insert_default().claim = Some(claim);
        Ok(())
    }

    pub fn release(&mut self, claim: u64) {
        if let Some(following) = &mut self.following {
            following.claim.take_if(|held| held.id == claim);
        }
    }

    pub fn check_claim(&self, claim: u64) -> Result<(), FollowRefusal> {
        let held = self.following.as_ref().and_then(|following| following.claim);
        held.filter(|held| held.id == claim).map(drop).ok_or(FollowRefusal::Unclaimed)
    }

    /// Lets a batch in, and counts it. Step 0 is any of a sweep's.
    pub fn step(&mut self, claim: u64, step: u64, now_ms: u64) -> Result<Turn, FollowRefusal> {
        let held = self.following.as_mut().and_then(|following| following.claim.as_mut());
        let held = held.filter(|held| held.id == claim).ok_or(FollowRefusal::Unclaimed)?;
        let outcome = match step {
            0 => return Ok(Turn::Next),
            _ if step == held.step => Turn::Again,
            _ if step == held.step + 1 => Turn::Next,
            _ => return Err(FollowRefusal::Unclaimed),
        };
        (held.step, held.heard_at_ms) = (step, now_ms);
        Ok(outcome)
    }

    /// Follows `source` from scratch. A running build lacks what the filter does: abort it.
    pub fn follow_anew(&mut self, source: u64, cause: &str) {
        let is_off = self.followed().is_some_and(|followed| followed.is_off);
        let following = self.following.get_or_insert_default();
        let position = Err(cause.into());
        following.stored =
            Some(Followed { source, position, owes_sweep: true, deletions: 0, is_off });
        following.complete_at_ms = None;
    }

    /// Takes back a ticket, which is the time at which it was given.
    pub fn renew(&mut self, ticket: u64, now_ms: u64) {
        let has_position = self.followed().is_some_and(|followed| followed.position.is_ok());
        if let Some(following) =
            self.following.as_mut().filter(|_| has_position && ticket <= now_ms)
        {
            following.complete_at_ms = following.complete_at_ms.max(Some(ticket));
        }
    }

    /// It came by `RESTORE` or in chunks, without the cached keys that its position speaks of.
    pub fn note_arrival(&mut self) {
        self.following.iter_mut().for_each(|following| following.cast_doubt(Doubt::Moved));
    }

    /// The table was emptied.
    pub fn note_truncation(&mut self) {
        let items = self.live.items();
        if let Some(followed) = self.followed_mut() {
            followed.owes_sweep = true;
            followed.deletions = followed.deletions.saturating_add(items.max(MIN_DELETIONS));
        }
    }

    /// Only its follower may rebuild a followed filter, or vouch for it.
    pub fn check_unfollowed(&self) -> Result<(), FollowRefusal> {
        self.followed().map_or(Ok(()), |_| Err(FollowRefusal::Followed))
    }

    pub fn ask_for_rebuild(&mut self) -> Result<(), FollowRefusal> {
        let following = self.following.as_mut().filter(|following| following.stored.is_some());
        following.ok_or(FollowRefusal::NotFollowed)?.rebuild = Asked::Yes;
        Ok(())
    }

    pub fn followed_wear(&self) -> Option<Wear> {
        let (asked, deletions) = (self.following.as_ref()?.rebuild, self.followed()?.deletions);
        let findings = [
            (asked != Asked::No, Wear::Asked),
            (deletions >= MIN_DELETIONS.max(self.live.items() / 4), Wear::Deletions),
            (self.live.layers() > MAX_LAYERS || self.live.is_overfull(), Wear::Growth),
        ];
        findings.into_iter().find_map(|(holds, wear)| holds.then_some(wear))
    }

    /// Says whether it was followed.
    pub fn unfollow(&mut self) -> bool {
        let was_followed =
            self.following.take().is_some_and(|following| following.stored.is_some());
        if was_followed {
            self.trust.doubt = None;
            self.cast_doubt(Doubt::Unfollowed);
        }
        was_followed
    }
}
