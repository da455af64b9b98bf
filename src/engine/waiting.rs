//! Calls that wait: for a free lease, or for their turn in a leaky bucket.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::{Attempt, Call, Decision, Engine, InvalidCall, plan::Stage};
use crate::store::Key;

/// How often the front of a line asks Redis, since another replica's release wakes nobody here.
const REMOTE_POLL: Duration = Duration::from_millis(10);
/// The least time that Redis gets for a call that has waited. The margin before a deadline is longer.
const LAST_WORD: Duration = Duration::from_millis(2);

/// A call that only a full concurrency limit refuses, and that may wait for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocked {
    pub(super) key: Key,
    pub(super) max_wait: Duration,
    /// Until enough leases expire, should none be released.
    pub(super) ready_in: Duration,
}

/// Gives back the lease of a caller who leaves before it is told.
struct Undelivered<'a>(&'a Engine, Decision);

impl Engine {
    /// Like [`decide`](Self::decide), but waits in line for a lease where `max_wait` allows, and then
    /// for the hit's turn in a leaky bucket. Dropping the future gives up its place. It needs a Tokio
    /// runtime.
    pub async fn admit(&self, call: &Call<'_>) -> Result<Decision, InvalidCall> {
        Ok(self.finish(call, self.begin(call, None, Stage::Arriving)?).await)
    }

    /// Does the waiting that a first attempt calls for.
    pub(crate) async fn finish(&self, call: &Call<'_>, mut attempt: Attempt) -> Decision {
        let arrived = Instant::now();
        if let Attempt::Unsent = attempt {
            attempt = if call.leases().next().is_some() {
                self.release_anywhere_for(call).await;
                Box::pin(self.attempt_anywhere(&call.later(arrived.elapsed()), Stage::Arriving))
                    .await
            } else {
                self.attempt_anywhere(call, Stage::Arriving).await
            };
        }
        let decision = match attempt {
            Attempt::Blocked(blocked) => Box::pin(self.wait_in_line(call, blocked, arrived)).await,
            decided => decided.decided(),
        };
        let mut decided = Undelivered(self, decision);
        let hold = std::mem::take(&mut decided.1.hold);
        if !hold.is_zero() {
            // A slow store has used up some of the wait, and the deadline stands.
            sleep(hold.min(call.patience.map_or(hold, |it| it.saturating_sub(arrived.elapsed()))))
                .await;
        }
        std::mem::take(&mut decided.1)
    }

    async fn wait_in_line(
        &self,
        call: &Call<'_>,
        mut blocked: Blocked,
        arrived: Instant,
    ) -> Decision {
        let deadline = arrived + blocked.max_wait.min(call.patience.unwrap_or(Duration::MAX));

        let attempt = |stage| async move {
            let mut call = call.later(arrived.elapsed());
            call.store_patience = call.store_patience.map(|it| it.max(LAST_WORD));
            self.attempt_anywhere(&call, stage).await
        };
        let poll = if self.sharing.is_some() { REMOTE_POLL } else { Duration::MAX };
        'lines: loop {
            let place = self.lines.join(blocked.key);
            let Ok(_front) = timeout_at(deadline, place.reach_front()).await else { break };
            loop {
                blocked = match attempt(Stage::AtFront).await {
                    Attempt::Blocked(blocked) => blocked,
                    decided => return decided.decided(),
                };
                // Waiting here for another limit would hold up everyone behind, so it moves on.
                if blocked.key != place.key {
                    break;
                }
                let _ = timeout_at(
                    deadline.min(Instant::now() + blocked.ready_in.min(poll)),
                    place.lease_freed(),
                )
                .await;
                if Instant::now() >= deadline {
                    break 'lines;
                }
            }
        }
        attempt(Stage::Final).await.decided()
    }
}

impl Drop for Undelivered<'_> {
    fn drop(&mut self) {
        if let Some(lease) = &self.1.lease {
            self.0.release(lease);
        }
    }
}
