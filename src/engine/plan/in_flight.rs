//! What controllers that bound the requests in flight make of an applied plan.
//!
//! They are asked last, so that a flood which its own limit refuses takes none of their places while a
//! shared store is being asked.

use smallvec::SmallVec;

use super::{Plan, PlannedOp, Purpose};
use crate::call::{Call, ControlDescriptor, Descriptor};
use crate::control::Controller;
use crate::engine::lease::RequestId;
use crate::policy::Limit;
use crate::store::{self, Action, Op, Outcome, Shape, Vote, WhenRefused};
use crate::time::{Period, UnixTime};

impl<'a> Plan<'a> {
    /// Returns what takes the call's charges back, if they refuse it.
    pub(in crate::engine) fn ask_controllers(
        &mut self,
        call: &Call,
        replica: u64,
        now: UnixTime,
    ) -> Vec<Op<'a>> {
        if store::refused(&self.ops) || tells_of_an_end(call) {
            return Vec::new();
        }
        for (controller, own, limit, size) in self.bounded_limits() {
            let Some(mut in_flight) = controller.in_flight.as_ref().map(|it| it.lock()) else {
                continue;
            };
            if let Some(number) =
                in_flight.admit(own.key, limit.window.rate_of(size), limit.priority, now)
            {
                // Its wait would pass for the backend's latency.
                if self.ops.iter().any(waits_its_turn) {
                    in_flight.withdraw(number, now);
                } else {
                    self.requests.push(RequestId {
                        controller: controller.spec.tag,
                        replica,
                        number,
                    });
                }
                continue;
            }
            let ready_in = in_flight.typical_latency().unwrap_or(Period::SECOND);
            let refusal = Op {
                purpose: Purpose::InFlight { controller, limit: in_flight.limit() },
                action: Action::Look,
                outcome: Outcome { over: true, ready_in, reset_in: ready_in, ..Outcome::default() },
                ..own
            };
            drop(in_flight);
            self.ops
                .insert(self.ops.partition_point(|op| op.descriptor <= own.descriptor), refusal);
            if store::refused(&self.ops) {
                return self.take_back(now);
            }
        }
        Vec::new()
    }

    /// A call is one request to a backend, so one limit counts for each controller: of those that are
    /// enforced, the first of the highest priority.
    fn bounded_limits(&self) -> SmallVec<(&'a Controller, PlannedOp<'a>, &'a Limit, u64), 1> {
        let rank = |op: &PlannedOp, limit: &Limit| (op.vote != Vote::Abstain, limit.priority);
        let mut found = SmallVec::<(&Controller, PlannedOp, _, _), 1>::new();
        for op in self.ops.iter().filter(|op| op.action == Action::Charge && !op.if_in_use) {
            let Purpose::Limit { limit, size } = op.purpose else { continue };
            let controller = limit.controller.map(|place| &*self.active.controllers[place]);
            let Some(controller) = controller.filter(|it| it.in_flight.is_some()) else { continue };
            match found.iter_mut().find(|it| std::ptr::eq(it.0, controller)) {
                Some(first) if rank(op, limit) > rank(&first.1, first.2) => {
                    *first = (controller, *op, limit, size)
                }
                Some(_) => {}
                None => found.push((controller, *op, limit, size)),
            }
        }
        found
    }

    /// Undoes an admission, but for what a refused call is charged too.
    fn take_back(&mut self, now: UnixTime) -> Vec<Op<'a>> {
        for request in std::mem::take(&mut self.requests) {
            let in_flight =
                self.active.tagged(request.controller).and_then(|it| it.in_flight.as_ref());
            in_flight.inspect(|it| _ = it.lock().withdraw(request.number, now));
        }
        let is_excess = |op: &&mut PlannedOp| {
            op.action == Action::Charge
                && !op.outcome.over
                && op.when_refused != WhenRefused::Always
        };
        let undo = |op: &mut PlannedOp<'a>| {
            let action = match op.shape {
                Shape::Leases(_) => Action::Release { expires: op.outcome.expires.take()? },
                _ => Action::Refund,
            };
            op.outcome.used = op.outcome.used.saturating_sub(op.cost);
            Some(Op {
                owner: op.owner,
                on_failure: op.on_failure,
                ..Op::new(op.key, op.shape, action, op.cost)
            })
        };
        self.ops.iter_mut().filter(is_excess).filter_map(undo).collect()
    }
}

/// Such a call may bill for the request that has ended, but it is not another request.
fn tells_of_an_end(call: &Call) -> bool {
    call.descriptors
        .iter()
        .filter_map(Descriptor::control)
        .any(|it| matches!(it, ControlDescriptor::Report { .. }))
}

fn waits_its_turn(op: &PlannedOp) -> bool {
    let is_paced =
        matches!(op.purpose, Purpose::Limit { limit, .. } if limit.algorithm.wait().is_some());
    is_paced && op.vote != Vote::Abstain && !op.outcome.turn_in.is_zero()
}
