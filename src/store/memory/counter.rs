use super::{leases::Leases, ledger::Ledger, meter::Meter};
use crate::store::{Action, Op, Shape};
use crate::time::{Period, UnixTime};

/// A counter that is unpacked and brought up to date, for the length of one call.
pub(super) struct Counter {
    pub state: State,
    pub now: UnixTime,
}

pub(super) enum State {
    Ledger(Ledger),
    /// One that lives in a box stays there.
    LongLedger(Box<Ledger>),
    Leases(Box<Leases>),
    Meter(Meter),
}

impl Counter {
    /// Does what needs no judging, or finds whether a charge is over. `ahead` is what the call's
    /// earlier operations ask of this same counter.
    pub fn judge<P>(&mut self, op: &mut Op<P>, ahead: u64) {
        if op.if_in_use && self.state.is_empty() {
            (op.action, op.cost) = (Action::Look, 0);
        }
        let (now, cost) = (self.now, op.cost);
        op.outcome.over = match (self.state.view(), &op.shape, op.action) {
            (View::Ledger(ledger), Shape::Ledger(shape), action) => {
                match action {
                    Action::Refund => ledger.refund(cost),
                    Action::Clear => ledger.refund(u64::MAX),
                    Action::Charge | Action::Look | Action::Release { .. } | Action::Cancel => {}
                }
                matches!(action, Action::Charge | Action::Look)
                    && !ledger.fits(shape, now, ahead.saturating_add(cost))
            }
            (View::Meter(meter), Shape::Meter(shape), action) => {
                match action {
                    Action::Refund => meter.refund(shape, cost),
                    Action::Clear => meter.refund(shape, u64::MAX),
                    Action::Charge | Action::Look | Action::Release { .. } | Action::Cancel => {}
                }
                matches!(action, Action::Charge | Action::Look) && !meter.fits(shape, ahead, cost)
            }
            (View::Leases(leases), Shape::Leases(shape), action) => match action {
                Action::Charge | Action::Look => {
                    leases.used().saturating_add(ahead).saturating_add(cost) > shape.room()
                }
                Action::Cancel => !leases.cancel(shape.id),
                Action::Release { expires } => {
                    op.outcome.turn_in = expires.since(now);
                    !leases.release(expires, shape.id)
                }
                Action::Clear => {
                    *leases = Leases::default();
                    false
                }
                // Envoy sends a negative hit after a refusal too, so it must free no lease.
                Action::Refund => false,
            },
            // One key has one kind of state.
            _ => false,
        };
    }

    /// Charges a judged operation if it should be, and completes its outcome.
    pub fn settle<P>(&mut self, op: &mut Op<P>, ahead: u64, refused: bool) {
        let (now, cost) = (self.now, op.cost);
        let (over, judged) = (op.outcome.over, matches!(op.action, Action::Charge | Action::Look));
        let may_retry = judged && (refused || over);
        match (self.state.view(), &op.shape) {
            (View::Ledger(ledger), Shape::Ledger(shape)) => {
                if op.charged(refused, || ledger.used(shape, now)) {
                    ledger.add(shape, now, cost);
                }
                op.outcome.used = ledger.used(shape, now);
                op.outcome.reset_in = ledger.reset_in(shape, now);
                if may_retry {
                    op.outcome.ready_in = ledger.ready_in(shape, now, ahead.saturating_add(cost));
                }
            }
            (View::Meter(meter), Shape::Meter(shape)) => {
                op.outcome.turn_in = meter.empty_in();
                match op.charged(refused, || meter.whole_hits(shape)) {
                    true if over => meter.add_debt(shape, cost, op.debt_ceiling),
                    true => meter.add(shape, cost),
                    false => {}
                }
                op.outcome.used = meter.used(shape);
                op.outcome.reset_in = meter.empty_in();
                if may_retry {
                    op.outcome.ready_in = meter.ready_in(shape, ahead, cost);
                }
            }
            (View::Leases(leases), Shape::Leases(shape)) => {
                if cost > 0 && op.charged(refused, || leases.used()) {
                    let expires = now + shape.lifetime;
                    op.outcome.expires = Some(expires);
                    leases.add(expires, shape.id, cost);
                }
                op.outcome.used = leases.used();
                op.outcome.reset_in =
                    leases.expires().map_or(Period::ZERO, |expires| expires - now);
                if may_retry {
                    let room = shape.room().checked_sub(ahead.saturating_add(cost));
                    op.outcome.ready_in = room.map_or(Period::NEVER, |room| {
                        leases.down_to(room).map_or(Period::ZERO, |at| at - now)
                    });
                }
            }
            _ => {}
        }
    }
}

enum View<'a> {
    Ledger(&'a mut Ledger),
    Leases(&'a mut Leases),
    Meter(&'a mut Meter),
}

impl State {
    fn is_empty(&mut self) -> bool {
        match self.view() {
            View::Ledger(ledger) => ledger.sum() == 0,
            View::Leases(leases) => leases.used() == 0,
            View::Meter(meter) => meter.empty_in().is_zero(),
        }
    }

    fn view(&mut self) -> View<'_> {
        match self {
            Self::Ledger(ledger) => View::Ledger(ledger),
            Self::LongLedger(ledger) => View::Ledger(ledger),
            Self::Leases(leases) => View::Leases(leases),
            Self::Meter(meter) => View::Meter(meter),
        }
    }
}
