//! Calls that wait: for a free lease, or for their turn in a leaky bucket.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Attempt, Call, Decision, Engine, InvalidCall, plan::Stage};
use crate::store::Key;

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
        Ok(self.finish(call, self.begin(call, Stage::Arriving)?).await)
    }

    /// Does the waiting that a first attempt calls for.
    pub(crate) async fn finish(&self, call: &Call<'_>, attempt: Attempt) -> Decision {
        let mut decided = Undelivered(
            self,
            match attempt {
                Attempt::Decided(decision) => decision,
                Attempt::Blocked(blocked) => self.wait_in_line(call, blocked).await,
            },
        );
        let hold = std::mem::take(&mut decided.1.hold);
        if !hold.is_zero() {
            sleep(hold).await;
        }
        std::mem::take(&mut decided.1)
    }

    async fn wait_in_line(&self, call: &Call<'_>, mut blocked: Blocked) -> Decision {
        let arrived = Instant::now();
        let deadline = arrived + blocked.max_wait.min(call.patience.unwrap_or(Duration::MAX));
        let remaining = || Call {
            patience: call.patience.map(|it| it.saturating_sub(arrived.elapsed())),
            ..call.clone()
        };
        let queue = async {
            loop {
                let place = self.lines.join(blocked.key);
                let _front = place.reach_front().await;
                // Waiting here for another limit would hold up everyone behind, so then it moves on.
                while blocked.key == place.key {
                    blocked = match self.attempt(&remaining(), Stage::AtFront) {
                        Attempt::Decided(decision) => return decision,
                        Attempt::Blocked(blocked) => blocked,
                    };
                    if blocked.key == place.key {
                        let _ = timeout(blocked.ready_in, place.lease_freed()).await;
                    }
                }
            }
        };
        let served = timeout_at(deadline, queue).await;
        served.unwrap_or_else(|_| self.attempt(&remaining(), Stage::Final).decided())
    }
}

impl Drop for Undelivered<'_> {
    fn drop(&mut self) {
        if let Some(lease) = &self.1.lease {
            self.0.release(lease);
        }
    }
}
