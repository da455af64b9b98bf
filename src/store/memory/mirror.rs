//! Keeps what another store last said, for the time when it cannot be asked.

use super::counter::{State, Worth};
use super::{MemoryStore, ledger::Entry, meter::Meter, shard_of, slot::Slot};
use crate::store::{Action, Key, MAX_COUNT, Op, Shape};

impl MemoryStore {
    /// Sets the counter at `key` to what the outcome of `op` tells. Where that leaves the age of
    /// counts open, they are taken for new, so the copy never admits more than the original.
    pub fn mirror(&self, key: Key, op: &Op) {
        let mut shard = self.shards[shard_of(key)].lock();
        let now = self.clock.now();
        let (used, expires) = (op.outcome.used.min(MAX_COUNT), now + op.outcome.reset_in);
        let (counter, held) = shard.take(key, &op.shape, now);
        let state = match (counter.state, op.shape) {
            (State::Leases(mut leases), Shape::Leases(shape)) => {
                match op.action {
                    Action::Release { expires } => _ = leases.release(expires, shape.id),
                    _ if op.outcome.expires > 0 => {
                        leases.add(op.outcome.expires, shape.id, op.cost)
                    }
                    _ => {}
                }
                leases.make_up(used, expires);
                State::Leases(leases)
            }
            (_, Shape::Meter(shape)) => {
                let (most, by_time) = (
                    u128::from(used) * u128::from(shape.per),
                    u128::from(op.outcome.reset_in) * u128::from(shape.drain),
                );
                State::Meter(Meter {
                    level: if shape.drain == 0 { most } else { most.min(by_time) },
                    updated: now,
                    expires,
                })
            }
            (_, Shape::Ledger(shape)) => State::Ledger(
                (used > 0)
                    .then_some(Entry { expires: expires + shape.fade, count: used })
                    .into_iter()
                    .collect(),
            ),
            (other, Shape::Leases(_)) => other,
        };
        shard.put(key, Slot::pack(state, Worth::of(op)), held, now, &self.budget);
    }
}
