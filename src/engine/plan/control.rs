//! What controllers add to a plan: a meter for the key's share, and one for the total.

use super::{Plan, PlannedOp, Purpose};
use crate::algorithm::pace;
use crate::call::Call;
use crate::control::{Controller, Priority};
use crate::store::{self, Action, OnStoreFailure, Op, Owner, Vote, WhenRefused};
use crate::time::Period;

/// How far ahead of its share a key may be.
const SHARE_BURST: Period = Period::from_millis(500);

/// Shares come from one second's demand, so a smaller one than this is too coarse to hold its key.
const SMALL_SHARE: f64 = 1.0;

impl<'a> Plan<'a> {
    /// Adds the controller's meters beside `own`, the operation of one of its limits. A call is one
    /// request to the backend, so one limit counts for each controller: of those that are enforced, the
    /// first of the highest priority.
    pub(super) fn control(
        &mut self,
        own: PlannedOp<'a>,
        weight: f64,
        priority: Priority,
        controller: &'a Controller,
        billed: bool,
    ) {
        let is_its_meter = |op: &PlannedOp| match op.purpose {
            Purpose::Share { controller: other, .. } | Purpose::Total { controller: other, .. } => {
                std::ptr::eq(other, controller)
            }
            _ => false,
        };
        if own.action != Action::Charge {
            return;
        }
        let rank = |op: &PlannedOp| match op.purpose {
            Purpose::Share { priority, .. } if is_its_meter(op) => {
                Some((op.vote != Vote::Abstain, priority))
            }
            _ => None,
        };
        match self.ops.iter().find_map(rank) {
            Some(first) if first >= (own.vote != Vote::Abstain, priority) => return,
            Some(_) => self.ops.retain(|op| !is_its_meter(op)),
            None => {}
        }
        // Controllers go on locally while a shared store is away.
        let (spec, own) = (&controller.spec, Op { on_failure: Some(OnStoreFailure::Local), ..own });
        let ((fair, least), total) = (controller.share(weight, priority), controller.rate());
        let share = fair.map_or(least, |it| it.max(least));

        // A bill is debt of its own key. Were it the total's too, one key could starve all others.
        let (shape, cost) = pace(own.cost, share, SHARE_BURST);
        let when_refused = if billed { WhenRefused::IfOver } else { WhenRefused::Free };
        let debt_ceiling = 2 * (shape.capacity() - cost);
        self.ops.push(Op {
            purpose: Purpose::Share { controller, rate: share, weight, priority },
            key: own.key.with(spec.tag),
            shape,
            cost,
            when_refused,
            debt_ceiling,
            ..own
        });

        let is_small = fair.is_some_and(|it| it < SMALL_SHARE);
        let burst = total_burst(controller, priority, is_small);
        let (shape, cost) = pace(controller.shared_cost(own.cost), total, burst);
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
            let Purpose::Share { controller, weight, priority, .. } = op.purpose else { continue };
            let admitted = !store::refused(&self.ops);
            let limit_refuses = |op: &PlannedOp| {
                matches!(op.purpose, Purpose::Limit { .. })
                    && op.outcome.over
                    && op.vote != Vote::Abstain
            };
            if admitted || !self.ops.iter().any(limit_refuses) {
                let cost = call.descriptors[usize::from(op.descriptor)].cost.unwrap_or(call.cost);
                controller.count(op.key, weight, priority, cost, !op.outcome.over, admitted);
            }
        }
    }
}

/// How far ahead of the total a call may be.
///
/// All calls fill one meter, and those that may be further ahead still fit when the others no longer do.
/// That puts a tier before the lower ones, and a key within its share before any number of small ones.
fn total_burst(controller: &Controller, priority: Priority, is_small: bool) -> Period {
    // Chance clusters must pass: a quarter of a second, or time for a few hits.
    let usual = (10.0 / controller.spec.max_rate).clamp(0.25, 1.0).max(2.5 / controller.rate());
    let times = match priority {
        Priority::Sheddable => 0.25,
        Priority::Normal => 1.0,
        Priority::Critical => 4.0,
    };
    Period::from_micros((1e6 * usual * times * if is_small { 0.6 } else { 1.0 }) as u64)
}
