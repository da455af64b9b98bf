//! Calls that wait: for a free lease, or for their turn in a leaky bucket.

use std::time::Duration;

use arc_swap::Guard;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Attempt, Limiter};
use crate::call::{Call, InvalidCall};
use crate::engine::{Blocked, Conclusion, Decision, Stage, Ticket};
use crate::store::Store;

/// How often the first in a queue asks a shared store, since another replica's release wakes nobody here.
const REMOTE_POLL: Duration = Duration::from_millis(10);
/// The least time that the store gets for a call that has waited. The margin before a deadline is longer.
const LEAST_TIMEOUT: Duration = Duration::from_millis(2);

/// Gives back the lease of a caller who leaves before it is told.
struct Undelivered<'a, S: Store>(&'a Limiter<S>, Decision);

impl<S: Store> Limiter<S> {
    /// Decides a call, after any wait for a lease and for its turn. The store has until `timeout` from
    /// now. Dropping the future gives up the call's place and its lease.
    pub async fn admit(
        &self,
        call: &Call<'_>,
        timeout: Option<Duration>,
    ) -> Result<Decision, InvalidCall> {
        let arrived = Instant::now();
        let mut waited =
            if self.receive(call, timeout).await? { arrived.elapsed() } else { Duration::ZERO };
        let mut undelivered = Undelivered(self, Decision::default());
        let (mut stage, mut ticket, mut deadline) = (Stage::Arriving, None, None);
        loop {
            let least = if stage == Stage::Arriving { Duration::ZERO } else { LEAST_TIMEOUT };
            let timeout = timeout.map(|it| it.saturating_sub(waited).max(least));
            let conclusion = {
                let active = Guard::into_inner(self.core.active());
                let matches = self.core.matches(call, &active);
                self.attempt(call, &matches, Attempt { stage, waited, timeout }, &mut undelivered.1)
                    .await
            };
            stage = match conclusion {
                Conclusion::Decided => break,
                Conclusion::Unfinished => Stage::Final,
                Conclusion::Blocked(blocked) => {
                    let longest = blocked.max_wait.min(call.max_hold.unwrap_or(Duration::MAX));
                    let deadline = *deadline.get_or_insert(arrived + longest);
                    Box::pin(self.wait_in_queue(blocked, &mut ticket, deadline)).await
                }
            };
            waited = arrived.elapsed();
        }
        drop(ticket);

        let hold = std::mem::take(&mut undelivered.1.hold);
        if !hold.is_zero() {
            // A slow store has used up some of the wait, and the deadline stands.
            sleep(hold.min(call.max_hold.map_or(hold, |it| it.saturating_sub(arrived.elapsed()))))
                .await;
        }
        Ok(std::mem::take(&mut undelivered.1))
    }

    /// Waits until another attempt is worth making, and returns its stage.
    async fn wait_in_queue<'a>(
        &'a self,
        blocked: Blocked,
        ticket: &mut Option<Ticket<'a>>,
        deadline: Instant,
    ) -> Stage {
        let in_time = match ticket {
            Some(first) if first.counter == blocked.counter => {
                let poll = if self.store.peers().is_some() { REMOTE_POLL } else { Duration::MAX };
                let retry = deadline.min(Instant::now() + blocked.ready_in.min(poll));
                let _ = timeout_at(retry, first.lease_freed()).await;
                Instant::now() < deadline
            }
            // To keep a place for one limit while waiting for another would hold up everyone behind.
            _ => {
                let joined = ticket.insert(self.core.join_queue(blocked.counter));
                timeout_at(deadline, joined.reach_front()).await.is_ok()
            }
        };
        if in_time {
            return Stage::AtFront;
        }
        *ticket = None;
        Stage::Final
    }
}

impl<S: Store> Drop for Undelivered<'_, S> {
    fn drop(&mut self) {
        if let Some(lease) = &self.1.lease {
            self.0.release_detached(lease.as_bytes(), None);
        }
    }
}
