//! Counters in this process's memory.

mod counter;
mod leases;
mod ledger;
mod meter;
mod shard;
mod slot;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use self::shard::Shard;
use super::{Action, Key, Op, Secret, refused};
use crate::time::Clock;

/// Many shards keep each rehash and each sweep short.
const SHARD_BITS: u32 = 10;

pub(crate) struct MemoryStore {
    shards: Box<[Mutex<Shard>]>,
    secret: Secret,
    clock: Arc<dyn Clock>,
}

impl MemoryStore {
    pub const SHARDS: usize = 1 << SHARD_BITS;

    pub fn new(clock: Arc<dyn Clock>) -> Self {
        let shards = (0..Self::SHARDS).map(|_| Mutex::default()).collect();
        Self { shards, secret: Secret::random(), clock }
    }

    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    /// Judges and charges a call's operations as one step, and fills in their outcomes.
    ///
    /// The clock is read under the locks, so that no counter sees time run backwards.
    pub fn apply(&self, ops: &mut [Op]) {
        match ops {
            [] => {}
            [op] => {
                let mut shard = self.shards[shard_of(op.key)].lock();
                let now = self.clock.now();
                shard.update(op.key, op.shape, now, |counter| {
                    counter.judge(op, 0);
                    counter.settle(op, 0, refused(std::slice::from_ref(op)));
                });
            }
            _ => self.apply_many(ops),
        }
    }

    fn apply_many(&self, ops: &mut [Op]) {
        // Sorting by key brings the operations on one counter together, and puts the locks in an
        // order that all calls share.
        let mut order: SmallVec<[(Key, bool, usize); 8]> = ops
            .iter()
            .enumerate()
            .map(|(i, op)| (op.key, op.action == Action::Charge, i))
            .collect();
        order.sort_unstable();
        let by_shard = || order.chunk_by(|a, b| shard_of(a.0) == shard_of(b.0));
        let mut shards: SmallVec<[MutexGuard<Shard>; 8]> =
            by_shard().map(|run| self.shards[shard_of(run[0].0)].lock()).collect();
        let now = self.clock.now();

        let mut pass = |ops: &mut [Op], verdict: Option<bool>| {
            for (shard, run) in shards.iter_mut().zip(by_shard()) {
                for twins in run.chunk_by(|a, b| a.0 == b.0) {
                    let mut ahead = 0u64;
                    for &(key, _, index) in twins {
                        let op = &mut ops[index];
                        shard.update(key, op.shape, now, |counter| match verdict {
                            None => counter.judge(op, ahead),
                            Some(refused) => counter.settle(op, ahead, refused),
                        });
                        if op.charged(false, 0) {
                            ahead = ahead.saturating_add(op.cost);
                        }
                    }
                }
            }
        };
        pass(ops, None);
        let refused = refused(ops);
        pass(ops, Some(refused));
    }

    /// Drops the idle counters of one shard.
    pub fn sweep(&self, shard: usize) {
        self.shards[shard % Self::SHARDS].lock().sweep(self.clock.now());
    }

    pub fn len(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().len()).sum()
    }
}

fn shard_of(key: Key) -> usize {
    (key.0[0] >> (u64::BITS - SHARD_BITS)) as usize
}
