//! What concurrency limits add to a plan.

use std::time::Duration;

use super::{Plan, PlannedOp, Purpose, Stage};
use crate::engine::{hold_times::HoldTimes, lease::Ids, queues::WaitQueues};
use crate::store::{Action, Key, Shape, Vote, WhenRefused};
use crate::time::Period;

/// A call that only a full concurrency limit refuses, and that may wait for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocked {
    pub counter: Key,
    pub max_wait: Duration,
    /// Until enough leases expire, should none be released.
    pub ready_in: Duration,
}

impl Plan<'_> {
    /// Names the call's leases, keeps it behind those who wait, and settles whether it may wait too.
    pub(in crate::engine) fn prepare_leases(
        &mut self,
        stage: Stage,
        max_hold: Option<Duration>,
        queues: &WaitQueues,
        ids: &Ids,
    ) {
        let mut may_queue = false;
        for op in &mut self.ops {
            let (Shape::Leases(mut shape), Purpose::Limit { limit, .. }) = (op.shape, op.purpose)
            else {
                continue;
            };
            let has_queue = max_wait(op).is_some();
            shape.id = HoldTimes::lease_id(ids.next(), limit, shape.lifetime);
            shape.behind_waiters =
                has_queue && stage != Stage::AtFront && queues.has_waiters(op.key);
            op.shape = Shape::Leases(shape);
            may_queue |= has_queue;
        }
        self.tentative = may_queue && stage != Stage::Final && max_hold != Some(Duration::ZERO);
        if self.tentative {
            self.ops.iter_mut().for_each(|op| op.when_refused = WhenRefused::Free);
        }
    }

    /// The store says when leases expire, but they are usually released long before.
    #[inline]
    pub(in crate::engine) fn expect_releases(&mut self, hold_times: &HoldTimes) {
        for op in self.ops.iter_mut().filter(|op| op.outcome.over) {
            if let (Shape::Leases(shape), Purpose::Limit { limit, .. }) = (op.shape, op.purpose)
                && (op.outcome.ready_in != Period::NEVER || shape.behind_waiters)
            {
                let expires_in = op.outcome.ready_in.min(shape.lifetime);
                op.outcome.ready_in = hold_times.wait(limit, shape.lifetime, expires_in);
            }
        }
    }

    /// What a refused call would wait for, unless some limit refuses it outright.
    pub(in crate::engine) fn blocked(&self) -> Option<Blocked> {
        let mut blocked: Option<Blocked> = None;
        for op in self.ops.iter().filter(|op| op.outcome.over && op.vote != Vote::Abstain) {
            match (max_wait(op), &mut blocked) {
                (Some(max_wait), Some(blocked)) => {
                    blocked.max_wait = blocked.max_wait.min(max_wait)
                }
                (Some(max_wait), None) => {
                    blocked = Some(Blocked {
                        counter: op.key,
                        max_wait,
                        ready_in: op.outcome.ready_in.into(),
                    });
                }
                (None, _) if op.vote == Vote::Refuse => return None,
                (None, _) => {}
            }
        }
        blocked
    }
}

/// How long this operation may wait for a lease, if waiting can help it.
fn max_wait(op: &PlannedOp) -> Option<Duration> {
    let Purpose::Limit { limit, size } = op.purpose else { return None };
    let worthwhile =
        op.action == Action::Charge && op.vote != Vote::Abstain && (1..=size).contains(&op.cost);
    limit.algorithm.max_wait().filter(|_| worthwhile).map(Duration::from)
}
