//! What controllers add to a plan: a meter for the key's share, and one for the total.

use super::{Plan, PlannedOp, Purpose};
use crate::algorithm::pace;
use crate::call::Call;
use crate::control::Controller;
use crate::store::{self, Action, OnStoreFailure, Op, Owner, Vote, WhenRefused};
use crate::time::Period;

/// How far ahead of its share a key may be.
const SHARE_BURST: Period = Period::from_millis(500);

impl<'a> Plan<'a> {
    /// Adds the controller's meters beside `own`, the operation of one of its limits. A call is one
    /// request to the backend, so only its first limit under each controller counts.
    pub(super) fn control(
        &mut self,
        own: PlannedOp<'a>,
        weight: f64,
        controller: &'a Controller,
        billed: bool,
    ) {
        let counted = |op: &PlannedOp| matches!(op.purpose, Purpose::Share { controller: other, .. } if std::ptr::eq(other, controller));
        if own.action != Action::Charge || self.ops.iter().any(counted) {
            return;
        }
        // Controllers go on locally while a shared store is away.
        let (spec, own) = (&controller.spec, Op { on_failure: Some(OnStoreFailure::Local), ..own });
        let (share, total) = (controller.share(weight), controller.rate());

        // A bill is debt of its own key. Were it the total's too, one key could starve all others.
        let (shape, cost) = pace(own.cost, share, SHARE_BURST);
        let when_refused = if billed { WhenRefused::IfOver } else { WhenRefused::Free };
        let debt_ceiling = 2 * (shape.capacity() - cost);
        self.ops.push(Op {
            purpose: Purpose::Share { controller, rate: share, weight },
            key: own.key.with(spec.tag),
            shape,
            cost,
            when_refused,
            debt_ceiling,
            ..own
        });

        // A quarter of a second, or time for ten hits, so that chance clusters pass.
        let burst = Period::from_micros((10.0 * 1e6 / spec.max_rate) as u64)
            .clamp(Period::SECOND / 4, Period::SECOND);
        let (shape, cost) = pace(own.cost, total, burst);
        self.ops.push(Op {
            purpose: Purpose::Total { controller, rate: total },
            key: spec.tag,
            owner: Owner::BOUNDED,
            shape,
            cost,
            when_refused: WhenRefused::Free,
            ..own
        });
    }

    /// Tells controllers what was asked of them. What a limit refuses is no demand on the backend.
    pub(in crate::engine) fn count_demand(&self, call: &Call) {
        for op in &self.ops {
            let Purpose::Share { controller, weight, .. } = op.purpose else { continue };
            let admitted = !store::refused(&self.ops);
            let limit_refuses = |op: &PlannedOp| {
                matches!(op.purpose, Purpose::Limit { .. })
                    && op.outcome.over
                    && op.vote != Vote::Abstain
            };
            if admitted || !self.ops.iter().any(limit_refuses) {
                let cost = call.descriptors[usize::from(op.descriptor)].cost.unwrap_or(call.cost);
                controller.count(op.key, weight, cost, !op.outcome.over, admitted);
            }
        }
    }
}
