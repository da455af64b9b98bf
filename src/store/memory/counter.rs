use super::{leases::Leases, ledger::Ledger, meter::Meter};
use crate::store::{Action, LeaseShape, LedgerShape, MeterShape, Op};
use crate::time::Micros;

/// A counter's state at one instant, seen through the shape of one operation.
pub(super) struct Counter<'a> {
    state: State<'a>,
    now: Micros,
}

enum State<'a> {
    Ledger(&'a mut Ledger, LedgerShape<'a>),
    Leases(&'a mut Leases, LeaseShape),
    Meter(&'a mut Meter, MeterShape),
}

impl<'a> Counter<'a> {
    pub fn ledger(ledger: &'a mut Ledger, shape: LedgerShape<'a>, now: Micros) -> Self {
        ledger.drop_expired(now);
        Self { state: State::Ledger(ledger, shape), now }
    }

    pub fn leases(leases: &'a mut Leases, shape: LeaseShape, now: Micros) -> Self {
        leases.drop_expired(now);
        Self { state: State::Leases(leases, shape), now }
    }

    pub fn meter(meter: &'a mut Meter, shape: MeterShape, now: Micros) -> Self {
        meter.drain(&shape, now);
        Self { state: State::Meter(meter, shape), now }
    }

    /// Applies a refund or a release, or finds whether a charge is over. `ahead` is what the call's earlier
    /// operations ask of this same counter.
    pub fn judge(&mut self, op: &mut Op, ahead: u64) {
        match (op.action, &mut self.state) {
            (Action::Refund, State::Ledger(ledger, _)) => ledger.refund(op.cost),
            (Action::Refund, State::Meter(meter, shape)) => meter.refund(shape, op.cost),
            (Action::Release { expires }, State::Leases(leases, shape)) => {
                op.outcome.over = !leases.release(expires, shape.id)
            }
            // Envoy sends a negative hit after a refusal too, so it must free no lease.
            (Action::Refund, State::Leases(..)) | (Action::Release { .. }, _) => {}
            (Action::Charge, State::Ledger(ledger, shape)) => {
                op.outcome.over = !ledger.fits(shape, self.now, ahead.saturating_add(op.cost));
            }
            (Action::Charge, State::Leases(leases, shape)) => {
                op.outcome.over =
                    leases.used().saturating_add(ahead).saturating_add(op.cost) > shape.capacity;
            }
            (Action::Charge, State::Meter(meter, shape)) => {
                op.outcome.over = !meter.fits(shape, ahead, op.cost);
            }
        }
    }

    /// Charges a judged operation if it should be, and completes its outcome.
    pub fn settle(&mut self, op: &mut Op, ahead: u64, refused: bool) {
        let now = self.now;
        let may_retry = op.action == Action::Charge && (refused || op.outcome.over);
        match &mut self.state {
            State::Ledger(ledger, shape) => {
                if op.charged(refused, ledger.used(shape, now)) {
                    ledger.add(shape, now, op.cost);
                }
                op.outcome.used = ledger.used(shape, now);
                op.outcome.reset_in = ledger.reset_in(shape, now);
                if may_retry {
                    op.outcome.ready_in =
                        ledger.ready_in(shape, now, ahead.saturating_add(op.cost));
                }
            }
            State::Leases(leases, shape) => {
                if op.cost > 0 && op.charged(refused, leases.used()) {
                    op.outcome.expires = now + shape.lifetime;
                    leases.add(op.outcome.expires, shape.id, op.cost);
                }
                op.outcome.used = leases.used();
                op.outcome.reset_in = leases.expires().map_or(0, |expires| expires - now);
                if may_retry {
                    let room = shape.capacity.checked_sub(ahead.saturating_add(op.cost));
                    op.outcome.ready_in = room.map_or(shape.lifetime, |room| {
                        leases.down_to(room).map_or(0, |at| at - now)
                    });
                }
            }
            State::Meter(meter, shape) => {
                op.outcome.turn_in = meter.empty_in();
                if op.charged(refused, meter.whole_hits(shape)) {
                    meter.add(shape, op.cost);
                }
                op.outcome.used = meter.used(shape);
                op.outcome.reset_in = meter.empty_in();
                if may_retry {
                    op.outcome.ready_in = meter.ready_in(shape, ahead, op.cost);
                }
            }
        }
    }
}
