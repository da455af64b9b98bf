//! What a decided plan adds to the statistics.

use std::sync::atomic::Ordering::Relaxed;

use super::plan::{Plan, PlannedOp, Purpose};
use super::{Decision, Settings};
use crate::call::Call;
use crate::stats::{Count, Stats};
use crate::store::Action;

pub(super) fn record(
    plan: &Plan,
    call: &Call,
    decision: &Decision,
    settings: &Settings,
    stats: &Stats,
) {
    for ((matched, descriptor), binding) in
        plan.matches.iter().zip(&call.descriptors).zip(plan.bindings())
    {
        if descriptor.control().is_some() {
            continue;
        }
        stats.record(&plan.active.series, plan.domain, matched.rule, descriptor, |series| {
            let add = series.adder();
            let Some(op) = binding else { return add(Count::CallsOk, 1) };
            let cost = descriptor.cost.unwrap_or(call.cost);
            if op.action == Action::Refund {
                add(Count::CallsOk, 1);
                return add(Count::HitsRefunded, cost);
            }
            let (near, over) = match op.purpose {
                Purpose::Limit { .. } if cost > 0 => {
                    split(op, decision.admitted, stats.near_limit_ratio)
                }
                _ => (0, cost),
            };
            add(Count::HitsNear, near);
            if !op.outcome.over {
                add(Count::CallsOk, 1);
                return add(Count::HitsWithin, cost);
            }
            add(if matched.shadowed() { Count::CallsShadowed } else { Count::CallsOver }, 1);
            add(Count::HitsRefused, cost);
            add(Count::HitsOver, over);
            add(Count::HitsShadowed, if matched.shadowed() { over } else { 0 });
            stats.refused_keys.record(matched.key, &series.domain, &descriptor.entries);
        });
    }
    if settings.shadow_mode && decision.would_refuse() {
        stats.rescued_calls.fetch_add(1, Relaxed);
    }
}

/// The parts of an operation's cost that fell near its limit, and over it.
fn split(op: &PlannedOp, admitted: bool, near_ratio: f32) -> (u64, u64) {
    let (limit, used) = (op.shape.capacity(), op.outcome.used);
    // Debt that has reached its ceiling may be less than the cost.
    let recorded = op.charged(!admitted, || used);
    let after = if recorded { used } else { used.saturating_add(op.cost) };
    let before = after.saturating_sub(op.cost);
    let near = after.min(limit).saturating_sub(before.max((limit as f32 * near_ratio) as u64));
    // What a deadline or a queue refuses is over too, though it would have fitted.
    (near, if after > limit { after - before.max(limit) } else { op.cost })
}
