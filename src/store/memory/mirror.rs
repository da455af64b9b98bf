//! Keeps what another store last said, for the time when it cannot be asked.

use super::{MemoryStore, counter::State, ledger::Entry, meter::Level, slot::Slot};
use crate::store::{Action, Key, MAX_COUNT, Op, Shape};
use crate::time::UnixTime;

impl MemoryStore {
    /// Sets the counter at `key` to what the outcome of `op` tells. Where that leaves the age of
    /// counts open, they are taken for new, so the copy never admits more than the original.
    pub fn mirror<P>(&self, key: Key, op: &Op<P>) {
        self.change(key, op.owner, &op.shape, |counter| Self::copy(counter.state, op, counter.now));
    }

    fn copy<P>(known: State, op: &Op<P>, now: UnixTime) -> Slot {
        let (used, expires) = (op.outcome.used.min(MAX_COUNT), now + op.outcome.reset_in);
        let state = match (known, op.shape) {
            (State::Leases(mut leases), Shape::Leases(shape)) => {
                match (op.action, op.outcome.expires) {
                    (Action::Release { expires }, _) => _ = leases.release(expires, shape.id),
                    (_, Some(expires)) => leases.add(expires, shape.id, op.cost),
                    _ => {}
                }
                leases.make_up(used, expires);
                State::Leases(leases)
            }
            // The outcome shows only a part of this level too.
            (State::Meter(meter), _) if meter.is_partial() && op.outcome.over => {
                State::Meter(meter)
            }
            (_, Shape::Meter(shape)) => {
                let (most, by_time) = (
                    u128::from(used) * shape.per.as_wide_micros(),
                    op.outcome.reset_in.as_wide_micros() * u128::from(shape.drain),
                );
                let amount = if shape.drain == 0 { most } else { most.min(by_time) };
                return Slot::of_level(Level { amount, updated: now, expires });
            }
            (_, Shape::Ledger(shape)) => State::Ledger(
                (used > 0)
                    .then_some(Entry { expires: expires + shape.fade, count: used })
                    .into_iter()
                    .collect(),
            ),
            (other, Shape::Leases(_)) => other,
        };
        Slot::pack(state)
    }
}
