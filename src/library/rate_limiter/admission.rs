use std::ops::Deref;

use super::RateLimiter;
use crate::control::Outcome;
use crate::engine::Decision;

/// A [`Decision`] that owns its lease: dropping it frees the concurrency limits that the call holds.
/// Keep it until the work is done.
#[derive(Debug)]
#[must_use = "it says whether the request may pass, and dropping it frees its lease"]
pub struct Admission {
    decision: Decision,
    /// Set if there is a lease.
    limiter: Option<RateLimiter>,
    outcome: Outcome,
}

impl Admission {
    pub(super) fn new(decision: Decision, limiter: &RateLimiter) -> Self {
        Self {
            limiter: decision.lease.as_ref().map(|_| limiter.clone()),
            decision,
            outcome: Outcome::Ok,
        }
    }

    /// Says how the request ended, for its controllers to learn from when the lease is freed. Unless
    /// you say otherwise, it was answered.
    pub fn set_outcome(&mut self, outcome: Outcome) {
        self.outcome = outcome;
    }

    /// Frees the lease and waits until the store has it, which dropping does not. Use it before the
    /// program ends. Says whether the store has freed it, as [`RateLimiter::release`] does.
    pub async fn release(mut self) -> bool {
        let (Some(limiter), Some(lease)) = (&self.limiter, &self.decision.lease) else {
            return false;
        };
        let released = limiter.release_as(lease, self.outcome).await;
        self.limiter = None;
        released
    }

    /// Leaves the lease open, for [`RateLimiter::release`] here or on another replica.
    pub fn into_decision(mut self) -> Decision {
        std::mem::take(&mut self.decision)
    }
}

impl Deref for Admission {
    type Target = Decision;

    fn deref(&self) -> &Decision {
        &self.decision
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        if let (Some(limiter), Some(lease)) = (&self.limiter, &self.decision.lease) {
            limiter.0.limiter.release_detached(lease.as_bytes(), Some(self.outcome));
        }
    }
}
