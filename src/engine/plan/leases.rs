//! What concurrency limits add to a plan.

use std::time::Duration;

use super::{Plan, Purpose};
use crate::engine::{Call, hold_times::HoldTimes, lease::Ids, lines::Lines, waiting::Blocked};
use crate::store::{Action, Op, Shape, Vote, WhenRefused};
use crate::time::Period;

/// Where a call stands towards the lines for leases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It may wait, behind those who do already.
    Arriving,
    /// It has waited, and nobody is ahead.
    AtFront,
    /// It cannot wait, or not any longer.
    Final,
}

impl Plan<'_> {
    /// Names the call's leases, and keeps it behind those who wait. Returns whether the call may wait
    /// too; it is then charged nothing if it is refused, since it will be judged again.
    pub fn prepare_leases(&mut self, call: &Call, stage: Stage, lines: &Lines, ids: &Ids) -> bool {
        let mut queues = false;
        for (op, purpose) in self.ops.iter_mut().zip(&self.purposes) {
            let max_wait = max_wait(op, purpose);
            let (Shape::Leases(shape), Purpose::Limit { limit, .. }) = (&mut op.shape, purpose)
            else {
                continue;
            };
            shape.id = HoldTimes::lease_id(ids.next(), limit, shape.lifetime);
            queues |= max_wait.is_some();
            if max_wait.is_some() && stage != Stage::AtFront && lines.has_waiters(op.key) {
                shape.capacity = 0;
            }
        }
        let tentative = queues && stage != Stage::Final && call.patience != Some(Duration::ZERO);
        if tentative {
            self.ops.iter_mut().for_each(|op| op.when_refused = WhenRefused::Free);
        }
        tentative
    }

    /// The store says when leases expire, but they are usually released long before.
    #[inline]
    pub fn expect_releases(&mut self, hold_times: &HoldTimes) {
        for (op, purpose) in self.ops.iter_mut().zip(&self.purposes).filter(|it| it.0.outcome.over)
        {
            let (Shape::Leases(shape), &Purpose::Limit { limit, size }) = (op.shape, purpose)
            else {
                continue;
            };
            let behind_waiters = shape.capacity < size;
            if op.outcome.ready_in != Period::NEVER || behind_waiters {
                let expires_in = op.outcome.ready_in.min(shape.lifetime);
                op.outcome.ready_in = hold_times.wait(limit, shape.lifetime, expires_in);
            }
        }
    }

    /// What a refused call would wait for, unless some limit refuses it outright.
    pub fn blocked(&self) -> Option<Blocked> {
        let refusing = self
            .ops
            .iter()
            .zip(&self.purposes)
            .filter(|(op, _)| op.outcome.over && op.vote != Vote::Abstain);
        let mut blocked: Option<Blocked> = None;
        for (op, purpose) in refusing {
            match (max_wait(op, purpose), &mut blocked) {
                (Some(max_wait), Some(blocked)) => {
                    blocked.max_wait = blocked.max_wait.min(max_wait)
                }
                (Some(max_wait), None) => {
                    blocked = Some(Blocked {
                        key: op.key,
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
fn max_wait(op: &Op, purpose: &Purpose) -> Option<Duration> {
    let Purpose::Limit { limit, size } = purpose else { return None };
    let worthwhile =
        op.action == Action::Charge && op.vote != Vote::Abstain && (1..=*size).contains(&op.cost);
    limit.algorithm.max_wait().filter(|_| worthwhile).map(Duration::from)
}
