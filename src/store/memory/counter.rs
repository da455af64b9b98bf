use super::{leases::Leases, ledger::Ledger, meter::Meter};
use crate::store::{Action, Op, Shape};
use crate::time::Micros;

/// A counter that is unpacked and brought up to date, for the length of one call.
pub(super) struct Counter {
    pub state: State,
    pub worth: Worth,
    pub now: Micros,
}

pub(super) enum State {
    Ledger(Ledger),
    /// One that lives in a box stays there.
    LongLedger(Box<Ledger>),
    Leases(Box<Leases>),
    Meter(Meter),
}

/// How much it would matter to lose a counter: mostly, how full it was when last seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Worth(pub u8);

impl Worth {
    /// That of a key that was refused, or that holds a lease.
    pub const HIGHEST: Self = Self(u8::MAX);

    pub fn of(op: &Op) -> Self {
        if op.outcome.over {
            return Self::HIGHEST;
        }
        // A float's leading bits are its logarithm: here, eight steps for each doubling.
        let log = |count: u64| ((count as i64 as f32).to_bits() >> 20) as i32;
        Self((254 + log(op.outcome.used) - log(op.shape.capacity())).clamp(0, 254) as u8)
    }
}

impl Counter {
    /// Does what needs no judging, or finds whether a charge is over. `ahead` is what the call's
    /// earlier operations ask of this same counter.
    pub fn judge(&mut self, op: &mut Op, ahead: u64) {
        let (now, cost) = (self.now, op.cost);
        op.outcome.over = match (self.state.view(), &op.shape, op.action) {
            (View::Ledger(ledger), Shape::Ledger(shape), action) => {
                match action {
                    Action::Refund => ledger.refund(cost),
                    Action::Clear => ledger.refund(u64::MAX),
                    Action::Charge | Action::Look | Action::Release { .. } => {}
                }
                matches!(action, Action::Charge | Action::Look)
                    && !ledger.fits(shape, now, ahead.saturating_add(cost))
            }
            (View::Meter(meter), Shape::Meter(shape), action) => {
                match action {
                    Action::Refund => meter.refund(shape, cost),
                    Action::Clear => meter.refund(shape, u64::MAX),
                    Action::Charge | Action::Look | Action::Release { .. } => {}
                }
                matches!(action, Action::Charge | Action::Look) && !meter.fits(shape, ahead, cost)
            }
            (View::Leases(leases), Shape::Leases(shape), action) => match action {
                Action::Charge | Action::Look => {
                    leases.used().saturating_add(ahead).saturating_add(cost) > shape.capacity
                }
                Action::Release { expires } => !leases.release(expires, shape.id),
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
    pub fn settle(&mut self, op: &mut Op, ahead: u64, refused: bool) {
        let (now, cost) = (self.now, op.cost);
        let may_retry = op.action == Action::Charge && (refused || op.outcome.over);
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
                if op.charged(refused, || meter.whole_hits(shape)) {
                    meter.add(shape, cost);
                }
                op.outcome.used = meter.used(shape);
                op.outcome.reset_in = meter.empty_in();
                if may_retry {
                    op.outcome.ready_in = meter.ready_in(shape, ahead, cost);
                }
            }
            (View::Leases(leases), Shape::Leases(shape)) => {
                if cost > 0 && op.charged(refused, || leases.used()) {
                    op.outcome.expires = now + shape.lifetime;
                    leases.add(op.outcome.expires, shape.id, cost);
                }
                op.outcome.used = leases.used();
                op.outcome.reset_in = leases.expires().map_or(0, |expires| expires - now);
                if may_retry {
                    let room = shape.capacity.checked_sub(ahead.saturating_add(cost));
                    op.outcome.ready_in = room.map_or(shape.lifetime, |room| {
                        leases.down_to(room).map_or(0, |at| at - now)
                    });
                }
            }
            _ => {}
        }
        // A mere look does not make a blocked key less so.
        self.worth =
            if cost == 0 || op.action == Action::Look { self.worth } else { Worth::of(op) };
    }
}

enum View<'a> {
    Ledger(&'a mut Ledger),
    Leases(&'a mut Leases),
    Meter(&'a mut Meter),
}

impl State {
    fn view(&mut self) -> View<'_> {
        match self {
            Self::Ledger(ledger) => View::Ledger(ledger),
            Self::LongLedger(ledger) => View::Ledger(ledger),
            Self::Leases(leases) => View::Leases(leases),
            Self::Meter(meter) => View::Meter(meter),
        }
    }
}
